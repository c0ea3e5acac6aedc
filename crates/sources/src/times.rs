//! The times of spans and log lines: their zone, and how exact they are.

use std::time::Duration;

use jiff::tz::TimeZone;
use telltale_core::event::{Event, Malformed, Rejection};
use telltale_core::spec::SourceKind;
use telltale_core::time::{Time, parse_local};
use telltale_core::value::Value;

const SECOND: Duration = Duration::from_secs(1);
const MILLISECOND: Duration = Duration::from_millis(1);
const MICROSECOND: Duration = Duration::from_micros(1);

/// Makes an instant of a time that has no zone. Any other value is left as it is.
pub fn in_zone(field: &'static str, value: Value, zone: Option<&TimeZone>) -> Result<Value, Rejection> {
    let Some((zone, local)) = zone.and_then(|zone| Some((zone, parse_local(value.as_text()?)?))) else {
        return Ok(value);
    };
    let instant = zone.to_ambiguous_timestamp(local).unambiguous();
    instant.map(Value::Timestamp).map_err(|_| Malformed::AmbiguousTime(field).into())
}

/// How much later than its `end` the operation may have ended, since a coarse time is cut and not rounded.
/// `written` is what a mapping gave for that time.
pub fn slack(kind: SourceKind, event: &Event, written: Option<&Value>) -> Duration {
    let resolution = match written.and_then(coarsest_resolution) {
        Some(coarsest) => coarsest.min(resolution(event.end)),
        // An end may be a coarse start plus an exact duration, as in every span from Node.js.
        None if kind == SourceKind::Spans => resolution(event.start).min(MILLISECOND),
        None => resolution(event.start),
    };
    // An operation in one tick of the clock is over before the next tick.
    if is_multiple(event.end, resolution) { resolution.saturating_sub(MICROSECOND) } else { resolution }
}

/// What the form of a time says of its resolution. A timestamp has no form.
fn coarsest_resolution(written: &Value) -> Option<Duration> {
    let text = match written {
        Value::Timestamp(_) => return None,
        Value::Double(_) => return Some(MILLISECOND),
        other => other.to_text(),
    };
    Some(match (text.split_once(['.', ',']), text.parse::<u64>()) {
        (Some((_, fraction)), _) if fraction.bytes().take_while(u8::is_ascii_digit).count() <= 3 => MILLISECOND,
        (Some(_), _) => Duration::ZERO,
        (None, Ok(whole)) => Duration::from_nanos(Time::from_unix(whole)?.0.unsigned_abs() / whole.max(1)),
        (None, Err(_)) => SECOND,
    })
}

fn resolution(time: Time) -> Duration {
    [SECOND, MILLISECOND].into_iter().find(|unit| is_multiple(time, *unit)).unwrap_or_default()
}

fn is_multiple(time: Time, unit: Duration) -> bool {
    u128::from(time.0.unsigned_abs()).is_multiple_of(unit.as_nanos())
}

#[cfg(test)]
mod tests {
    use telltale_core::event::decode;
    use telltale_core::time::zone;

    use super::*;

    #[test]
    fn slack_follows_how_a_time_is_written() {
        for (written, micros) in [
            ("1700000000", 999_999),
            (r#""1700000000""#, 999_999),
            (r#""2023-11-14T22:13:20Z""#, 999_999),
            ("1700000000000", 999),
            ("1700000000.25", 999),
            (r#""2023-11-14T22:13:20.000Z""#, 999),
            (r#""2023-11-14T22:13:20.000000Z""#, 0),
            ("1700000000000000000", 0),
            ("1700000000.123456", 0),
        ] {
            let event = decode(format!(r#"{{"op":"a","end":{written}}}"#).as_bytes()).unwrap().event;
            let value = Value::from_json(written.as_bytes()).unwrap();
            assert_eq!(slack(SourceKind::File, &event, Some(&value)).as_micros(), micros, "{written}");
        }
    }

    #[test]
    fn a_span_that_starts_on_a_whole_millisecond_may_have_ended_one_later() {
        for (start, end, micros) in [("1.002", "1.0023", 1_000), ("1", "2", 999), ("1.0021", "1.003", 0)] {
            let event = decode(format!(r#"{{"op":"a","start":{start},"end":{end}}}"#).as_bytes()).unwrap().event;
            assert_eq!(slack(SourceKind::Spans, &event, None).as_micros(), micros, "{start} to {end}");
        }
    }

    #[test]
    fn a_zone_applies_only_to_a_time_that_has_none_and_never_guesses() {
        let paris = zone("Europe/Paris");
        for (written, expected) in [
            ("2026-01-02 15:04:05,120", Some("2026-01-02T14:04:05.12Z")),
            ("2026/07/02 15:04:05", Some("2026-07-02T13:04:05Z")),
            ("2026-01-02T15:04:05-05:00", Some("2026-01-02T15:04:05-05:00")),
            ("2026-01-02", Some("2026-01-02")),
            ("2026-10-25T02:30:00", None),
            ("2026-03-29T02:30:00", None),
        ] {
            let time = in_zone("end", written.into(), paris.as_ref());
            assert_eq!(time.ok().map(|time| time.to_text()).as_deref(), expected, "{written}");
        }
    }
}
