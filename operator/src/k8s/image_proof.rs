//! Keeps in the Lease the architectures on which the sidecar's image has run, since the pods that showed it go with
//! their nodes.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use tracing::warn;

use super::lease::Election;
use super::watch::Caches;

const ANNOTATION: &str = "telltale.dev/image-proof";
const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct StoredProof {
    image: String,
    architectures: BTreeSet<String>,
}

fn proven(stored: Option<&str>, image: &str) -> BTreeSet<String> {
    let stored = stored.and_then(|text| serde_json::from_str::<StoredProof>(text).ok());
    stored.filter(|stored| stored.image == image).map(|stored| stored.architectures).unwrap_or_default()
}

/// Writes nothing before it has read, so that a new replica cannot erase the proof.
pub async fn keep_image_proof(election: Election, caches: Caches, image: String) {
    let known = &caches.injection;
    loop {
        match election.annotation(ANNOTATION).await {
            Ok(stored) => break known.starts.add_proven(proven(stored.as_deref(), &image)),
            Err(cause) => warn!("cannot read from the Lease where the sidecar's image has run: {cause}"),
        }
        sleep(INTERVAL).await;
    }
    loop {
        let nodes: Vec<_> = known.nodes.snapshot().values().cloned().collect();
        let proof = StoredProof { image: image.clone(), architectures: known.starts.proof(&nodes).architectures };
        election.annotate(ANNOTATION, serde_json::json!(proof).to_string());
        sleep(INTERVAL).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::watch::SidecarStarts;

    #[test]
    fn a_stored_proof_holds_with_no_pod_or_node_and_only_for_its_image() {
        let stored = r#"{"image": "i", "architectures": ["arm64"]}"#;
        for (stored, image, holds) in
            [(Some(stored), "i", true), (Some(stored), "newer", false), (Some("{"), "i", false), (None, "i", false)]
        {
            let starts = SidecarStarts::new(image, "system", true);
            starts.add_proven(proven(stored, image));
            assert_eq!(starts.proof(&[]).architectures.contains("arm64"), holds, "{stored:?} {image}");
        }
    }
}
