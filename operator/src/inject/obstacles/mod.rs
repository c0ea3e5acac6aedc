//! What would refuse a pod, or keep it from starting, only because it has a sidecar.

mod image;
mod limit_range;
mod nodes;
mod quota;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use image::ImageProof;
pub use limit_range::LimitRange;
pub use nodes::Node;
pub use quota::{Quota, QuotaRoom};
use serde_json::Value as Json;
use telltale_crds::injection::{SkipCause, Skipped, StartFailure};

use super::{SidecarConfig, TAP, TapRequest};

/// What is known of the namespace and the cluster that a pod is created in.
#[derive(Clone, Default)]
pub struct Surroundings {
    pub limit_ranges: Vec<Arc<LimitRange>>,
    pub room: QuotaRoom,
    pub nodes: Vec<Arc<Node>>,
    pub proof: ImageProof,
    /// The failures that have stopped the injection of sidecars, or of taps, in the namespace.
    pub failures: Vec<StartFailure>,
    pub tap: TapRequest,
}

/// A pod's spec without its sidecar and with it.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub before: &'a Json,
    pub after: &'a Json,
    pub sidecar: &'a Json,
}

impl Surroundings {
    pub fn check(&self, change: Change, config: &SidecarConfig) -> Result<(), Skipped> {
        let is_tap = change.sidecar["name"] == TAP;
        if let Some(failure) = self.failures.iter().find(|failure| failure.is_tap == is_tap) {
            let StartFailure { pod, reason, .. } = failure;
            let what = failure.container();
            let message = format!(
                "injection in this namespace is stopped, since the {what} of pod {pod} could not start ({reason}); \
                 mend that, and then resume"
            );
            return Err(Skipped { cause: SkipCause::StartFailure, message, failure: Some(failure.clone().into()) });
        }
        let because = |cause| move |message| Skipped::new(cause, message);
        let candidates = nodes::candidates(&self.nodes, change.before);
        nodes::check(&candidates, change).map_err(because(SkipCause::Nodes))?;
        // With no node at all, nothing has run, and no pod is kept from running.
        if !self.nodes.is_empty() {
            image::check(&self.proof, config, &candidates, change.before).map_err(because(SkipCause::Image))?;
            image::check_architectures(&self.proof, config, &candidates, change.before)
                .map_err(because(SkipCause::Nodes))?;
        }
        limit_range::check(&self.limit_ranges, change).map_err(because(SkipCause::LimitRange))?;
        quota::check(&self.room, change).map_err(because(SkipCause::Quota))
    }
}
