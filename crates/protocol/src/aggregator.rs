//! How sidecars find the aggregator's shards, and how a shard knows them.
//!
//! A sidecar opens [`FEED_PATH`] on each shard, a WebSocket over TLS, and sends `telltale_engine::Batch`es as JSON. Its
//! bearer token is a ticket, which the operator gives only to the pod whose link it has authenticated. Shards get the
//! tickets' hashes, so none can pose as a pod to another. A shard sends only [`ClockProbe`]s.

use std::fmt;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use telltale_core::time::Time;

use crate::{Member, Shard, tls_provider};

pub const FEED_PATH: &str = "/feed/v1";
pub const FEED_PORT: u16 = 9444;
/// `INDEX/COUNT`: the shard that the sidecar takes this to be. Any other refuses it.
pub const SHARD_HEADER: &str = "telltale-shard";

/// A shard's time. Each later batch says when this arrived, which measures the pod's clock.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ClockProbe {
    pub sent: Time,
}

/// Where a sidecar sends the events of checkers that span pods.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ShardEndpoints {
    /// Each shard's `IP:PORT`, by index.
    pub shards: Vec<String>,
    /// The name on every shard's certificate.
    pub server_name: String,
    pub ticket: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DesiredShardState {
    pub shard: Shard,
    pub credentials: Credentials,
    pub workloads: Vec<Workload>,
}

/// A certificate and its key, in PEM.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Credentials {
    pub certificate: String,
    pub key: String,
}

impl Credentials {
    pub fn server_config(&self) -> Result<Arc<ServerConfig>, rustls::Error> {
        let unreadable = |cause| rustls::Error::General(format!("cannot read a certificate or its key: {cause}"));
        let chain = CertificateDer::pem_slice_iter(self.certificate.as_bytes())
            .collect::<Result<_, _>>()
            .map_err(unreadable)?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).map_err(unreadable)?;
        let config = ServerConfig::builder_with_provider(tls_provider()).with_safe_default_protocol_versions()?;
        Ok(Arc::new(config.with_no_client_auth().with_single_cert(chain, key)?))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Workload {
    pub namespace: String,
    pub pods: Vec<WorkloadPod>,
    /// Whether there are more pods, which have not been seen to start.
    pub has_pending_pods: bool,
    /// The UIDs of pods that have lately ended, with status 0 from every container.
    pub succeeded: Vec<Arc<str>>,
    /// Assignment ids as the sidecars know them. The shard's own ids are [`qualified`].
    pub assignments: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadPod {
    #[serde(flatten)]
    pub member: Member,
    pub ticket_hash: String,
}

pub fn ticket_hash(ticket: &str) -> String {
    hex::encode(Sha256::digest(ticket))
}

/// A shard runs one assignment once for each namespace, under this id.
pub fn qualified(namespace: &str, assignment: &str) -> String {
    format!("{namespace}/{assignment}")
}

/// Splits a [`qualified`] id into its namespace and its assignment.
pub fn unqualified(id: &str) -> Option<(&str, &str)> {
    id.split_once('/')
}

// Secrets stay out of logs.

impl fmt::Debug for ShardEndpoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShardEndpoints").field("shards", &self.shards).finish_non_exhaustive()
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}
