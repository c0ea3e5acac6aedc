//! Tells the API server which authority to expect of the webhooks.

use std::fmt::Debug;

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tracing::info;

pub async fn publish(client: &Client, name: &str, authority_pem: &str) -> Result<()> {
    publish_to::<MutatingWebhookConfiguration>(client, name, authority_pem).await?;
    publish_to::<ValidatingWebhookConfiguration>(client, name, authority_pem).await
}

async fn publish_to<K>(client: &Client, name: &str, authority_pem: &str) -> Result<()>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Serialize,
{
    let api = Api::<K>::all(client.clone());
    let described = format!("{} {name}", K::kind(&()));
    let stored = json!(api.get(name).await.with_context(|| format!("cannot read {described}"))?);
    let bundle = json!(ByteString(authority_pem.into()));
    let stale =
        stored["webhooks"].as_array().into_iter().flatten().filter(|hook| hook["clientConfig"]["caBundle"] != bundle);
    let updated: Vec<_> =
        stale.map(|hook| json!({"name": hook["name"], "clientConfig": {"caBundle": bundle}})).collect();
    if !updated.is_empty() {
        let patch = Patch::Strategic(json!({"webhooks": updated}));
        api.patch(name, &PatchParams::default(), &patch).await.with_context(|| format!("cannot update {described}"))?;
        info!("gave {described} the operator's authority");
    }
    Ok(())
}
