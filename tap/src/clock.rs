//! The wall clock, by which the kernel times packets, and its steps.

use std::time::{Duration, Instant, SystemTime};

use telltale_core::time::Time;

/// A smaller step is not told from the error of reading two clocks.
const SMALLEST_STEP: Duration = Duration::from_micros(200);

pub fn now() -> Time {
    Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Follows when it was started, by the wall clock. That changes only if the clock is set.
pub struct StepDetector {
    started: Instant,
    /// The earliest and the latest that it can have been.
    bounds: (Time, Time),
}

impl StepDetector {
    pub fn new() -> StepDetector {
        let started = Instant::now();
        StepDetector { started, bounds: bounds(started) }
    }

    /// By how much the clock has been set since the last call, either way.
    pub fn step(&mut self) -> Option<Duration> {
        self.note(bounds(self.started))
    }

    fn note(&mut self, (earliest, latest): (Time, Time)) -> Option<Duration> {
        let step = earliest.since(self.bounds.1).max(self.bounds.0.since(latest));
        if step > SMALLEST_STEP || latest.since(earliest) < self.bounds.1.since(self.bounds.0) {
            self.bounds = (earliest, latest);
        }
        Some(step).filter(|step| *step > SMALLEST_STEP)
    }
}

fn bounds(started: Instant) -> (Time, Time) {
    let (before, wall, after) = (started.elapsed(), now(), started.elapsed());
    (wall - after, wall - before)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_either_way_is_told_once_and_a_slow_reading_is_none() {
        let at = |millis: i64| Time(millis * 1_000_000);
        let mut detector = StepDetector { started: Instant::now(), bounds: (at(100), at(100)) };
        for (earliest, latest, step) in
            [(50, 900, None), (105, 105, Some(5)), (105, 105, None), (90, 95, Some(10)), (93, 93, None)]
        {
            assert_eq!(detector.note((at(earliest), at(latest))), step.map(Duration::from_millis));
        }
    }
}
