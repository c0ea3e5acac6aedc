//! Streams what the relay holds to each of the aggregator's shards. A stream that breaks begins again, after a gap.
//! Each batch answers the shard's latest probe, which measures this pod's clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use parking_lot::Mutex;
use telltale_core::throttle::Throttle;
use telltale_core::time::Time;
use telltale_engine::{ClockReading, Relay};
use telltale_net::Backoff;
use telltale_protocol::{ClockProbe, FEED_PATH, SHARD_HEADER, SILENCE, ShardEndpoints};
use telltale_receive::clock;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, sleep_until};
use tokio_tungstenite::tungstenite::Message as Frame;
use tracing::{info, warn};

use crate::common::dial::{self, Connection, DialRequest, Dialer};
use crate::common::report_buffer::ReportBuffer;

const BATCH_INTERVAL: Duration = Duration::from_millis(50);
/// No pod's events are checked until an idle pod has said that it has none. One whose senders all vouch says so at each
/// interval. With other senders, verdicts wait for `maxDuration` anyway.
const HEARTBEAT: Duration = Duration::from_millis(250);
/// The first batch waits for a probe, so that its times can be corrected. An older shard sends none.
const FIRST_PROBE_WAIT: Duration = Duration::from_secs(2);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(2);

pub struct ShardStreams {
    dialer: Dialer,
    relay: Arc<Mutex<Relay>>,
    reports: Arc<ReportBuffer>,
    /// The shards whose stream is down.
    outages: Mutex<BTreeMap<usize, Outage>>,
}

#[derive(Debug, thiserror::Error)]
enum Outage {
    #[error("it is being dialled")]
    Dialling,
    #[error("{address}: {cause}")]
    Failed { address: String, cause: anyhow::Error },
}

impl ShardStreams {
    pub fn new(dialer: Dialer, relay: Arc<Mutex<Relay>>, reports: Arc<ReportBuffer>) -> ShardStreams {
        ShardStreams { dialer, relay, reports, outages: Mutex::default() }
    }

    /// Runs until the relay has finished, and each shard has read its last batch.
    pub async fn run(self, mut wanted: watch::Receiver<Option<ShardEndpoints>>) {
        loop {
            let feeds = wanted.borrow_and_update().clone().unwrap_or_default();
            let shards = feeds.shards.len();
            self.with_relay(|relay| relay.set_shards(shards)).await;
            self.outages.lock().clear();
            for shard in 0..shards {
                self.set_outage(shard, Some(Outage::Dialling));
            }
            let all = futures::future::join_all((0..shards).map(|shard| self.keep_connected(shard, &feeds)));
            let changed = tokio::select! {
                changed = wanted.changed() => changed,
                _ = all, if shards > 0 => return,
            };
            if changed.is_err() {
                return;
            }
        }
    }

    async fn keep_connected(&self, shard: usize, feeds: &ShardEndpoints) {
        let mut backoff = Backoff::up_to(MAX_RETRY_DELAY);
        let mut warnings = Throttle::new(3, Duration::from_secs(60));
        let address = &feeds.shards[shard];
        loop {
            let request = DialRequest {
                address,
                server_name: &feeds.server_name,
                path: FEED_PATH,
                bearer: &feeds.ticket,
                header: Some((SHARD_HEADER, format!("{shard}/{}", feeds.shards.len()))),
                max_message_bytes: 4096,
                handshake_timeout: dial::CONNECT_TIMEOUT,
            };
            let ended = match self.dialer.dial(request).await {
                Ok((connection, _)) => {
                    info!("feeding shard {shard} of the aggregator at {address}");
                    let began = Instant::now();
                    let ended = self.send_batches(shard, connection).await;
                    backoff.reset_if_lasted(began.elapsed());
                    ended
                }
                Err(cause) => Err(cause),
            };
            let Err(cause) = ended else { return };
            self.with_relay(|relay| relay.close(shard)).await;
            let outage = Outage::Failed { address: address.clone(), cause };
            if warnings.allows(clock::now()) {
                warn!("no feed to shard {shard} of the aggregator at {outage}; checks across pods are inconclusive");
            }
            self.set_outage(shard, Some(outage));
            backoff.wait().await;
        }
    }

    async fn send_batches(&self, shard: usize, mut connection: Connection) -> Result<()> {
        self.with_relay(|relay| relay.open(shard, clock::now())).await;
        self.set_outage(shard, None);
        let mut ticks = tokio::time::interval_at(Instant::now() + FIRST_PROBE_WAIT, BATCH_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut last_received = Instant::now();
        let mut last_sent = Instant::now();
        let mut probe = None;
        loop {
            tokio::select! {
                frame = connection.next() => {
                    let frame = frame.and_then(Result::ok).context("the connection has ended")?;
                    last_received = Instant::now();
                    if let Frame::Text(text) = frame
                        && let Ok(ClockProbe { sent }) = serde_json::from_str(&text)
                        && probe.replace((sent, last_received)).is_none()
                    {
                        ticks.reset_immediately();
                    }
                }
                _ = ticks.tick() => {
                    let take = |relay: &mut Relay| (relay.take(shard), relay.is_behind(shard), relay.is_finished(shard));
                    let (batch, is_behind, is_finished) = self.with_relay(take).await;
                    let mut batch = batch.context("it was closed")?;
                    if is_behind {
                        ticks.reset_immediately();
                    }
                    if !batch.is_heartbeat() || batch.has_full_vouch() || last_sent.elapsed() >= HEARTBEAT {
                        batch.clock = probe.map(clock_reading);
                        dial::send(&mut connection, serde_json::to_string(&batch)?).await?;
                        last_sent = Instant::now();
                    }
                    if is_finished {
                        break;
                    }
                }
                () = sleep_until(last_received + SILENCE) => bail!("it has gone silent"),
            }
        }
        // The shard must have the last batch before it hears that the pod has ended. It answers the close only then.
        if connection.close(None).await.is_ok() {
            while let Some(Ok(_)) = connection.next().await {}
        }
        Ok(())
    }

    /// The checking thread may hold the relay for long, and this thread must go on reading from the application.
    async fn with_relay<T>(&self, action: impl FnOnce(&mut Relay) -> T) -> T {
        loop {
            if let Some(mut relay) = self.relay.try_lock_for(Duration::from_millis(1)) {
                return action(&mut relay);
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    fn set_outage(&self, shard: usize, outage: Option<Outage>) {
        let mut outages = self.outages.lock();
        match outage {
            Some(outage) => outages.insert(shard, outage),
            None => outages.remove(&shard),
        };
        let first = outages.first_key_value().map(|(shard, outage)| format!("shard {shard}: {outage}"));
        self.reports.update_loaded(|loaded| loaded.cut_off = first);
    }
}

/// Counts back on the monotonic clock, so that the first batch after a step of the wall clock shows that step.
fn clock_reading((probe_sent, received): (Time, Instant)) -> ClockReading {
    let waited = received.elapsed();
    let now = clock::now();
    ClockReading { probe_sent, probe_received: now - waited, batch_sent: now }
}
