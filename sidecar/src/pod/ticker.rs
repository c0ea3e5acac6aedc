//! Tells the checkers that time has passed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use telltale_core::gap::{Gap, LostInterval};
use telltale_core::time::Time;
use telltale_receive::files::WatchList;
use telltale_receive::{Backlog, clock};
use tracing::warn;

use super::queue::{InputQueue, Message};
use crate::common::metrics::{GapCause, Metrics};

/// The interval while events come, and for `BUSY_FOR` after. On average a verdict waits half a tick past `maxDelay`.
const TICK: Duration = Duration::from_millis(12);
const BUSY_FOR: Duration = Duration::from_secs(1);
/// Waking costs more than all else that an idle sidecar does.
pub const IDLE_TICK: Duration = Duration::from_millis(50);
/// Events that waited this long to be read have arrival times that cannot be trusted.
const STALL: Duration = Duration::from_secs(1);

/// Runs on the thread that reads the sockets. A tick follows, in the queue, all that was written before its time.
pub async fn run(queue: Arc<InputQueue>, metrics: Arc<Metrics>, log_files: Arc<WatchList>, backlog: Backlog) {
    let mut previous = clock::now();
    let mut woke = Instant::now();
    let mut busy_until = Time::MIN;
    loop {
        if queue.take_activity() {
            busy_until = previous + BUSY_FOR;
        }
        // Log files are read only now and then, and need the time of a long tick.
        let is_busy = previous < busy_until && log_files.is_empty();
        tokio::time::sleep(if is_busy { TICK } else { IDLE_TICK }).await;
        let current = clock::now();
        let expected = previous + std::mem::replace(&mut woke, Instant::now()).elapsed();
        if current > expected + STALL || current < previous - STALL {
            warn!("the clock jumped from {previous} to {current}; this is a gap");
            metrics.gap(GapCause::Stall);
            if current < previous {
                queue.push(Message::ClockWentBack);
                previous = current;
                busy_until = Time::MIN;
            } else {
                queue.push_loss(Gap::Loss, None, previous, current + IDLE_TICK);
            }
        } else if current > previous + STALL {
            warn!("the sidecar stalled from {previous} to {current}");
            let interval = LostInterval { since: previous, until: current + IDLE_TICK, gap: Gap::Loss };
            queue.push(Message::Interrupted(interval, GapCause::Stall));
        }
        // After a late wake-up, one turn may not be enough to read the sockets, so the tick gives the earlier time.
        let is_on_time = is_busy && current < previous + 2 * TICK;
        tokio::task::yield_now().await;
        queue.push_tick(backlog.read_through(if is_on_time { current } else { previous }));
        previous = current;
    }
}
