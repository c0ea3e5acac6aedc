//! Tells each caller where the leader's pod is. The Lease says who leads and readiness says whom the Service routes to,
//! and the two can disagree for a long time.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::middleware::map_response;
use axum::response::{AppendHeaders, Response};
use telltale_protocol::LEADER_HEADER;

use crate::k8s::lease::LeaseHolder;
use crate::k8s::watch::{Cache, PodView};

#[derive(Clone)]
pub struct LeaderHint {
    pub holder: LeaseHolder,
    pub pods: Arc<Cache<PodView>>,
    pub namespace: String,
    /// Every replica has the same one.
    pub port: u16,
}

impl LeaderHint {
    pub fn added_to(self, routes: Router) -> Router {
        routes.route_layer(map_response(move |response: Response| {
            let header = self.leader().map(|address| (LEADER_HEADER, address.to_string()));
            std::future::ready((AppendHeaders(header), response))
        }))
    }

    fn leader(&self) -> Option<SocketAddr> {
        let name = self.holder.borrow().clone()?;
        Some(SocketAddr::new(self.pods.get(&self.namespace, &name)?.address?, self.port))
    }
}
