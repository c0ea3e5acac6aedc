//! The operator's end of the link.

mod assignments;
mod authenticate;
mod keyring;
mod leader_hint;
mod registry;
mod session;

use std::sync::Arc;

pub use assignments::{AssignmentTable, TableEntry};
use authenticate::{Authenticator, LinkRejection};
use axum::Router;
use axum::extract::{State, WebSocketUpgrade};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
pub use keyring::Keyring;
use kube::Client;
pub use leader_hint::LeaderHint;
pub use registry::{Reports, SessionRegistry};
use telltale_protocol::{MAX_MESSAGE_BYTES, PATH};

use crate::k8s::watch::Caches;

struct Link {
    authenticator: Authenticator,
    registry: Arc<SessionRegistry>,
    caches: Caches,
    keyring: Keyring,
}

pub fn routes(client: Client, registry: Arc<SessionRegistry>, caches: Caches, keyring: Keyring) -> Router {
    let link = Link { authenticator: Authenticator::new(client), registry, caches, keyring };
    Router::new().route(PATH, get(connect)).with_state(Arc::new(link))
}

async fn connect(State(link): State<Arc<Link>>, headers: HeaderMap, upgrade: WebSocketUpgrade) -> Response {
    // An empty desired state would unload every checker.
    if !link.registry.is_ready() {
        return LinkRejection::Standby.into_response();
    }
    let pod = match link.authenticator.pod(&headers, &link.caches.pods).await {
        Ok(pod) => pod,
        Err(rejection) => return rejection.into_response(),
    };
    upgrade.read_buffer_size(4096).max_message_size(MAX_MESSAGE_BYTES).on_upgrade(async move |socket| {
        if let Err(cause) = session::run(socket, &pod, &link).await {
            tracing::info!(namespace = pod.namespace, pod = pod.name, "a link has ended: {cause:#}");
        }
    })
}
