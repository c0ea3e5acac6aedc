//! Applies the operator's desired state in a pod.

use std::sync::Arc;

use async_trait::async_trait;
use telltale_core::gap::Gap;
use telltale_core::time::Time;
use telltale_protocol::{DesiredState, Restarts, ShardEndpoints};
use telltale_receive::clock;
use telltale_sources::RedactionKey;
use tokio::sync::watch;
use tracing::warn;

use super::queue::{CheckerSet, InputQueue, Message};
use crate::common::link::ConfigHandler;
use crate::common::loaded_checker::LoadedChecker;
use crate::common::metrics::{GapCause, Metrics};

pub struct PodConfigHandler {
    queue: Arc<InputQueue>,
    metrics: Arc<Metrics>,
    feeds: watch::Sender<Option<ShardEndpoints>>,
    /// The application's restart count, as of the last desired state.
    restarts: Option<u32>,
}

impl PodConfigHandler {
    pub fn new(
        queue: Arc<InputQueue>,
        metrics: Arc<Metrics>,
        feeds: watch::Sender<Option<ShardEndpoints>>,
    ) -> PodConfigHandler {
        PodConfigHandler { queue, metrics, feeds, restarts: None }
    }

    /// What the application had not sent when it exited is lost. The first count needs no gap: loading is one.
    fn note_restarts(&mut self, restarts: Restarts) {
        if self.restarts.replace(restarts.count).is_some_and(|known| known != restarts.count) {
            let now = clock::now();
            let exit = restarts.last_exit_unix_seconds.map(|seconds| Time(seconds.saturating_mul(1_000_000_000)));
            warn!("the application was restarted; this is a gap");
            self.metrics.gap(GapCause::Restart);
            self.queue.push_loss(Gap::Crash, None, exit.map_or(now, |exit| exit.min(now)), now);
        }
    }
}

#[async_trait]
impl ConfigHandler for PodConfigHandler {
    async fn apply(&mut self, desired: DesiredState, checkers: Vec<LoadedChecker>) {
        self.note_restarts(desired.restarts);
        let (relayed, local) = checkers.into_iter().partition(|loaded| loaded.checker.program.spans_pods());
        let key = RedactionKey::new(desired.redaction_key.as_bytes());
        self.queue.push(Message::Assign(CheckerSet { local, relayed, key, at: clock::now() }));
        if *self.feeds.borrow() != desired.feeds {
            self.feeds.send_replace(desired.feeds);
        }
    }
}
