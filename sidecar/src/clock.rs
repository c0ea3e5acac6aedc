//! Tells the checkers that time has passed.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use telltale_core::time::Time;

use crate::inbox::Message;
use crate::metrics::Gap;
use crate::receive::Receiver;

/// While events come, and for `BUSY_FOR` after. A verdict waits half of it longer than `maxDelay`, on average.
const TICK: Duration = Duration::from_millis(12);
const BUSY_FOR: Duration = Duration::from_secs(1);
/// Waking costs more than all else that an idle sidecar does.
pub const IDLE_TICK: Duration = Duration::from_millis(50);
/// Events that waited this long to be read have arrival times that cannot be trusted.
const STALL: Duration = Duration::from_secs(1);

pub fn now() -> Time {
    Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Runs on the thread that reads the sockets. No deadline is judged until that thread has had a turn at what was sent
/// before it.
pub async fn run(receiver: Arc<Receiver>) {
    let Receiver { inbox, metrics, wanted_files, .. } = &*receiver;
    let (mut previous, mut busy_until) = (now(), Time::MIN);
    loop {
        if inbox.take_activity() {
            busy_until = previous + BUSY_FOR;
        }
        // Log files are read only now and then, and need the time of a long tick.
        let is_busy = previous < busy_until && wanted_files.lock().is_empty();
        tokio::time::sleep(if is_busy { TICK } else { IDLE_TICK }).await;
        let current = now();
        if current > previous + STALL || current < previous - STALL {
            tracing::warn!("the sidecar stalled, or the clock jumped, from {previous} to {current}; this is a gap");
            metrics.gap(Gap::Stall);
            if current < previous {
                inbox.send(Message::ClockWentBack);
                (previous, busy_until) = (current, Time::MIN);
            } else {
                inbox.lose(previous, current + IDLE_TICK);
            }
        }
        // After a hold-up, one turn may not be enough.
        let is_on_time = is_busy && current < previous + 2 * TICK;
        tokio::task::yield_now().await;
        inbox.tick(if is_on_time { current } else { previous });
        previous = current;
    }
}
