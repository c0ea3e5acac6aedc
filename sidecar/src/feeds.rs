//! Sends what the relay holds to the aggregator's shards. A feed that breaks begins again, after a gap.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use parking_lot::Mutex;
use telltale_core::throttle::Throttle;
use telltale_engine::Relay;
use telltale_protocol::{FEED_PATH, Feeds, SHARD_HEADER, SILENCE};
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, sleep_until};
use tracing::{info, warn};

use crate::clock;
use crate::dial::{self, Backoff, Call, Connection, Dialer};
use crate::outbox::Outbox;

pub const INTERVAL: Duration = Duration::from_millis(50);
/// No pod's events are checked until an idle pod has said that it has none.
const HEARTBEAT: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(2);

pub struct Feeder {
    dialer: Dialer,
    relay: Arc<Mutex<Relay>>,
    outbox: Arc<Outbox>,
    /// Why, for each shard whose feed is down.
    down: Mutex<BTreeMap<usize, String>>,
}

impl Feeder {
    pub fn new(dialer: Dialer, relay: Arc<Mutex<Relay>>, outbox: Arc<Outbox>) -> Feeder {
        Feeder { dialer, relay, outbox, down: Mutex::default() }
    }

    pub async fn run(self, mut wanted: watch::Receiver<Option<Feeds>>) {
        loop {
            let feeds = wanted.borrow_and_update().clone().unwrap_or_default();
            let shards = feeds.shards.len();
            self.with_relay(|relay| relay.set_shards(shards)).await;
            self.down.lock().clear();
            (0..shards).for_each(|shard| self.note(shard, Some("it is being dialled".into())));
            let all = futures::future::join_all((0..shards).map(|shard| self.keep_feeding(shard, &feeds)));
            let changed = tokio::select! {
                changed = wanted.changed() => changed,
                _ = all, if shards > 0 => return,
            };
            if changed.is_err() {
                return;
            }
        }
    }

    async fn keep_feeding(&self, shard: usize, feeds: &Feeds) {
        let (mut backoff, mut warnings) = (Backoff::up_to(LAST_RETRY), Throttle::new(3, Duration::from_secs(60)));
        let address = &feeds.shards[shard];
        loop {
            let header = Some((SHARD_HEADER, format!("{shard}/{}", feeds.shards.len())));
            let (server_name, bearer, patience) = (&feeds.server_name, &feeds.ticket, dial::CONNECT_TIMEOUT);
            let call =
                Call { address, server_name, path: FEED_PATH, bearer, header, max_message_bytes: 4096, patience };
            let ended = match self.dialer.dial(call).await {
                Ok((connection, _)) => {
                    info!("feeding shard {shard} of the aggregator at {address}");
                    backoff.reset();
                    self.feed(shard, connection).await
                }
                Err(cause) => Err(cause),
            };
            self.with_relay(|relay| relay.close(shard)).await;
            let cause = format!("{address}: {}", ended.map_or_else(|cause| cause.to_string(), |never| match never {}));
            if warnings.allows(clock::now()) {
                warn!("no feed to shard {shard} of the aggregator at {cause}; checks across pods are inconclusive");
            }
            self.note(shard, Some(cause));
            backoff.wait().await;
        }
    }

    async fn feed(&self, shard: usize, mut connection: Connection) -> Result<std::convert::Infallible> {
        self.with_relay(|relay| relay.open(shard, clock::now())).await;
        self.note(shard, None);
        let mut ticks = tokio::time::interval(INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut heard, mut spoke) = (Instant::now(), Instant::now());
        loop {
            tokio::select! {
                frame = connection.next() => {
                    frame.and_then(Result::ok).context("the connection has ended")?;
                    heard = Instant::now();
                }
                _ = ticks.tick() => {
                    let batch = self.with_relay(|relay| relay.take(shard)).await.context("it was closed")?;
                    if self.with_relay(|relay| relay.is_behind(shard)).await {
                        ticks.reset_immediately();
                    }
                    if !batch.is_heartbeat() || spoke.elapsed() >= HEARTBEAT {
                        dial::send(&mut connection, serde_json::to_string(&batch)?).await?;
                        spoke = Instant::now();
                    }
                }
                () = sleep_until(heard + SILENCE) => bail!("it has gone silent"),
            }
        }
    }

    /// The checking thread may hold the relay for long, and this thread must go on reading from the application.
    async fn with_relay<T>(&self, act: impl FnOnce(&mut Relay) -> T) -> T {
        loop {
            if let Some(mut relay) = self.relay.try_lock_for(Duration::from_millis(1)) {
                return act(&mut relay);
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    fn note(&self, shard: usize, failure: Option<String>) {
        let mut down = self.down.lock();
        match failure {
            Some(cause) => down.insert(shard, cause),
            None => down.remove(&shard),
        };
        let first = down.first_key_value().map(|(shard, cause)| format!("shard {shard}: {cause}"));
        self.outbox.amend_loaded(|loaded| loaded.cut_off = first);
    }
}
