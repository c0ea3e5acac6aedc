//! `verdict`.

use anyhow::Result;
use serde_json::json;
use telltale_crds::{Finding, Verdict};

use crate::cluster::json::key;
use crate::cluster::{ClusterContext, lookup};
use crate::output::document::Document;
use crate::output::{BAD_INPUT, format, warn_escaped};

#[derive(clap::Args)]
pub struct Args {
    /// Findings' names
    #[arg(required = true, value_name = "FINDING")]
    findings: Vec<String>,
    /// true for a real failure, false for the checker's mistake. TruePositive and FalsePositive work too
    #[arg(value_enum, ignore_case = true)]
    verdict: VerdictArg,
    /// Your reasons
    #[arg(long)]
    note: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum VerdictArg {
    #[value(aliases = ["TruePositive", "true-positive"])]
    True,
    #[value(aliases = ["FalsePositive", "false-positive"])]
    False,
    Unreviewed,
}

pub fn run(args: &Args, cluster: &ClusterContext) -> Result<u8> {
    let (verdict, meaning) = match args.verdict {
        VerdictArg::True => (Verdict::TruePositive, "it does not count against its checker"),
        VerdictArg::False => (Verdict::FalsePositive, "it counts against promotion, and toward quarantine"),
        VerdictArg::Unreviewed => (Verdict::Unreviewed, "it counts against promotion, but not toward quarantine"),
    };
    let mut patch = json!({"spec": {"verdict": verdict}});
    if let Some(note) = &args.note {
        patch["spec"]["note"] = json!(note);
    }
    // Every finding is looked up first, so that one wrong name changes nothing.
    let found = args.findings.iter().map(|name| lookup::find::<Finding>(&cluster.api, cluster.scope(), name));
    let found = found.collect::<Result<Vec<_>>>()?;
    let mut document = Document::default();
    let mut patched = Vec::new();
    let mut status = 0;
    for (namespace, name) in found.iter().map(key) {
        match cluster.api.merge::<Finding>(namespace, name, &patch) {
            Ok(finding) => {
                document.push_plain(format!("{name} is {verdict:?}: {meaning}."));
                patched.push(finding);
            }
            Err(error) => {
                warn_escaped(&format!("error: {name} is unchanged: {error}"));
                status = BAD_INPUT;
            }
        }
    }
    let object = match &patched[..] {
        [only] if found.len() == 1 => only.clone(),
        _ => format::list(patched),
    };
    cluster.format().show(&document, &object)?;
    Ok(status)
}
