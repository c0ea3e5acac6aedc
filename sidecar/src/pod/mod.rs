//! The sidecar of one pod: receives the application's events and checks them.
//!
//! ```text
//! sources ─▶ QueueOutput ─▶ InputQueue ─▶ CheckLoop ─▶ Admitter ─▶ Pipeline ─┬─▶ CheckerRegistry
//!                              ▲                                             └─▶ Relay ─▶ ShardStreams ─▶ aggregator
//!        ticker, and PodConfigHandler or BundleFile
//! ```
//!
//! What the queue has no room for is dropped, counted and marked as a gap.

mod admitter;
mod bundle_file;
mod check_loop;
mod config_handler;
mod output;
mod pipelines;
mod queue;
mod shard_streams;
mod tail;
mod ticker;

use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use telltale_engine::Relay;
use telltale_receive::files::{FileSource, WatchList};
use telltale_receive::http::{Forwarder, HttpSource};
use telltale_receive::socket::{self, SocketSource};
use telltale_receive::{MemoryLimits, Shutdown, Source};
use tokio::sync::watch;
use tracing::info;

use self::bundle_file::BundleFile;
use self::check_loop::CheckLoop;
use self::config_handler::PodConfigHandler;
use self::output::QueueOutput;
use self::pipelines::Pipelines;
use self::queue::{InputQueue, Message};
use self::shard_streams::ShardStreams;
use crate::common::dial::Dialer;
use crate::common::metrics::{self, Metrics};
use crate::common::registry::CheckerRegistry;
use crate::common::report_buffer::ReportBuffer;
use crate::common::threads;
use crate::config::Config;

pub struct PodSidecar {
    queue: Arc<InputQueue>,
    checking: JoinHandle<()>,
}

impl PodSidecar {
    /// Also gives the handler for what the operator sends.
    pub async fn start(
        config: &Config,
        registry: CheckerRegistry,
        metrics: &Arc<Metrics>,
        reports: &Arc<ReportBuffer>,
    ) -> Result<(PodSidecar, PodConfigHandler)> {
        let eighth = config.memory_budget / 8;
        let queue = Arc::new(InputQueue::new(2 * eighth));
        let relay = Arc::new(Mutex::new(Relay::new(eighth)));
        let pipelines = Pipelines::new(&config.pod_name, 5 * eighth);
        let output = Arc::new(QueueOutput::new(queue.clone(), metrics.clone()));
        let log_files = Arc::new(WatchList::default());
        let check_loop = CheckLoop::new(pipelines, registry, relay.clone(), output.clone(), log_files.clone());
        let checking = threads::spawn("checking", move || check_loop.run())?;

        if let Some(path) = &config.bundle {
            tokio::spawn(BundleFile::load(path, queue.clone(), metrics.clone())?.watch());
        }
        let feeds = watch::Sender::default();
        if let Ok(dialer) = Dialer::new(&config.operator_ca) {
            tokio::spawn(ShardStreams::new(dialer, relay, reports.clone()).run(feeds.subscribe()));
        }
        tokio::spawn(ticker::run(queue.clone(), metrics.clone(), log_files.clone()));
        start_sources(config, output, log_files).await?;

        let handler = PodConfigHandler::new(queue.clone(), metrics.clone(), feeds);
        Ok((PodSidecar { queue, checking }, handler))
    }

    /// Gives the checking thread, which ends once the last violations are reported.
    pub async fn stop(self) -> JoinHandle<()> {
        // The application has stopped first. Its last events may still be in the kernel's buffers, or in the relay.
        tokio::time::sleep(ticker::IDLE_TICK * 3 + shard_streams::BATCH_INTERVAL).await;
        self.queue.push(Message::Stop);
        self.checking
    }
}

/// The sources run until the process exits, so that OTLP is forwarded for as long as it can be.
async fn start_sources(config: &Config, output: Arc<QueueOutput>, log_files: Arc<WatchList>) -> Result<()> {
    tokio::spawn(FileSource::new(config.log_root.clone(), log_files).run(output.clone(), Shutdown::never()));

    let limits = MemoryLimits::small();
    if let Some(http) = config.optional(HttpSource::bind(config.listen, limits.clone()).await)? {
        info!("taking events on {}", http.url()?);
        let failures = output.metrics.forwards_failed.clone();
        let forwarder = Forwarder::new(config.collector.clone(), move || _ = failures.inc());
        let routes = metrics::route(output.metrics.clone()).merge(output.tail.route());
        tokio::spawn(http.with_forwarder(forwarder).with_routes(routes).run(output.clone(), Shutdown::never()));
    }
    // The socket is last, since the startup probe takes it to mean that every source is listening.
    if let Some(path) = &config.socket
        && let Some(socket) = config.optional(SocketSource::bind(path, limits))?
    {
        info!("taking events on {}", path.display());
        tokio::spawn(socket.run(output, Shutdown::never()));
    }
    Ok(())
}

/// The startup probe. It gives up after two seconds, and the application then starts unchecked.
pub fn wait_for_socket(path: &Path) {
    for _ in (0..100).take_while(|_| !socket::is_listening(path)) {
        std::thread::sleep(Duration::from_millis(20));
    }
}
