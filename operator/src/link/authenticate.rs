//! Finds out which pod is calling. Only its token says so: nothing that a sidecar sends names a pod or a namespace.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, TokenReviewStatus};
use kube::api::PostParams;
use kube::{Api, Client};
use telltale_protocol::{AUDIENCE, STANDBY};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::k8s::watch::{Cache, PodView};

const REVIEW_TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkRejection {
    #[error("a pod's token for the audience {AUDIENCE} is needed")]
    Unauthenticated,
    #[error("the operator does not know this pod yet")]
    UnknownPod,
    #[error("the operator cannot take links just now")]
    NotReady,
    #[error("this replica of the operator does not lead")]
    Standby,
}

impl IntoResponse for LinkRejection {
    fn into_response(self) -> Response {
        let status = match self {
            LinkRejection::Unauthenticated => StatusCode::UNAUTHORIZED,
            LinkRejection::Standby => StatusCode::from_u16(STANDBY).unwrap_or(StatusCode::SERVICE_UNAVAILABLE),
            LinkRejection::UnknownPod | LinkRejection::NotReady => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, self.to_string()).into_response()
    }
}

pub struct Authenticator {
    reviews: Api<TokenReview>,
    /// Callers must not be able to flood the API server through the operator.
    in_flight: Semaphore,
}

#[derive(Debug, PartialEq, Eq)]
struct Identity<'a> {
    namespace: &'a str,
    pod: &'a str,
    pod_uid: &'a str,
}

impl Authenticator {
    pub fn new(client: Client) -> Authenticator {
        Authenticator { reviews: Api::all(client), in_flight: Semaphore::new(16) }
    }

    pub async fn pod(&self, headers: &HeaderMap, pods: &Cache<PodView>) -> Result<Arc<PodView>, LinkRejection> {
        let token = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let token = token.filter(|token| !token.is_empty()).ok_or(LinkRejection::Unauthenticated)?;
        let status = timeout(REVIEW_TIMEOUT, self.review(token)).await.ok().flatten().ok_or(LinkRejection::NotReady)?;
        let caller = identity(&status).ok_or(LinkRejection::Unauthenticated)?;
        pods.get(caller.namespace, caller.pod).filter(|pod| pod.uid == caller.pod_uid).ok_or(LinkRejection::UnknownPod)
    }

    async fn review(&self, token: &str) -> Option<TokenReviewStatus> {
        let _permit = self.in_flight.acquire().await.ok()?;
        let spec = TokenReviewSpec { token: Some(token.into()), audiences: Some(vec![AUDIENCE.into()]) };
        let reviewed =
            self.reviews.create(&PostParams::default(), &TokenReview { spec, ..TokenReview::default() }).await;
        reviewed.inspect_err(|error| tracing::warn!("cannot review a token: {error}")).ok()?.status
    }
}

fn identity(status: &TokenReviewStatus) -> Option<Identity<'_>> {
    // An authenticator that knows nothing of audiences accepts the token without naming ours.
    let for_us = status.audiences.as_ref()?.iter().any(|audience| audience == AUDIENCE);
    let user = status.user.as_ref().filter(|_| for_us && status.authenticated == Some(true))?;
    let (namespace, _) = user.username.as_ref()?.strip_prefix("system:serviceaccount:")?.split_once(':')?;
    let extra = |name: &str| user.extra.as_ref()?.get(&format!("authentication.kubernetes.io/{name}"))?.first();
    Some(Identity { namespace, pod: extra("pod-name")?, pod_uid: extra("pod-uid")? })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_token_bound_to_a_pod_and_to_our_audience_is_an_identity() {
        let extra =
            json!({"authentication.kubernetes.io/pod-name": ["p"], "authentication.kubernetes.io/pod-uid": ["u"]});
        let good = json!({
            "authenticated": true,
            "audiences": [AUDIENCE],
            "user": {"username": "system:serviceaccount:n:default", "extra": extra},
        });
        let status = serde_json::from_value(good.clone()).unwrap();
        assert_eq!(identity(&status), Some(Identity { namespace: "n", pod: "p", pod_uid: "u" }));
        for (field, wrong) in [
            ("/authenticated", json!(false)),
            ("/audiences", json!(["https://kubernetes.default.svc"])),
            ("/user/username", json!("admin")),
            ("/user/extra", json!({})),
        ] {
            let mut status = good.clone();
            *status.pointer_mut(field).unwrap() = wrong;
            assert_eq!(identity(&serde_json::from_value(status).unwrap()), None, "{field}");
        }
    }
}
