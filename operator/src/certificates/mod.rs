//! Keeps the authority in its Secret, the API server trusting it, and the serving certificates fresh.

mod authority;
mod ca_bundle;
mod secrets;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use authority::{Authority, validity};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use rustls::ServerConfig;
use telltale_net::Backoff;
use telltale_protocol::Credentials;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use crate::config::Config;
use crate::link::Keyring;
use crate::metrics::Metrics;

/// A GitOps sync may wipe the webhooks' `caBundle`, or the Secret, at any time.
const RECHECK: Duration = Duration::from_secs(10);
/// The time limit of a few calls in a row.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a running replica takes to put the authority back into an emptied Secret.
const RESTORED_WITHIN: Duration = Duration::from_secs(25);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(2);

/// The TLS configuration with the current certificate.
pub type CurrentTls = watch::Receiver<Arc<ServerConfig>>;

pub struct Certificates {
    client: Client,
    secrets: Api<Secret>,
    config: Config,
    metrics: Arc<Metrics>,
    authority: Authority,
    serving: watch::Sender<Arc<ServerConfig>>,
    for_shards: watch::Sender<Credentials>,
    /// From the Secret that somebody else fills, if there is one.
    for_webhooks: watch::Sender<Arc<ServerConfig>>,
}

impl Certificates {
    /// Waits until the API server can trust the operator: Helm creates webhook configurations after Deployments.
    pub async fn establish(client: &Client, config: &Config, metrics: Arc<Metrics>) -> Certificates {
        let began = Instant::now();
        let mut backoff = Backoff::up_to(LONGEST_RETRY_DELAY);
        loop {
            if let Some(certificates) =
                attempt(Certificates::try_establish(client, config, metrics.clone(), began)).await
            {
                return certificates;
            }
            backoff.wait().await;
        }
    }

    async fn try_establish(
        client: &Client,
        config: &Config,
        metrics: Arc<Metrics>,
        began: Instant,
    ) -> Result<Certificates> {
        let secrets = Api::namespaced(client.clone(), &config.namespace);
        // A new authority would cut off every running sidecar.
        let may_come_back = began.elapsed() < RESTORED_WITHIN && secrets::was_emptied(&secrets, &config.name).await?;
        ensure!(!may_come_back, "Secret {} is empty, and a running replica may put its authority back", config.name);
        let authority = secrets::keep_authority(&secrets, &config.name, None).await?;
        let (serving, for_shards) = issue(&authority, config, &metrics)?;
        let certificates = Certificates {
            client: client.clone(),
            secrets,
            config: config.clone(),
            metrics,
            authority,
            for_webhooks: watch::Sender::new(serving.clone()),
            serving: watch::Sender::new(serving),
            for_shards: watch::Sender::new(for_shards),
        };
        certificates.secure_webhooks().await.map(|()| certificates)
    }

    pub fn authority_pem(&self) -> &str {
        &self.authority.certificate_pem
    }

    pub fn tls(&self) -> CurrentTls {
        self.serving.subscribe()
    }

    pub fn webhook_tls(&self) -> Option<CurrentTls> {
        self.config.webhook_secret.as_ref().map(|_| self.for_webhooks.subscribe())
    }

    pub fn keyring(&self) -> Keyring {
        Keyring::new(self.config.aggregator_host(), self.for_shards.subscribe(), self.authority.ticket_key())
    }

    /// Renews the certificates.
    /// It ends if the authority's key is replaced, since only a restart takes that up everywhere.
    pub async fn maintain(mut self) {
        let mut issued = Instant::now();
        loop {
            sleep(RECHECK.min(self.config.certificate_renewal)).await;
            match attempt(secrets::keep_authority(&self.secrets, &self.config.name, Some(&self.authority))).await {
                Some(stored) if stored.key_pem != self.authority.key_pem => {
                    return info!("Secret {} has another authority now", self.config.name);
                }
                Some(stored) => self.authority = stored,
                None => {}
            }
            attempt(self.secure_webhooks()).await;
            if issued.elapsed() >= self.config.certificate_renewal {
                match issue(&self.authority, &self.config, &self.metrics) {
                    Ok((serving, for_shards)) => {
                        self.serving.send_replace(serving);
                        self.for_shards.send_replace(for_shards);
                        issued = Instant::now();
                    }
                    Err(cause) => warn!("cannot renew the serving certificate: {cause}"),
                }
            }
        }
    }

    async fn secure_webhooks(&self) -> Result<()> {
        self.metrics.set_validity("authority", validity(self.authority_pem()));
        let Some(name) = &self.config.webhook_secret else {
            return ca_bundle::publish(&self.client, &self.config.name, self.authority_pem()).await;
        };
        let credentials = secrets::read_tls(&self.secrets, name).await?;
        self.for_webhooks
            .send_replace(credentials.server_config().with_context(|| format!("cannot use Secret {name}"))?);
        self.metrics.set_validity("webhook", validity(&credentials.certificate));
        Ok(())
    }
}

/// New certificates for the operator and for the aggregator's shards.
fn issue(authority: &Authority, config: &Config, metrics: &Metrics) -> Result<(Arc<ServerConfig>, Credentials)> {
    let serving = authority.issue(&config.host(), Timestamp::now())?;
    let both = (serving.server_config()?, authority.issue(&config.aggregator_host(), Timestamp::now())?);
    metrics.set_validity("serving", validity(&serving.certificate));
    Ok(both)
}

/// A failure is only logged, and tried again. What is in use stays good for weeks, and an alert watches its expiry.
async fn attempt<T>(work: impl Future<Output = Result<T>>) -> Option<T> {
    timeout(ATTEMPT_TIMEOUT, work)
        .await
        .context("the API server is slow")
        .flatten()
        .inspect_err(|cause| warn!("{cause:#}; trying again"))
        .ok()
}
