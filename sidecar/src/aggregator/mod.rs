//! One shard of the aggregator, which runs the checkers that span pods. It stores nothing.
//!
//! ```text
//! sidecars ─▶ server ─▶ merging ─▶ roster ─▶ as in a sidecar
//!               ▲          │ ▲
//!               └── door ◀─┘ └── checkers, pods and tickets ◀─ link
//! ```
//!
//! The queue into the merging thread is short, and a full one makes feeds wait. It is their sidecars that then drop
//! events and mark the gap.

mod door;
mod merging;
mod server;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use door::Door;
use merging::{Merging, Message};
use telltale_protocol::DesiredState;
use tokio::sync::mpsc;

use crate::config::Config;
use crate::duty::Duty;
use crate::link::Follower;
use crate::metrics::Metrics;
use crate::receive::http::listen_everywhere;
use crate::roster::Roster;
use crate::{clock, threads};

const MAX_WAITING: usize = 16;
const TICK: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Aggregator(mpsc::Sender<Message>);

impl Aggregator {
    pub async fn start(config: &Config, roster: Roster, metrics: Arc<Metrics>) -> Result<(Aggregator, JoinHandle<()>)> {
        let (door, (queue, waiting)) = (Arc::new(Door::default()), mpsc::channel(MAX_WAITING));
        let merging = Merging::new(config, roster, door.clone(), metrics);
        let thread = threads::spawn("merging", move || merging.run(waiting))?;
        tokio::spawn(server::serve(listen_everywhere(config.feed_port).await?, door, queue.clone()));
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
impl Follower for Aggregator {
    async fn obey(&mut self, orders: DesiredState, duties: Vec<Duty>) {
        drop(self.0.send(Message::DesiredState(Box::new(orders.shard.unwrap_or_default()), duties)).await);
    }

    async fn reassure(&mut self) {
        drop(self.0.send(Message::StillListed).await);
    }
}
