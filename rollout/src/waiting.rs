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

pub struct Judgement {
    pub may_leave: bool,
    pub waiting: Option<Waiting>,
}

type Hold = (WaitReason, String);

pub const SEPARATOR: &str = "; ";

impl Candidate<'_> {
    /// Also names consent that is missing wherever else the checker should be `running`, which holds nothing back.
    pub fn judge<'s>(&self, plan: &Plan, running: impl Iterator<Item = &'s Stage>) -> Judgement {
        let gate = self.gate(plan);
        let may_leave = gate.as_ref().is_some_and(Vec::is_empty);
        let mut holds = gate.unwrap_or_default();
        holds.extend(running.filter_map(|stage| self.consent(stage)));
        holds.sort();
        holds.dedup();
        let reason = holds.first().map(|(reason, _)| *reason);
        let messages: Vec<String> = holds.into_iter().map(|(_, message)| message).collect();
        Judgement { may_leave, waiting: reason.map(|reason| Waiting { reason, message: messages.join(SEPARATOR) }) }
    }

    /// `None` in the last stage, which has no gate.
    fn gate(&self, plan: &Plan) -> Option<Vec<Hold>> {
        let [stage, next, ..] = plan.stages().get(plan.index_of(&self.revision.stage)?..)? else { return None };
        if let Some(refusal) = self.consent(stage) {
            return Some(vec![refusal]);
        }
        let paused = plan.paused.then(|| (WaitReason::Paused, "the rollout is paused".into()));
        let holds = [
            self.bound(stage),
            self.findings(stage),
            self.coverage(stage),
            self.soak(stage),
            paused,
            self.consent(next),
        ];
        Some(holds.into_iter().flatten().collect())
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
        let checks = self.revision.evidence_of(namespace).map(|evidence| evidence.checks).unwrap_or_default();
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
        // Before the first check the bound holds it, and a checker that runs nowhere has not begun to soak.
        let since =
            self.revision.evidence_of(&stage.id.namespace)?.first_check_at.as_ref()?.0.max(self.revision.entered_at.0);
        let until = since.checked_add(stage.gate.min_duration).unwrap_or(Timestamp::MAX);
        (self.now < until).then(|| (WaitReason::Soaking, format!("soaks until {until}")))
    }
}
