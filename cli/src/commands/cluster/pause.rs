//! `pause` and `resume`.

use anyhow::Result;
use serde_json::json;
use telltale_crds::CheckerBundle;

use crate::cluster::json::{items, key};
use crate::cluster::{ClusterContext, lookup};
use crate::output::document::Document;
use crate::output::warn_escaped;

#[derive(clap::Args)]
pub struct Args {
    /// A CheckerBundle's name
    bundle: String,
}

pub fn run(args: &Args, cluster: &ClusterContext, pause: bool) -> Result<u8> {
    let found = lookup::find::<CheckerBundle>(&cluster.api, cluster.scope(), &args.bundle)?;
    let (namespace, name) = key(&found);
    let is_paused = found["spec"]["rollout"]["paused"] == true;
    // Removing the field leaves the spec as its manifest has it.
    let patch = json!({"spec": {"rollout": {"paused": pause.then_some(true)}}});
    let bundle =
        if is_paused == pause { found.clone() } else { cluster.api.merge::<CheckerBundle>(namespace, name, &patch)? };
    let mut document = Document::default();
    document.push_plain(match (is_paused, pause) {
        (false, true) => format!("{namespace}/{name} is paused: no checker changes stage. Checking and paging go on."),
        (true, true) => format!("{namespace}/{name} is already paused."),
        (true, false) => format!("{namespace}/{name} is resumed."),
        (false, false) => format!("{namespace}/{name} is not paused."),
    });
    if pause {
        document.push_plain(format!("To resume: {}", cluster.hints.telltale(namespace, &format!("resume {name}"))));
    }
    cluster.format().show(&document, &bundle)?;
    if items(&found["status"]["conditions"]).any(|it| it["type"] == "Stalled" && it["status"] == "True") {
        warn_escaped(
            "warning: its spec is invalid, so this has no effect until that is mended; quarantine still works",
        );
        return Ok(1);
    }
    Ok(0)
}
