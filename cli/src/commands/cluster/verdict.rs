//! `verdict`.

use anyhow::Result;
use serde_json::json;
use telltale_crds::{Finding, Verdict};

use crate::cluster::json::key;
use crate::cluster::{Session, lookup};
use crate::output::document::Page;
use crate::output::{BAD_INPUT, format, remark};

#[derive(clap::Args)]
pub struct Args {
    /// Findings' names
    #[arg(required = true, value_name = "FINDING")]
    findings: Vec<String>,
    /// true for a real failure, false for the checker's mistake. TruePositive and FalsePositive work too
    #[arg(value_enum, ignore_case = true)]
    verdict: Word,
    /// Your reasons
    #[arg(long)]
    note: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Word {
    #[value(aliases = ["TruePositive", "true-positive"])]
    True,
    #[value(aliases = ["FalsePositive", "false-positive"])]
    False,
    Unreviewed,
}

pub fn run(args: &Args, session: &Session) -> Result<u8> {
    let (verdict, meaning) = match args.verdict {
        Word::True => (Verdict::TruePositive, "it does not count against its checker"),
        Word::False => (Verdict::FalsePositive, "it counts against promotion, and toward quarantine"),
        Word::Unreviewed => (Verdict::Unreviewed, "it counts against promotion, but not toward quarantine"),
    };
    let mut patch = json!({"spec": {"verdict": verdict}});
    if let Some(note) = &args.note {
        patch["spec"]["note"] = json!(note);
    }
    // All are found first, so that a slip in one name changes nothing.
    let found = args.findings.iter().map(|name| lookup::find::<Finding>(&session.api, session.scope(), name));
    let found = found.collect::<Result<Vec<_>>>()?;
    let (mut page, mut patched, mut status) = (Page::default(), Vec::new(), 0);
    for (namespace, name) in found.iter().map(key) {
        match session.api.merge::<Finding>(namespace, name, &patch) {
            Ok(finding) => {
                page.say(format!("{name} is {verdict:?}: {meaning}."));
                patched.push(finding);
            }
            Err(failure) => {
                remark(&format!("error: {name} is unchanged: {failure}"));
                status = BAD_INPUT;
            }
        }
    }
    let object = match &patched[..] {
        [only] if found.len() == 1 => only.clone(),
        _ => format::list(patched),
    };
    session.format().show(&page, &object)?;
    Ok(status)
}
