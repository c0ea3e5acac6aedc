//! Starts the parts, and stops them in an order that loses nothing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tracing::error;

use crate::bundle_file::BundleFile;
use crate::checking::Checking;
use crate::clock;
use crate::config::Config;
use crate::inbox::{Inbox, Message};
use crate::link::Link;
use crate::metrics::Metrics;
use crate::outbox::Outbox;
use crate::receive::{self, Receiver};
use crate::roster::Roster;
use crate::spans::Spans;

/// For each step of stopping. A pod is not gone until its sidecar is.
const GRACE: Duration = Duration::from_secs(2);
const CHECKING_STACK_BYTES: usize = 16 << 20;

pub fn run(config: Config) -> Result<()> {
    if config.wait {
        config.socket.iter().for_each(|socket| receive::socket::wait_for(socket));
        return Ok(());
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(serve(config));
    // A name lookup may still be under way, and must not hold up the exit.
    runtime.shutdown_background();
    served
}

async fn serve(config: Config) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let metrics = Arc::new(Metrics::new()?);
    let inbox = Arc::new(Inbox::new(config.memory_budget / 4));
    let outbox = Arc::new(Outbox::default());

    let spans = optional(&config, Spans::new(config.otlp_endpoint.as_deref(), &metrics))?.flatten();
    let roster = Roster::new(metrics.clone(), outbox.clone(), spans);
    let checking =
        Checking::new(&config.pod_name, config.memory_budget - config.memory_budget / 4, roster, metrics.clone());
    let (checked, all_checked) = oneshot::channel();
    let queue = inbox.clone();
    let thread = std::thread::Builder::new().name("checking".into()).stack_size(CHECKING_STACK_BYTES);
    thread.spawn(move || checking.run(&queue, checked)).context("cannot start checking")?;

    if let Some(path) = &config.bundle {
        tokio::spawn(BundleFile::load(path, inbox.clone(), metrics.clone())?.follow());
    }
    let (stop_link, link_stops) = oneshot::channel();
    let link =
        config.operator.as_deref().map(|operator| Link::new(operator, &config, inbox.clone(), outbox, metrics.clone()));
    let link = optional(&config, link.transpose())?.flatten().map(|link| tokio::spawn(link.run(link_stops)));
    tokio::spawn(clock::run(inbox.clone(), metrics.clone()));
    listen(&config, Arc::new(Receiver::new(inbox.clone(), metrics))).await?;

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    // The application has stopped first. Its last events may still be in the kernel's buffers.
    tokio::time::sleep(clock::TICK * 5).await;
    inbox.send(Message::Stop);
    let spans = timeout(GRACE, all_checked).await.ok().and_then(Result::ok).flatten();
    let flushed = tokio::task::spawn_blocking(move || spans.iter().for_each(|spans| spans.flush(GRACE)));
    drop(stop_link);
    let _ = timeout(GRACE, futures::future::join_all(link.into_iter().chain([flushed]))).await;
    Ok(())
}

async fn listen(config: &Config, receiver: Arc<Receiver>) -> Result<()> {
    if let Some(port) = config.metrics_port {
        optional(config, receive::http::serve_metrics(port, receiver.clone()).await)?;
    }
    optional(config, receive::http::serve_events(config.listen, receiver.clone()).await)?;
    // Last, since the startup probe takes it to mean that all are listening.
    if let Some(path) = &config.socket {
        optional(config, receive::socket::serve(path, receiver))?;
    }
    Ok(())
}

/// In a pod, a sidecar that exits keeps the application from starting, so it goes on without the part that failed.
/// Alone, it stops and says why.
fn optional<T>(config: &Config, part: Result<T>) -> Result<Option<T>> {
    match part {
        Err(cause) if config.operator.is_some() => {
            error!("{cause:#}; going on without it");
            Ok(None)
        }
        part => part.map(Some),
    }
}
