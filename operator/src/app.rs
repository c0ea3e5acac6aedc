//! Starts the parts. Every replica answers webhooks, and the leader does the rest.
//!
//! If any part ends, so does the operator, and Kubernetes starts it again.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::announcer::Announcer;
use crate::config::Config;
use crate::inject::Injector;
use crate::leader::Leader;
use crate::leadership::Election;
use crate::link::{self, Hub, Signpost};
use crate::metrics::{self, Exposition};
use crate::trust::Trust;
use crate::watch::{Caches, ShardAccount};
use crate::{server, webhook};

/// The Service sends webhook calls for a moment longer, and one that failed would leave a pod with no sidecar.
const LINGER: Duration = Duration::from_secs(3);

pub async fn run(config: Config) -> Result<()> {
    let provider = Arc::unwrap_or_clone(telltale_protocol::tls_provider());
    provider.install_default().map_err(|_| anyhow!("cannot set up TLS"))?;
    let client = kube::Client::try_default().await.context("cannot reach the Kubernetes API")?;
    let (hub, exposition) = (Arc::new(Hub::default()), Arc::new(Exposition::default()));
    let mut parts = JoinSet::new();

    let plain = axum::serve(listen(config.metrics_port).await?, metrics::routes(exposition.clone()));
    parts.spawn(async { drop(plain.await) });
    let mut terminate = signal(SignalKind::terminate())?;
    let starting = async {
        let trust = Trust::establish(&client, &config, exposition.clone()).await;
        (trust, Caches::start(&client, &mut parts, &exposition).await)
    };
    // Starting takes as long as the API server is away.
    let (trust, caches) = tokio::select! {
        started = starting => started,
        _ = terminate.recv() => return Ok(()),
    };
    let operator = format!("{}:443", config.host());
    let shards = ShardAccount { namespace: config.namespace.clone(), name: config.aggregator() };
    let injector = Injector { sidecar: config.sidecar, operator, operator_ca: trust.authority_pem().into() };
    let leaving = server::Leaving::default();
    let webhooks = leaving.heeded_by(webhook::routes(injector, caches.clone()));
    if let Some(acceptor) = trust.webhook_acceptor() {
        parts.spawn(server::serve(listen(config.webhook_port).await?, acceptor, webhooks.clone()));
    }
    let election = Election::new(&client, &config.namespace, &config.name, config.pod_name.clone());
    let signpost = Signpost {
        holder: election.holder(),
        pods: caches.pods.clone(),
        namespace: config.namespace,
        port: config.port,
    };
    let links = signpost.added_to(link::routes(client.clone(), hub.clone(), caches.clone(), trust.keyring()));
    parts.spawn(server::serve(listen(config.port).await?, trust.acceptor(), webhooks.merge(links)));
    parts.spawn(trust.maintain());

    let (announcer, publish) = Announcer::new(client.clone(), config.pod_name, exposition.clone());
    let publishing = tokio::spawn(publish);
    let (office, campaign) = election.clone().campaign();
    let electing = parts.spawn(campaign);
    exposition.set_ready();
    tracing::info!("started");

    let leader = Leader { client, announcer, caches, hub, exposition: exposition.clone(), shards, office };
    let stop = async {
        tokio::select! {
            ended = parts.join_next() => Err(anyhow!("a part of the operator has stopped: {ended:?}")),
            _ = terminate.recv() => Ok(()),
        }
    };
    let (stopped, leading) = leader.run(stop).await;
    stopped?;
    leaving.begin();
    leader.hand_over(leading).await;
    electing.abort();
    election.resign().await;
    exposition.set_leading(false);
    let _ = tokio::join!(tokio::time::timeout(LINGER, publishing), tokio::time::sleep(LINGER));
    Ok(())
}

async fn listen(port: u16) -> Result<TcpListener> {
    let everywhere: [SocketAddr; 2] = [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    TcpListener::bind(&everywhere[..]).await.with_context(|| format!("cannot listen on port {port}"))
}
