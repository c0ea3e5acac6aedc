//! `doctor`. [`facts`] reads the cluster, and the other modules judge what it read.

mod bundle;
mod facts;
mod install;
mod pod;
mod report;
mod sidecar;
#[cfg(test)]
mod tests;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;

use self::facts::Facts;
use self::report::Report;
use crate::cluster::Session;
use crate::output::format;
use crate::output::hints::Voice;

const UNWELL: u8 = 1;

#[derive(clap::Args)]
pub struct Args {
    /// A CheckerBundle's name, BUNDLE.CHECKER or pod/NAME. The default is every bundle in the namespace
    #[arg(value_name = "BUNDLE | pod/NAME")]
    subject: Option<String>,
}

pub fn run(args: &Args, session: &Session) -> Result<u8> {
    let facts = Facts::gather(&session.api, session.scope(), args.subject.as_deref())?;
    let report = diagnose(&facts, &session.voice, Timestamp::now());
    session.format().show(&report.page(), &format::list(report.entries.iter().map(|entry| json!(entry))))?;
    Ok(if report.problems() > 0 { UNWELL } else { 0 })
}

fn diagnose(facts: &Facts, voice: &Voice, now: Timestamp) -> Report {
    let mut exam = Exam { facts, voice, now, report: Report::default() };
    exam.installation();
    match &facts.pod {
        Some(pod) => exam.lone_pod(pod),
        None => exam.bundles(),
    }
    exam.report
}

struct Exam<'a> {
    facts: &'a Facts,
    voice: &'a Voice,
    now: Timestamp,
    report: Report,
}
