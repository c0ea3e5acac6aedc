//! Calls to the API server: each with a time limit, a pause after a failure, and an error that names what failed.

use std::collections::HashMap;
use std::fmt::Debug;
use std::time::{Duration, Instant};

use k8s_openapi::NamespaceResourceScope;
use kube::api::{DeleteParams, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::announcer::Announcer;

const TIMEOUT: Duration = Duration::from_secs(5);
/// How long one phase of a tick may go on starting calls. The next tick finds the rest still to do.
const PHASE: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const FIELD_MANAGER: &str = "telltale-operator";

pub struct Store {
    client: Client,
    pub announcer: Announcer,
    pub post: PostParams,
    pub patch: PatchParams,
    phase_ends: Mutex<Instant>,
    /// By action.
    failures: Mutex<HashMap<String, Failure>>,
}

struct Failure {
    error: Error,
    pause: Duration,
    retry_at: Instant,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The object has changed, or was there already.
    #[error("cannot {0}: it has changed")]
    Conflict(String),
    #[error("cannot {0}: it or its namespace is gone")]
    Gone(String),
    /// The write may have happened all the same.
    #[error("cannot {0}: {1}")]
    Failed(String, String),
    #[error("there is more to write")]
    Deferred,
}

impl Store {
    pub fn new(client: Client, announcer: Announcer) -> Store {
        let field_manager = Some(FIELD_MANAGER.to_owned());
        Store {
            client,
            announcer,
            post: PostParams { field_manager: field_manager.clone(), ..PostParams::default() },
            patch: PatchParams { field_manager, ..PatchParams::default() },
            phase_ends: Mutex::new(Instant::now()),
            failures: Mutex::default(),
        }
    }

    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Deletes `object` only if it is still as it was read. `action` is as for `attempt`.
    pub async fn delete<K>(&self, action: String, object: &K) -> Result<(), Error>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
    {
        let unchanged = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
        let params = DeleteParams::default().preconditions(unchanged);
        let api = self.api::<K>(&object.namespace().unwrap_or_default());
        self.attempt(action, api.delete(&object.name_any(), &params)).await.map(drop)
    }

    /// With `last`, there is no next tick to leave work to.
    pub fn begin_phase(&self, last: bool) {
        let now = Instant::now();
        *self.phase_ends.lock() = now + if last { 4 * PHASE } else { PHASE };
        self.failures.lock().retain(|_, failure| !last && now < failure.retry_at + LONGEST_PAUSE);
    }

    /// `action` reads like "create Finding a/b".
    pub async fn attempt<T>(&self, action: String, call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
        if let Some(failure) = self.failures.lock().get(&action).filter(|failure| Instant::now() < failure.retry_at) {
            return Err(failure.error.clone());
        }
        if Instant::now() > *self.phase_ends.lock() {
            return Err(Error::Deferred);
        }
        let error = match tokio::time::timeout(TIMEOUT, call).await {
            Ok(Ok(answer)) => {
                self.failures.lock().remove(&action);
                return Ok(answer);
            }
            // The watch was behind, and will have caught up by the next tick.
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => return Err(Error::Conflict(action)),
            Ok(Err(kube::Error::Api(status))) if status.is_not_found() => Error::Gone(action.clone()),
            Ok(Err(kube::Error::Api(status))) => Error::Failed(action.clone(), status.message),
            Ok(Err(other)) => Error::Failed(action.clone(), other.to_string()),
            Err(_) => Error::Failed(action.clone(), "timed out".into()),
        };
        tracing::warn!("{error}");
        let mut failures = self.failures.lock();
        let pause = failures.get(&action).map_or(FIRST_PAUSE, |earlier| LONGEST_PAUSE.min(earlier.pause * 2));
        failures.insert(action, Failure { error: error.clone(), pause, retry_at: Instant::now() + pause });
        Err(error)
    }
}
