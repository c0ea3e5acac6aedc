//! The two Secrets that the operator may read.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Api;
use kube::api::PostParams;
use telltale_protocol::Credentials;
use tracing::info;

use super::authority::Authority;

const AUTHORITY: [&str; 2] = ["ca.crt", "ca.key"];
const TLS: [&str; 2] = ["tls.crt", "tls.key"];

fn pair(secret: &Secret, keys: [&str; 2]) -> Option<(String, String)> {
    let [first, second] = keys.map(|key| String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok());
    first.zip(second).filter(|(first, second)| !first.is_empty() && !second.is_empty())
}

/// Makes or renews the authority if need be. If the Secret has been emptied, `in_use` is put back.
///
/// The chart makes the Secret, empty: the right to create one could not be limited to its name.
pub async fn keep_authority(secrets: &Api<Secret>, name: &str, in_use: Option<&Authority>) -> Result<Authority> {
    let failed = || format!("cannot keep the certificate authority in Secret {name}");
    let mut secret = secrets.get(name).await.with_context(failed)?;
    let stored = pair(&secret, AUTHORITY).map(|(certificate_pem, key_pem)| Authority { certificate_pem, key_pem });
    let authority = Authority::renewed(stored.as_ref().or(in_use), Timestamp::now()).with_context(failed)?;
    if stored.as_ref() != Some(&authority) {
        let fields = AUTHORITY.into_iter().zip([&authority.certificate_pem, &authority.key_pem]);
        secret.data = Some(BTreeMap::from_iter(fields.map(|(key, pem)| (key.into(), ByteString(pem.clone().into())))));
        secrets.replace(name, &PostParams::default(), &secret).await.with_context(failed)?;
        info!("stored the certificate authority in Secret {name}");
    }
    Ok(authority)
}

/// Whether the Secret is empty though it is not new, as after `helm upgrade --force`.
pub async fn was_emptied(secrets: &Api<Secret>, name: &str) -> Result<bool> {
    let secret = secrets.get(name).await.with_context(|| format!("cannot read Secret {name}"))?;
    let is_old = |made: &Time| Timestamp::now().duration_since(made.0).as_secs() > 60;
    Ok(pair(&secret, AUTHORITY).is_none() && secret.metadata.creation_timestamp.as_ref().is_some_and(is_old))
}

pub async fn read_tls(secrets: &Api<Secret>, name: &str) -> Result<Credentials> {
    let secret =
        secrets.get(name).await.with_context(|| format!("cannot read Secret {name}; has cert-manager issued it?"))?;
    let (certificate, key) = pair(&secret, TLS).with_context(|| format!("Secret {name} lacks tls.crt or tls.key"))?;
    Ok(Credentials { certificate, key })
}
