//! Measures each pod's clock against the shard's, and decides how much skew a checker must allow for.
//!
//! A message arrives after it is sent. So one in each direction bounds the offset between two clocks, whatever the
//! network does.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use telltale_core::time::Time;

/// Two clocks drift apart by at most one part in this many, which is the fastest that the kernel's NTP slews.
const DRIFT_RATIO: u32 = 2_000;
/// In nanoseconds. A correction that is this close to the measured offset is left as it is.
const TOLERANCE: i64 = 2_000_000;
const MAX_SKEW: Duration = Duration::from_secs(60);

/// A round trip from the shard to the sidecar, which the batch that carries this completes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClockReading {
    /// By the shard's clock.
    pub probe_sent: Time,
    /// By the pod's clock, as it is set when the batch is sent.
    pub probe_received: Time,
    pub batch_sent: Time,
}

/// How far a clock is ahead of the shard's, in nanoseconds: at least `low`, and at most `high`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offset {
    low: i64,
    high: i64,
}

impl Offset {
    fn widened(self, by: i64) -> Offset {
        Offset { low: self.low.saturating_sub(by), high: self.high.saturating_add(by) }
    }

    fn intersection(self, other: Offset) -> Option<Offset> {
        Some(Offset { low: self.low.max(other.low), high: self.high.min(other.high) }).filter(|it| it.low <= it.high)
    }

    /// How far any two of these clocks and the shard's may differ.
    pub fn spread(offsets: impl Iterator<Item = Offset>) -> Duration {
        let (low, high) = offsets.fold((0, 0), |(low, high), offset| (offset.low.min(low), offset.high.max(high)));
        Duration::from_nanos(i64::abs_diff(high, low))
    }
}

#[derive(Debug, Default)]
pub struct PodClock {
    /// With the shard's time when it held. An older sidecar's clock is never measured.
    measured: Option<(Offset, Time)>,
    /// What is taken off each of the pod's times. It seldom changes, so that those times keep their exact order.
    pub correction: i64,
}

impl PodClock {
    /// Returns how far that moved the correction, if earlier times were corrected with another.
    pub fn measure(&mut self, reading: ClockReading, arrival: Time) -> Duration {
        let drift = |since: Time| i64::try_from((arrival.since(since) / DRIFT_RATIO).as_nanos()).unwrap_or(i64::MAX);
        let low = reading.batch_sent.0.saturating_sub(arrival.0);
        let high = reading.probe_received.0.saturating_sub(reading.probe_sent.0);
        let high = high.saturating_add(drift(reading.probe_sent));
        // The bounds cross if the shard's own clock was set during the round trip.
        let fresh = Offset { low: low.min(high), high: low.max(high) };
        let narrowed = self.measured.and_then(|(known, at)| known.widened(drift(at)).intersection(fresh));
        let offset = narrowed.unwrap_or(fresh);
        let is_first = self.measured.replace((offset, arrival)).is_none();

        let before = self.correction;
        let Offset { low, high } = offset.widened(TOLERANCE);
        if !(low..=high).contains(&before) {
            self.correction = low.midpoint(high);
        }
        Duration::from_nanos(if is_first { 0 } else { self.correction.abs_diff(before) })
    }

    /// One of the pod's times, by the shard's clock.
    pub fn correct(&self, time: Time) -> Time {
        Time(time.0.saturating_sub(self.correction))
    }

    /// How far off a corrected time may still be.
    pub fn error(&self) -> Offset {
        let Offset { low, high } = self.measured.map(|(offset, _)| offset).unwrap_or_default();
        Offset { low: low.saturating_sub(self.correction), high: high.saturating_sub(self.correction) }
    }
}

/// The skew that a checker allows for. It widens at once, and narrows only when the events that needed it are judged.
#[derive(Debug)]
pub struct SkewWindow {
    floor: Duration,
    /// Each skew above the floor with when it was last needed, widest and oldest first. Whole milliseconds keep it short.
    needed: VecDeque<(Duration, Time)>,
}

impl SkewWindow {
    pub fn new(floor: Duration) -> SkewWindow {
        SkewWindow { floor, needed: VecDeque::new() }
    }

    pub fn get(&self) -> Duration {
        self.needed.front().map_or(self.floor, |(skew, _)| *skew)
    }

    pub fn need(&mut self, skew: Duration, now: Time) {
        let millis = skew.min(MAX_SKEW).as_nanos().div_ceil(1_000_000);
        let skew = Duration::from_millis(millis as u64);
        if skew > self.floor {
            while self.needed.pop_back_if(|(earlier, _)| *earlier <= skew).is_some() {}
            self.needed.push_back((skew, now));
        }
    }

    pub fn forget_before(&mut self, time: Time) {
        while self.needed.pop_front_if(|(skew, at)| *at + *skew < time).is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    const MS: i64 = 1_000_000;

    fn measure(clock: &mut PodClock, now: i64, offset: i64, [there, back]: [i64; 2]) -> Duration {
        let received = Time(now + there + offset);
        let reading = ClockReading { probe_sent: Time(now), probe_received: received, batch_sent: received };
        clock.measure(reading, Time(now + there + back))
    }

    #[test]
    fn the_error_always_covers_a_drifting_clock_and_soon_is_small() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..200 {
            let mut clock = PodClock::default();
            let mut offset = rng.random_range(-500 * MS..500 * MS);
            let drift = rng.random_range(-MS / 3..MS / 3);
            for second in 0..60 {
                offset += drift;
                let longest = if second % 4 == 3 { MS } else { 150 * MS };
                measure(&mut clock, second * 1000 * MS, offset, [(); 2].map(|()| rng.random_range(0..longest)));
                let Offset { low, high } = clock.error();
                assert!((low..=high).contains(&(offset - clock.correction)), "{clock:?} {offset}");
                assert!(second < 3 || Offset::spread([clock.error()].into_iter()).as_millis() < 10, "{clock:?}");
            }
        }
    }

    #[test]
    fn a_clock_that_may_be_right_is_left_alone_and_a_step_is_followed() {
        let mut clock = PodClock::default();
        assert_eq!((measure(&mut clock, 0, 0, [30 * MS, MS]), clock.correction), (Duration::ZERO, 0));
        assert_eq!(measure(&mut clock, 1000 * MS, -300 * MS, [0, 0]), Duration::from_millis(300));
        assert_eq!(clock.correct(Time(0)), Time(300 * MS));
    }

    #[test]
    fn skew_narrows_only_once_its_time_is_judged_and_never_below_the_floor() {
        let mut window = SkewWindow::new(Duration::from_millis(5));
        for (skew, at) in [(10, 0), (200, 100), (50, 1_000), (1, 2_000)] {
            window.need(Duration::from_millis(skew), Time(at * MS));
        }
        for (judged, skew) in [(300, 200), (301, 50), (1_051, 5)] {
            window.forget_before(Time(judged * MS));
            assert_eq!(window.get(), Duration::from_millis(skew));
        }
    }
}
