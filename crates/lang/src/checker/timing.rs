//! The durations under `spec.events`.

use std::time::Duration;

use telltale_core::diagnostic::{Diagnostic, Diagnostics};
use telltale_core::spec::{EventsSpec, SourceKind};
use telltale_core::time::parse_duration;

/// The upper limit of the durations that keep events in memory.
pub(super) const MAX_HOLD: Duration = Duration::from_secs(3600);

/// The default `maxDelay` of a bundle with sources. OpenTelemetry's SDKs batch spans for five seconds.
const BATCHED_DELAY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub max_delay: Duration,
    pub max_duration: Duration,
    pub max_unknown: Duration,
    /// `None` if it is not set, since the default depends on where the checker runs.
    pub clock_skew: Option<Duration>,
}

impl Timing {
    pub const DEFAULT: Timing = Timing {
        max_delay: Duration::from_millis(100),
        max_duration: Duration::from_secs(10),
        max_unknown: Duration::from_secs(600),
        clock_skew: None,
    };
    pub const LIVE_CLOCK_SKEW: Duration = Duration::from_millis(5);

    /// After this, an operation that was announced and has not ended is taken to have timed out.
    pub fn longest_announced(self) -> Duration {
        self.max_unknown.max(self.max_duration)
    }

    pub fn compile(events: &EventsSpec, faults: &mut Diagnostics) -> Timing {
        let mut duration = |field: &str, text: &Option<String>, most: Duration| {
            let parsed = parse_duration(text.as_deref()?).and_then(|duration| held_at_most(duration, most));
            faults.note(parsed.map_err(|message| Diagnostic::new(format!("spec.events.{field}"), message)))
        };
        Timing {
            max_delay: duration("maxDelay", &events.max_delay, MAX_HOLD).unwrap_or(
                if events.sources.iter().all(|source| source.kind == SourceKind::Wire) {
                    Self::DEFAULT.max_delay
                } else {
                    BATCHED_DELAY
                },
            ),
            max_duration: duration("maxDuration", &events.max_duration, MAX_HOLD).unwrap_or(Self::DEFAULT.max_duration),
            max_unknown: duration("maxUnknown", &events.max_unknown, Duration::MAX)
                .unwrap_or(Self::DEFAULT.max_unknown),
            clock_skew: duration("clockSkew", &events.clock_skew, MAX_HOLD),
        }
    }
}

pub(super) fn held_at_most(duration: Duration, most: Duration) -> Result<Duration, String> {
    let too_long = || format!("every event is held that long, so it must be at most {}h", most.as_secs() / 3600);
    if duration <= most { Ok(duration) } else { Err(too_long()) }
}
