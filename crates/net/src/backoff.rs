//! How long to wait before trying again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

const FIRST_DELAY: Duration = Duration::from_millis(250);

/// Delays that double up to a limit and never run out. Each is cut by up to half at random, so that a restarted server
/// is not called by every client at once.
#[derive(Debug)]
pub struct Backoff {
    policy: ExponentialBuilder,
    delays: ExponentialBackoff,
    longest: Duration,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Backoff {
        // backon's jitter adds up to the whole delay again, so it is given halves.
        let policy = ExponentialBuilder::new()
            .with_min_delay(first.min(longest) / 2)
            .with_max_delay(longest / 2)
            .with_jitter()
            .without_max_times();
        Backoff { policy, delays: policy.build(), longest }
    }

    /// Begins at a quarter of a second.
    pub fn up_to(longest: Duration) -> Backoff {
        Backoff::new(FIRST_DELAY, longest)
    }

    /// Call it after a success.
    pub fn reset(&mut self) {
        self.delays = self.policy.build();
    }

    /// Call it when a connection has ended. One that a peer took and then dropped at once was no success.
    pub fn reset_if_lasted(&mut self, lasted: Duration) {
        if lasted >= self.longest {
            self.reset();
        }
    }

    pub fn next_delay(&mut self) -> Duration {
        self.delays.next().unwrap_or(self.longest)
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    async fn assert_waits_up_to(backoff: &mut Backoff, millis: u128) {
        let began = Instant::now();
        backoff.wait().await;
        let waited = began.elapsed().as_millis();
        // The timer rounds up to a millisecond.
        assert!((millis / 2..=millis + 1).contains(&waited), "{waited} ms for {millis}");
    }

    #[tokio::test(start_paused = true)]
    async fn delays_double_up_to_the_limit_until_a_reset() {
        let mut backoff = Backoff::up_to(Duration::from_secs(2));
        for millis in [250, 500, 1000].into_iter().chain([2000; 100]) {
            assert_waits_up_to(&mut backoff, millis).await;
        }
        backoff.reset_if_lasted(Duration::from_secs(1));
        assert_waits_up_to(&mut backoff, 2000).await;
        backoff.reset_if_lasted(Duration::from_secs(2));
        assert_waits_up_to(&mut backoff, 250).await;
    }
}
