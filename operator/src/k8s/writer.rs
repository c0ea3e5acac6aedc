//! Calls to the API server: each with a time limit, a back-off after a failure, and an error that names what failed.

use std::collections::HashMap;
use std::fmt::Debug;
use std::time::{Duration, Instant};

use k8s_openapi::NamespaceResourceScope;
use kube::api::{DeleteParams, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use telltale_net::Backoff;

use crate::k8s::events::EventPublisher;

const TIMEOUT: Duration = Duration::from_secs(5);
/// How long one phase of a tick may go on starting calls. The next tick finds the rest still to do.
const PHASE_LIMIT: Duration = Duration::from_secs(2);
const FIRST_RETRY_DELAY: Duration = Duration::from_secs(1);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(30);
const FIELD_MANAGER: &str = "telltale-operator";

pub struct ApiWriter {
    client: Client,
    pub events: EventPublisher,
    pub post: PostParams,
    pub patch: PatchParams,
    phase_ends: Mutex<Instant>,
    first_retry_delay: Duration,
    longest_retry_delay: Duration,
    /// The calls that are backing off, by action.
    failures: Mutex<HashMap<String, FailedCall>>,
}

struct FailedCall {
    error: WriteError,
    backoff: Backoff,
    retry_at: Instant,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum WriteError {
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

impl ApiWriter {
    pub fn new(client: Client, events: EventPublisher) -> ApiWriter {
        let field_manager = Some(FIELD_MANAGER.to_owned());
        ApiWriter {
            client,
            events,
            post: PostParams { field_manager: field_manager.clone(), ..PostParams::default() },
            patch: PatchParams { field_manager, ..PatchParams::default() },
            phase_ends: Mutex::new(Instant::now()),
            first_retry_delay: FIRST_RETRY_DELAY,
            longest_retry_delay: LONGEST_RETRY_DELAY,
            failures: Mutex::default(),
        }
    }

    #[cfg(test)]
    pub fn with_retry_delay(self, delay: Duration) -> ApiWriter {
        ApiWriter { first_retry_delay: delay, longest_retry_delay: delay, ..self }
    }

    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Deletes `object` only if it is still as it was read. `action` is as for `attempt`.
    pub async fn delete<K>(&self, action: String, object: &K) -> Result<(), WriteError>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
    {
        let unchanged = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
        let params = DeleteParams::default().preconditions(unchanged);
        let api = self.api::<K>(&object.namespace().unwrap_or_default());
        self.attempt(action, api.delete(&object.name_any(), &params)).await.map(drop)
    }

    /// Starts the time limit of a phase. With `last` there is no next tick, so it is longer and nothing backs off.
    pub fn begin_phase(&self, last: bool) {
        let now = Instant::now();
        *self.phase_ends.lock() = now + if last { 4 * PHASE_LIMIT } else { PHASE_LIMIT };
        self.failures.lock().retain(|_, failure| !last && now < failure.retry_at + LONGEST_RETRY_DELAY);
    }

    /// `action` reads like "create Finding a/b".
    pub async fn attempt<T>(
        &self,
        action: String,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, WriteError> {
        if let Some(failure) = self.failures.lock().get(&action).filter(|failure| Instant::now() < failure.retry_at) {
            return Err(failure.error.clone());
        }
        if Instant::now() > *self.phase_ends.lock() {
            return Err(WriteError::Deferred);
        }
        let error = match tokio::time::timeout(TIMEOUT, call).await {
            Ok(Ok(answer)) => {
                self.failures.lock().remove(&action);
                return Ok(answer);
            }
            // The watch was behind, and will have caught up by the next tick.
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => return Err(WriteError::Conflict(action)),
            Ok(Err(kube::Error::Api(status))) if status.is_not_found() => WriteError::Gone(action.clone()),
            Ok(Err(kube::Error::Api(status))) => WriteError::Failed(action.clone(), status.message),
            Ok(Err(other)) => WriteError::Failed(action.clone(), other.to_string()),
            Err(_) => WriteError::Failed(action.clone(), "timed out".into()),
        };
        tracing::warn!("{error}");
        let mut failures = self.failures.lock();
        let mut backoff = match failures.remove(&action) {
            Some(earlier) => earlier.backoff,
            None => Backoff::new(self.first_retry_delay, self.longest_retry_delay),
        };
        let retry_at = Instant::now() + backoff.next_delay();
        failures.insert(action, FailedCall { error: error.clone(), backoff, retry_at });
        Err(error)
    }
}
