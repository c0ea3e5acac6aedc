//! Calls to the API server: each with a time limit, and an error that names what failed.

use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use kube::api::{PatchParams, PostParams};
use kube::{Api, Client, Resource};

const TIMEOUT: Duration = Duration::from_secs(10);
const FIELD_MANAGER: &str = "telltale-operator";
/// Counts and figures are written this often at most. Decisions are written at once.
pub const ROUTINE_WRITE_INTERVAL: Duration = Duration::from_secs(60);

pub struct Store {
    client: Client,
    pub post: PostParams,
    pub patch: PatchParams,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The object has changed, or was there already.
    #[error("cannot {0}: it has changed")]
    Conflict(String),
    #[error("cannot {0}: it is gone")]
    Gone(String),
    /// The write may have happened all the same.
    #[error("cannot {0}: {1}")]
    Failed(String, String),
}

impl Store {
    pub fn new(client: Client) -> Store {
        let field_manager = Some(FIELD_MANAGER.to_owned());
        let post = PostParams { field_manager: field_manager.clone(), ..PostParams::default() };
        Store { client, post, patch: PatchParams { field_manager, ..PatchParams::default() } }
    }

    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }
}

/// `action` reads like "create Finding a/b". Failures that the next tick will not mend by itself are logged.
pub async fn attempt<T>(action: String, call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    let error = match tokio::time::timeout(TIMEOUT, call).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) if status.code == 409 => return Err(Error::Conflict(action)),
        Ok(Err(kube::Error::Api(status))) if status.is_not_found() => return Err(Error::Gone(action)),
        Ok(Err(kube::Error::Api(status))) => Error::Failed(action, status.message),
        Ok(Err(other)) => Error::Failed(action, other.to_string()),
        Err(_) => Error::Failed(action, "timed out".into()),
    };
    tracing::warn!("{error}");
    Err(error)
}
