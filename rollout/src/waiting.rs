//! The gate: what still keeps a revision in its stage, in words.

use jiff::Timestamp;
use telltale_crds::{FindingRecord, Plan, RevisionStatus, Stage, WaitReason, Waiting};

use crate::cluster::Cluster;
use crate::evidence::{findings_of, trial};
use crate::findings::counts_against;
use crate::gate::{Decision, assess};
use crate::words::{about, counted, elapsed, grouped, rate, span};

pub struct Candidate<'a> {
    pub revision: &'a RevisionStatus,
    pub findings: &'a [FindingRecord],
    /// The bundle's namespace.
    pub home: &'a str,
    pub cluster: &'a dyn Cluster,
    pub checks_per_second: f64,
    pub now: Timestamp,
}

type Hold = (WaitReason, String);

const SEPARATOR: &str = "; ";

/// The part of a wait that cannot be left stale: its reason, and any command that the user is asked to run.
pub fn headline(reason: WaitReason, message: &str) -> (WaitReason, String) {
    (reason, message.split(SEPARATOR).next().filter(|_| reason == WaitReason::NoConsent).unwrap_or_default().into())
}

impl Candidate<'_> {
    /// `None` if it may leave the stage at `index`, or is in the last and free to run.
    pub fn waiting(&self, plan: &Plan, index: usize) -> Option<Waiting> {
        let stage = plan.stages().get(index)?;
        let mut holds = Vec::from_iter(self.consent(stage));
        if let Some(next) = plan.stages().get(index + 1).filter(|_| holds.is_empty()) {
            let paused = plan.paused.then(|| (WaitReason::Paused, "the rollout is paused".into()));
            let gate = [self.bound(stage), self.findings(stage), self.coverage(stage), self.soak(stage)];
            holds.extend(gate.into_iter().chain([paused, self.consent(next)]).flatten());
        }
        holds.sort();
        let reason = holds.first()?.0;
        let messages: Vec<String> = holds.into_iter().map(|(_, message)| message).collect();
        Some(Waiting { reason, message: messages.join(SEPARATOR) })
    }

    fn consent(&self, stage: &Stage) -> Option<Hold> {
        let objection = match self.cluster.consent(&stage.id.namespace) {
            Some(consent) => consent.objection(self.home, stage.id.mode)?,
            None => format!("namespace {} does not exist", stage.id.namespace),
        };
        Some((WaitReason::NoConsent, objection))
    }

    fn bound(&self, stage: &Stage) -> Option<Hold> {
        let (namespace, limit) = (&stage.id.namespace, stage.gate.max_false_positive_rate);
        let trial = trial(self.revision, self.findings, namespace);
        let assessment = assess(trial, limit, stage.gate.confidence);
        let evidence = self.revision.evidence.iter().find(|evidence| evidence.namespace == *namespace);
        let checks = evidence.map(|evidence| evidence.checks).unwrap_or_default();
        let against = match (trial.false_positives.saturating_sub(checks.errors), checks.errors) {
            (violations, 0) => counted(violations, "false or unreviewed violation"),
            (0, errors) => counted(errors, "error") + " (see the sidecars' logs)",
            (violations, errors) => format!("{} and {}", counted(violations, "violation"), counted(errors, "error")),
        };
        let record = format!("{against} in {}", counted(trial.checks, "check"));
        match assessment.decision {
            Decision::Pass => None,
            Decision::Fail => {
                let verdict = format!("a rate of at least {}, over the limit of {limit}", rate(assessment.lower_bound));
                Some((WaitReason::TooManyFalsePositives, format!("{record}: {verdict}")))
            }
            Decision::Wait => {
                let outlook = match assessment.checks_needed as f64 / self.checks_per_second {
                    seconds if seconds.is_finite() => format!("{} at this rate", span(seconds)),
                    _ if checks.inconclusive > trial.checks => {
                        format!("but {} were inconclusive", grouped(checks.inconclusive))
                    }
                    _ => "and none are arriving".into(),
                };
                let needs = format!("needs about {} more checks, {outlook}", about(assessment.checks_needed));
                Some((
                    WaitReason::NeedsChecks,
                    if trial.false_positives > 0 { format!("{record}: {needs}") } else { needs },
                ))
            }
        }
    }

    fn findings(&self, stage: &Stage) -> Option<Hold> {
        let in_window = |finding: &&FindingRecord| {
            finding.status.is_open() || elapsed(&finding.status.last_seen, self.now) < stage.gate.window
        };
        let raised = findings_of(self.revision, self.findings, &stage.id.namespace);
        let against: Vec<_> = raised.filter(|finding| counts_against(finding)).filter(in_window).collect();
        let allowed = stage.gate.max_false_findings;
        let message = match against.iter().find(|finding| finding.status.is_open()) {
            _ if against.len() > allowed => {
                format!(
                    "{} in the window, with {allowed} allowed",
                    counted(against.len() as u64, "false or unreviewed finding")
                )
            }
            Some(open) => format!("finding {} is open", open.name),
            None => return None,
        };
        Some((WaitReason::Findings, message))
    }

    fn coverage(&self, stage: &Stage) -> Option<Hold> {
        let (namespace, needed) = (&stage.id.namespace, stage.gate.min_coverage);
        let coverage = self.cluster.coverage(namespace, &self.revision.selector, &self.revision.assignment);
        let message = match coverage.pods {
            _ if coverage.ratio() >= needed => return None,
            0 => format!("no running pod in {namespace} matches the selector"),
            pods => format!(
                "it runs in {} of {}, and needs {:.0}%",
                coverage.covered,
                counted(pods.into(), "pod"),
                needed * 100.0
            ),
        };
        Some((WaitReason::LowCoverage, message))
    }

    /// It names the end, not the time left, which would rewrite an idle status every minute.
    fn soak(&self, stage: &Stage) -> Option<Hold> {
        let until = self.revision.entered_at.0.checked_add(stage.gate.min_duration).unwrap_or(Timestamp::MAX);
        (self.now < until).then(|| (WaitReason::Soaking, format!("soaks until {until}")))
    }
}
