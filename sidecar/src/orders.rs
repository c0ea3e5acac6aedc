//! Carries the operator's orders out in a pod.

use std::sync::Arc;

use async_trait::async_trait;
use telltale_core::time::Time;
use telltale_protocol::{DesiredState, Feeds, Restarts};
use telltale_sources::RedactionKey;
use tokio::sync::watch;
use tracing::warn;

use crate::clock;
use crate::duty::Duty;
use crate::inbox::{Inbox, Message};
use crate::link::Follower;
use crate::metrics::{Gap, Metrics};
use crate::outbox::Outbox;

pub struct PodOrders {
    pub inbox: Arc<Inbox>,
    pub outbox: Arc<Outbox>,
    pub metrics: Arc<Metrics>,
    pub feeds: watch::Sender<Option<Feeds>>,
    /// As of the last orders.
    pub restarts: Option<u32>,
}

#[async_trait]
impl Follower for PodOrders {
    async fn obey(&mut self, orders: DesiredState, duties: Vec<Duty>) {
        self.note_restarts(orders.restarts);
        let (relayed, duties): (Vec<_>, _) = duties.into_iter().partition(|duty| duty.checker.program.spans_pods());
        self.outbox.amend_loaded(|loaded| loaded.relayed = relayed.iter().map(|duty| duty.id.clone()).collect());
        self.inbox.send(Message::Duties {
            duties,
            relayed,
            key: RedactionKey::new(orders.redaction_key.as_bytes()),
            at: clock::now(),
        });
        if *self.feeds.borrow() != orders.feeds {
            self.feeds.send_replace(orders.feeds);
        }
    }
}

impl PodOrders {
    /// What the application had not sent when it exited is lost. The first orders need no gap: loading is one.
    fn note_restarts(&mut self, restarts: Restarts) {
        if self.restarts.replace(restarts.count).is_some_and(|known| known != restarts.count) {
            let now = clock::now();
            let exit = restarts.last_exit_unix_seconds.map(|seconds| Time(seconds.saturating_mul(1_000_000_000)));
            warn!("the application was restarted; this is a gap");
            self.metrics.gap(Gap::Restart);
            self.inbox.lose_to(telltale_core::gap::Gap::Crash, None, exit.map_or(now, |exit| exit.min(now)), now);
        }
    }
}
