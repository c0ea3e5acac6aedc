//! Compiles a bundle into the CheckerRollouts that it wants, off the controller's task.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use kube::ResourceExt;
use kube::api::DynamicObject;
use telltale_admission::ValidBundle;
use telltale_core::text::shorten;
use telltale_crds::{CheckerRollout, CheckerRolloutSpec, labels};
use tokio::sync::Semaphore;

use crate::k8s::watch::BundleView;

/// The CheckerRollouts that a generation wants, by name, or why it is invalid.
pub type DesiredRollouts = Result<BTreeMap<String, CheckerRollout>, String>;

/// Compiling takes a core and some memory, and a restart finds every bundle at once.
static COMPILERS: Semaphore = Semaphore::const_new(2);

pub fn compile(view: Option<Arc<BundleView>>) -> Arc<OnceLock<DesiredRollouts>> {
    let Some(view) = view else { return Arc::new(Ok(BTreeMap::new()).into()) };
    let desired = Arc::new(OnceLock::new());
    let slot = Arc::downgrade(&desired);
    tokio::spawn(async move {
        let _permit = COMPILERS.acquire().await;
        // A later edit may have made this compilation needless.
        let Some(slot) = slot.upgrade() else { return };
        let compiled = tokio::task::spawn_blocking(move || desired_rollouts(&view.object)).await;
        slot.get_or_init(|| compiled.unwrap_or_else(|error| Err(error.to_string())));
    });
    desired
}

fn desired_rollouts(bundle: &DynamicObject) -> DesiredRollouts {
    let valid = ValidBundle::new(&bundle.name_any(), &bundle.data["spec"])
        .map_err(|faults| shorten(faults.to_string(), 4096))?;
    Ok(valid.rollouts().map(|spec| rollout_of(bundle, spec)).map(|rollout| (rollout.name_any(), rollout)).collect())
}

fn rollout_of(bundle: &DynamicObject, spec: CheckerRolloutSpec) -> CheckerRollout {
    let labels = [(labels::BUNDLE, &spec.bundle), (labels::CHECKER, &spec.checker)]
        .map(|(key, value)| (key.into(), value.clone()));
    // A checker's name has no dot, so no two bundles can want the same name.
    let mut rollout = CheckerRollout::new(&format!("{}.{}", spec.bundle, spec.checker), spec);
    rollout.metadata.namespace = bundle.namespace();
    rollout.metadata.labels = Some(labels.into());
    rollout
}
