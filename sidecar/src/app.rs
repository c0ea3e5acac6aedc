//! Starts the parts, and stops them in an order that loses nothing.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use telltale_engine::Relay;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use tracing::error;

use crate::aggregator::Aggregator;
use crate::bundle_file::BundleFile;
use crate::cases::Cases;
use crate::checking::Checking;
use crate::config::Config;
use crate::dial::Dialer;
use crate::feeds::{self, Feeder};
use crate::inbox::{Inbox, Message};
use crate::link::{Follower, Link};
use crate::metrics::Metrics;
use crate::orders::PodOrders;
use crate::outbox::Outbox;
use crate::receive::forward::Forwarder;
use crate::receive::{self, Receiver};
use crate::roster::Roster;
use crate::spans::Spans;
use crate::streams::Streams;
use crate::{clock, threads};

/// For each step of stopping. A pod is not gone until its sidecar is.
const GRACE: Duration = Duration::from_secs(2);

struct App {
    config: Config,
    metrics: Arc<Metrics>,
    outbox: Arc<Outbox>,
}

/// A link that is running. It sends its last report when `stop` is dropped.
struct Linked {
    stop: oneshot::Sender<()>,
    task: tokio::task::JoinHandle<()>,
}

pub fn run(config: Config) -> Result<()> {
    if config.wait {
        config.socket.iter().for_each(|socket| receive::socket::wait_for(socket));
        return Ok(());
    }
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if let Err(cause) = crate::heap::keep_trimmed() {
        error!("{cause:#}; going on without it");
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(App { config, metrics: Arc::new(Metrics::new()?), outbox: Arc::default() }.serve());
    // A name lookup may still be under way, and must not hold up the exit.
    runtime.shutdown_background();
    served
}

impl App {
    async fn serve(self) -> Result<()> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let told_to_stop = async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        let spans = self.optional(Spans::new(self.config.otlp_endpoint.as_deref(), &self.metrics))?.flatten();
        let roster = Roster::new(self.metrics.clone(), self.outbox.clone(), Cases::start(self.outbox.clone(), spans)?);
        if let Some(port) = self.config.metrics_port {
            self.optional(receive::http::serve_metrics(port, self.metrics.clone()).await)?;
        }
        let (thread, link) = match self.config.aggregator {
            true => self.be_shard(roster, told_to_stop).await?,
            false => self.be_sidecar(roster, told_to_stop).await?,
        };
        let mut checked = tokio::task::spawn_blocking(move || thread.join());
        let is_done = timeout(GRACE, &mut checked).await.is_ok();
        let last_steps = async {
            if let Some(Linked { stop, task }) = link {
                drop(stop);
                drop(task.await);
            }
            if !is_done {
                drop(checked.await);
            }
        };
        let _ = timeout(GRACE, last_steps).await;
        Ok(())
    }

    async fn be_sidecar(self, roster: Roster, told_to_stop: impl Future) -> Result<(JoinHandle<()>, Option<Linked>)> {
        let App { config, metrics, outbox } = &self;
        let eighth = config.memory_budget / 8;
        let (inbox, relay) = (Arc::new(Inbox::new(2 * eighth)), Arc::new(Mutex::new(Relay::new(eighth))));
        let receiver = Arc::new(Receiver::new(inbox.clone(), metrics.clone()));
        let checking =
            Checking::new(Streams::new(&config.pod_name, 5 * eighth), roster, relay.clone(), receiver.clone());
        let thread = threads::spawn("checking", move || checking.run())?;
        let (root, reader) = (config.log_root.clone(), receiver.clone());
        self.optional(threads::spawn("files", move || receive::files::follow(root, &reader)))?;

        if let Some(path) = &config.bundle {
            tokio::spawn(BundleFile::load(path, inbox.clone(), metrics.clone())?.follow());
        }
        let feeds = watch::Sender::default();
        if let Ok(dialer) = Dialer::new(&config.operator_ca) {
            tokio::spawn(Feeder::new(dialer, relay, outbox.clone()).run(feeds.subscribe()));
        }
        let link = self.link(PodOrders {
            inbox: inbox.clone(),
            outbox: outbox.clone(),
            metrics: metrics.clone(),
            feeds,
            restarts: None,
        })?;
        tokio::spawn(clock::run(receiver.clone()));
        self.optional(
            receive::http::serve_events(config.listen, receiver.clone(), Forwarder::new(config.collector.clone()))
                .await,
        )?;
        // Last, since the startup probe takes it to mean that all are listening.
        if let Some(path) = &config.socket {
            self.optional(receive::socket::serve(path, receiver))?;
        }

        told_to_stop.await;
        // The application has stopped first. Its last events may still be in the kernel's buffers, or in the relay.
        sleep(clock::IDLE_TICK * 3 + feeds::INTERVAL).await;
        inbox.send(Message::Stop);
        Ok((thread, link))
    }

    async fn be_shard(self, roster: Roster, told_to_stop: impl Future) -> Result<(JoinHandle<()>, Option<Linked>)> {
        let (aggregator, thread) = Aggregator::start(&self.config, roster, self.metrics.clone()).await?;
        let link = self.link(aggregator.clone())?;
        told_to_stop.await;
        aggregator.stop().await;
        Ok((thread, link))
    }

    fn link(&self, follower: impl Follower + 'static) -> Result<Option<Linked>> {
        let Some(operator) = &self.config.operator else { return Ok(None) };
        let link = Link::new(operator, &self.config, Box::new(follower), self.outbox.clone(), self.metrics.clone());
        let (stop, stops) = oneshot::channel();
        Ok(self.optional(link)?.map(|link| Linked { stop, task: tokio::spawn(link.run(stops)) }))
    }

    /// In an application's pod, a sidecar that exits keeps the application from starting, so it goes on without the part
    /// that failed. Elsewhere it stops and says why.
    fn optional<T>(&self, part: Result<T>) -> Result<Option<T>> {
        match part {
            Err(cause) if self.config.operator.is_some() && !self.config.aggregator => {
                error!("{cause:#}; going on without it");
                Ok(None)
            }
            part => part.map(Some),
        }
    }
}
