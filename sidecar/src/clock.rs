//! Tells the checkers that time has passed.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use telltale_engine::time::Time;
use tokio::time::MissedTickBehavior;

use crate::inbox::{Inbox, Message};
use crate::metrics::{Gap, Metrics};

pub const TICK: Duration = Duration::from_millis(20);
/// Events that waited this long to be read have arrival times that cannot be trusted.
const STALL: Duration = Duration::from_secs(1);

pub fn now() -> Time {
    Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Runs on the thread that reads the sockets, and gives out the time of the tick before. So no deadline is judged
/// until that thread has had a turn at what was sent before it.
pub async fn run(inbox: Arc<Inbox>, metrics: Arc<Metrics>) {
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut previous = now();
    loop {
        ticks.tick().await;
        let current = now();
        if current > previous + STALL || current < previous - STALL {
            tracing::warn!("the sidecar stalled, or the clock jumped, from {previous} to {current}; this is a gap");
            metrics.gap(Gap::Stall);
            if current < previous {
                inbox.send(Message::ClockWentBack);
                previous = current;
            } else {
                inbox.lose(previous, current + TICK);
            }
        }
        inbox.tick(previous);
        previous = current;
    }
}
