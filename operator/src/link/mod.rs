//! The operator's end of the link.

mod authenticate;
mod board;
mod hub;
mod session;
mod signpost;

use std::sync::Arc;

use authenticate::{Authenticator, Refusal};
use axum::Router;
use axum::extract::{State, WebSocketUpgrade};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
pub use board::{Board, Keyring, Posting};
pub use hub::{Hub, Reports};
use kube::Client;
pub use signpost::Signpost;
use telltale_protocol::{MAX_MESSAGE_BYTES, PATH};

use crate::watch::Caches;

struct Link {
    authenticator: Authenticator,
    hub: Arc<Hub>,
    caches: Caches,
    keyring: Keyring,
}

pub fn routes(client: Client, hub: Arc<Hub>, caches: Caches, keyring: Keyring) -> Router {
    let link = Link { authenticator: Authenticator::new(client), hub, caches, keyring };
    Router::new().route(PATH, get(connect)).with_state(Arc::new(link))
}

async fn connect(State(link): State<Arc<Link>>, headers: HeaderMap, upgrade: WebSocketUpgrade) -> Response {
    // Empty orders would unload every checker.
    if !link.hub.is_ready() {
        return Refusal::Standby.into_response();
    }
    let pod = match link.authenticator.pod(&headers, &link.caches.pods).await {
        Ok(pod) => pod,
        Err(refusal) => return refusal.into_response(),
    };
    upgrade.read_buffer_size(4096).max_message_size(MAX_MESSAGE_BYTES).on_upgrade(async move |socket| {
        if let Err(cause) = session::run(socket, &pod, &link).await {
            tracing::info!(namespace = pod.namespace, pod = pod.name, "a link has ended: {cause:#}");
        }
    })
}
