//! Tells the checkers that time has passed.

use std::sync::Arc;
use std::time::Duration;

use telltale_core::gap::Gap;
use telltale_core::time::Time;
use telltale_receive::clock;
use telltale_receive::files::WatchList;

use super::queue::{InputQueue, Message};
use crate::common::metrics::{GapCause, Metrics};

/// The interval while events come, and for `BUSY_FOR` after. On average a verdict waits half a tick past `maxDelay`.
const TICK: Duration = Duration::from_millis(12);
const BUSY_FOR: Duration = Duration::from_secs(1);
/// Waking costs more than all else that an idle sidecar does.
pub const IDLE_TICK: Duration = Duration::from_millis(50);
/// Events that waited this long to be read have arrival times that cannot be trusted.
const STALL: Duration = Duration::from_secs(1);

/// Runs on the thread that reads the sockets. No deadline is judged until that thread has had a turn at what was sent
/// before it.
pub async fn run(queue: Arc<InputQueue>, metrics: Arc<Metrics>, log_files: Arc<WatchList>) {
    let mut previous = clock::now();
    let mut busy_until = Time::MIN;
    loop {
        if queue.take_activity() {
            busy_until = previous + BUSY_FOR;
        }
        // Log files are read only now and then, and need the time of a long tick.
        let is_busy = previous < busy_until && log_files.is_empty();
        tokio::time::sleep(if is_busy { TICK } else { IDLE_TICK }).await;
        let current = clock::now();
        if current > previous + STALL || current < previous - STALL {
            tracing::warn!("the sidecar stalled, or the clock jumped, from {previous} to {current}; this is a gap");
            metrics.gap(GapCause::Stall);
            if current < previous {
                queue.push(Message::ClockWentBack);
                previous = current;
                busy_until = Time::MIN;
            } else {
                queue.push_loss(Gap::Loss, None, previous, current + IDLE_TICK);
            }
        }
        // After a late wake-up, one turn may not be enough to read the sockets, so the tick gives the earlier time.
        let is_on_time = is_busy && current < previous + 2 * TICK;
        tokio::task::yield_now().await;
        queue.push_tick(if is_on_time { current } else { previous });
        previous = current;
    }
}
