//! One shard of the aggregator, which runs the checkers that span pods. It stores nothing.
//!
//! ```text
//! sidecars ─▶ server ─▶ MergeLoop ─▶ CheckerRegistry
//!               ▲          │ ▲
//!      Authenticator ◀─────┘ └── checkers, pods and tickets ◀─ Link
//! ```
//!
//! The queue into the merging thread is short, and a full one makes the pods' streams wait. Their sidecars then drop
//! events and mark the gap.

mod auth;
mod merge_loop;
mod server;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use auth::Authenticator;
use merge_loop::{MergeLoop, Message};
use telltale_protocol::DesiredState;
use telltale_receive::clock;
use tokio::sync::mpsc;

use crate::common::link::ConfigHandler;
use crate::common::loaded_checker::LoadedChecker;
use crate::common::metrics::Metrics;
use crate::common::registry::CheckerRegistry;
use crate::common::threads;
use crate::config::Config;

const MAX_WAITING: usize = 16;
const TICK: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Aggregator(mpsc::Sender<Message>);

impl Aggregator {
    pub async fn start(
        config: &Config,
        registry: CheckerRegistry,
        metrics: Arc<Metrics>,
    ) -> Result<(Aggregator, JoinHandle<()>)> {
        let auth = Arc::new(Authenticator::default());
        let (queue, waiting) = mpsc::channel(MAX_WAITING);
        let merge_loop = MergeLoop::new(config, registry, auth.clone(), metrics);
        let thread = threads::spawn("merging", move || merge_loop.run(waiting))?;
        tokio::spawn(server::serve(telltale_net::bind_dual_stack(config.feed_port).await?, auth, queue.clone()));
        let ticks = queue.clone();
        tokio::spawn(async move {
            while ticks.send(Message::Tick(clock::now())).await.is_ok() {
                tokio::time::sleep(TICK).await;
            }
        });
        Ok((Aggregator(queue), thread))
    }

    pub async fn stop(&self) {
        drop(self.0.send(Message::Stop).await);
    }
}

#[async_trait]
impl ConfigHandler for Aggregator {
    async fn apply(&mut self, desired: DesiredState, checkers: Vec<LoadedChecker>) {
        drop(self.0.send(Message::DesiredState(Box::new(desired.shard.unwrap_or_default()), checkers)).await);
    }

    async fn confirm(&mut self) {
        drop(self.0.send(Message::Confirmed(clock::now())).await);
    }
}
