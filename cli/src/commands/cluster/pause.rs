//! `pause` and `resume`.

use anyhow::Result;
use serde_json::json;
use telltale_crds::CheckerBundle;

use crate::cluster::json::{items, key};
use crate::cluster::{Session, lookup};
use crate::output::document::Page;
use crate::output::remark;

#[derive(clap::Args)]
pub struct Args {
    /// A CheckerBundle's name
    bundle: String,
}

pub fn run(args: &Args, session: &Session, pause: bool) -> Result<u8> {
    let found = lookup::find::<CheckerBundle>(&session.api, session.scope(), &args.bundle)?;
    let (namespace, name) = key(&found);
    let is_paused = found["spec"]["rollout"]["paused"] == true;
    // Removing the field leaves the spec as its manifest has it.
    let patch = json!({"spec": {"rollout": {"paused": pause.then_some(true)}}});
    let bundle =
        if is_paused == pause { found.clone() } else { session.api.merge::<CheckerBundle>(namespace, name, &patch)? };
    let mut page = Page::default();
    page.say(match (is_paused, pause) {
        (false, true) => format!("{namespace}/{name} is paused: no checker changes stage. Checking and paging go on."),
        (true, true) => format!("{namespace}/{name} is already paused."),
        (true, false) => format!("{namespace}/{name} is resumed."),
        (false, false) => format!("{namespace}/{name} is not paused."),
    });
    if pause {
        page.say(format!("To resume: {}", session.voice.telltale(namespace, &format!("resume {name}"))));
    }
    session.format().show(&page, &bundle)?;
    if items(&found["status"]["conditions"]).any(|it| it["type"] == "Stalled" && it["status"] == "True") {
        remark("warning: its spec is invalid, so this has no effect until that is mended; quarantine still works");
        return Ok(1);
    }
    Ok(0)
}
