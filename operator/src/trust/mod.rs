//! Keeps the authority in its Secret, the API server trusting it, and the serving certificates fresh.

mod authority;
mod ca_bundle;
mod secrets;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use authority::{Authority, expiry};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use rustls::ServerConfig;
use telltale_protocol::Credentials;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use crate::config::Config;
use crate::link::Keyring;
use crate::metrics::Exposition;

/// A GitOps sync may wipe the webhooks' `caBundle`, or the Secret, at any time.
const RECHECK: Duration = Duration::from_secs(10);
/// For a few calls in a row.
const PATIENCE: Duration = Duration::from_secs(10);
const RESTORED_WITHIN: Duration = Duration::from_secs(25);

pub type Acceptor = watch::Receiver<Arc<ServerConfig>>;

pub struct Trust {
    client: Client,
    secrets: Api<Secret>,
    config: Config,
    exposition: Arc<Exposition>,
    authority: Authority,
    serving: watch::Sender<Arc<ServerConfig>>,
    for_shards: watch::Sender<Credentials>,
    /// From the Secret that somebody else fills, if there is one.
    for_webhooks: watch::Sender<Arc<ServerConfig>>,
}

impl Trust {
    /// Waits until the API server can trust it: Helm creates webhook configurations after Deployments.
    pub async fn establish(client: &Client, config: &Config, exposition: Arc<Exposition>) -> Trust {
        let began = Instant::now();
        loop {
            if let Some(trust) = briefly(Trust::try_establish(client, config, exposition.clone(), began)).await {
                return trust;
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn try_establish(
        client: &Client,
        config: &Config,
        exposition: Arc<Exposition>,
        began: Instant,
    ) -> Result<Trust> {
        let secrets = Api::namespaced(client.clone(), &config.namespace);
        // A new authority would cut off every running sidecar.
        let may_come_back = began.elapsed() < RESTORED_WITHIN && secrets::was_emptied(&secrets, &config.name).await?;
        ensure!(!may_come_back, "Secret {} is empty, and a running replica may put its authority back", config.name);
        let authority = secrets::keep_authority(&secrets, &config.name, None).await?;
        let (serving, for_shards) = issue(&authority, config, &exposition)?;
        let trust = Trust {
            client: client.clone(),
            secrets,
            config: config.clone(),
            exposition,
            authority,
            for_webhooks: watch::Sender::new(serving.clone()),
            serving: watch::Sender::new(serving),
            for_shards: watch::Sender::new(for_shards),
        };
        trust.secure_webhooks().await.map(|()| trust)
    }

    pub fn authority_pem(&self) -> &str {
        &self.authority.certificate_pem
    }

    pub fn acceptor(&self) -> Acceptor {
        self.serving.subscribe()
    }

    pub fn webhook_acceptor(&self) -> Option<Acceptor> {
        self.config.webhook_secret.as_ref().map(|_| self.for_webhooks.subscribe())
    }

    pub fn keyring(&self) -> Keyring {
        Keyring::new(self.config.aggregator_host(), self.for_shards.subscribe(), self.authority.ticket_key())
    }

    /// It ends if the authority's key is replaced, since only a restart takes that up everywhere.
    pub async fn maintain(mut self) {
        let mut issued = Instant::now();
        loop {
            sleep(RECHECK.min(self.config.certificate_renewal)).await;
            match briefly(secrets::keep_authority(&self.secrets, &self.config.name, Some(&self.authority))).await {
                Some(stored) if stored.key_pem != self.authority.key_pem => {
                    return info!("Secret {} has another authority now", self.config.name);
                }
                Some(stored) => self.authority = stored,
                None => {}
            }
            briefly(self.secure_webhooks()).await;
            if issued.elapsed() >= self.config.certificate_renewal {
                match issue(&self.authority, &self.config, &self.exposition) {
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
        self.exposition.set_expiry("authority", expiry(self.authority_pem()));
        let Some(name) = &self.config.webhook_secret else {
            return ca_bundle::publish(&self.client, &self.config.name, self.authority_pem()).await;
        };
        let credentials = secrets::read_tls(&self.secrets, name).await?;
        self.for_webhooks
            .send_replace(credentials.server_config().with_context(|| format!("cannot use Secret {name}"))?);
        self.exposition.set_expiry("webhook", expiry(&credentials.certificate));
        Ok(())
    }
}

/// What the operator serves with, and what its shards do.
fn issue(authority: &Authority, config: &Config, exposition: &Exposition) -> Result<(Arc<ServerConfig>, Credentials)> {
    let serving = authority.issue(&config.host(), Timestamp::now())?;
    let both = (serving.server_config()?, authority.issue(&config.aggregator_host(), Timestamp::now())?);
    exposition.set_expiry("serving", expiry(&serving.certificate));
    Ok(both)
}

/// A failure is only logged, and tried again. What is in use stays good for weeks, and an alert watches its expiry.
async fn briefly<T>(work: impl Future<Output = Result<T>>) -> Option<T> {
    timeout(PATIENCE, work)
        .await
        .context("the API server is slow")
        .flatten()
        .inspect_err(|cause| warn!("{cause:#}; trying again"))
        .ok()
}
