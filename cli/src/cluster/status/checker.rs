//! One checker's lines in the tree.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_crds::{Mode, Plan, RevisionStatus, Stage, WaitReason};
use telltale_rollout::gate::{Decision, assess};
use telltale_rollout::words::{about, counted, elapsed, grouped, span};
use telltale_rollout::{Role, revisions, soaks_until, trial};

use super::View;
use crate::cluster::objects::{Bundle, Checker, since};
use crate::cluster::page::{Line, Page, Tone};

const BAR: usize = 10;
/// The range of the chart's alert TelltaleViolation.
pub const ALERT_LASTS: Duration = Duration::from_mins(5);

/// The most notable thing about a checker, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Firing,
    Quarantined,
    Blind,
    Noisy,
    HasFindings,
    NoConsent,
    LowCoverage,
    Waived,
    NeedsApproval,
    Replacing,
    Paused,
    NeedsChecks,
    Soaking,
    Done,
}

impl State {
    pub fn of(checker: &Checker, newest: &RevisionStatus, now: Timestamp) -> State {
        let status = &checker.status;
        let open = || status.findings.iter().filter(|finding| finding.status.is_open());
        let waits = newest.waiting.as_ref().map_or(State::Done, |waiting| match waiting.reason {
            WaitReason::Quarantined => State::Quarantined,
            WaitReason::NoConsent => State::NoConsent,
            WaitReason::TooManyFalsePositives => State::Noisy,
            WaitReason::Findings => State::HasFindings,
            WaitReason::LowCoverage => State::LowCoverage,
            WaitReason::Blind => State::Blind,
            WaitReason::Paused => State::Paused,
            WaitReason::NeedsChecks => State::NeedsChecks,
            WaitReason::Soaking => State::Soaking,
            WaitReason::NeedsApproval => State::NeedsApproval,
        });
        let facts = [
            (open().any(|finding| finding.stage.mode == Mode::Alerting), State::Firing),
            (lingering_violation(checker, now).is_some(), State::Firing),
            (revisions(status).any(|(_, revision)| revision.quarantine.is_some()), State::Quarantined),
            (status.blind.is_some(), State::Blind),
            (open().next().is_some(), State::HasFindings),
            (newest.visited.iter().any(|visit| visit.waived_by.is_some()), State::Waived),
            (status.incumbent.is_some(), State::Replacing),
        ];
        facts.into_iter().filter(|(holds, _)| *holds).map(|(_, state)| state).fold(waits, State::min)
    }

    /// Whether time alone takes a checker to another state.
    pub fn changes_between(bundle: &Bundle, then: Timestamp, now: Timestamp) -> bool {
        let changes = |checker, newest| State::of(checker, newest, then) != State::of(checker, newest, now);
        bundle.checkers.iter().any(|checker| checker.newest().is_some_and(|newest| changes(checker, newest)))
    }

    /// Whether time and traffic are all that it needs.
    pub fn is_uneventful(self) -> bool {
        self >= State::Paused
    }

    pub fn label(self) -> (Tone, &'static str) {
        match self {
            State::Firing => (Tone::Bad, "FIRING"),
            State::Quarantined => (Tone::Bad, "QUARANTINED"),
            State::Blind => (Tone::Bad, "BLIND"),
            State::Noisy => (Tone::Wary, "too noisy"),
            State::HasFindings => (Tone::Wary, "with findings"),
            State::NoConsent => (Tone::Wary, "without consent"),
            State::LowCoverage => (Tone::Wary, "short of pods"),
            State::Waived => (Tone::Wary, "with a gate waived"),
            State::NeedsApproval => (Tone::Wary, "awaiting approval"),
            State::Replacing => (Tone::Plain, "replacing an incumbent"),
            State::Paused => (Tone::Plain, "paused"),
            State::NeedsChecks => (Tone::Plain, "gathering checks"),
            State::Soaking => (Tone::Plain, "soaking"),
            State::Done => (Tone::Good, "ok"),
        }
    }
}

/// When the last violation came, if its alert is firing though every finding is closed.
fn lingering_violation(checker: &Checker, now: Timestamp) -> Option<&Time> {
    let status = &checker.status;
    let alerting = || status.findings.iter().filter(|finding| finding.stage.mode == Mode::Alerting);
    let is_silenced = revisions(status).all(|(_, revision)| revision.quarantine.is_some());
    if is_silenced || alerting().any(|finding| finding.status.is_open()) {
        return None;
    }
    let standing = alerting().filter(|finding| finding.status.violations > 0);
    standing.map(|finding| &finding.status.last_seen).max().filter(|last| elapsed(last, now) < ALERT_LASTS)
}

pub struct Row<'a> {
    pub checker: &'a Checker,
    pub newest: &'a RevisionStatus,
    pub state: State,
}

impl Row<'_> {
    pub fn checks(&self) -> u64 {
        trial(self.newest, &self.checker.status.findings, &self.newest.stage.namespace).checks
    }

    pub fn draw(&self, bundle: &Bundle, plan: &Plan, stage: &Stage, width: usize, view: View) -> Page {
        let ((tone, label), age) = (self.state.label(), since(&self.newest.entered_at, view.now));
        let head = Tone::Strong.of(format!("{:width$}  ", self.checker.name)).and(tone, label);
        let has_entered = self.newest.is_in(&stage.id);
        let has_gate = has_entered && !(plan.is_last(&stage.id) && stage.id.mode == Mode::Alerting);
        let mut page = Page::default();
        page.push(head.and(
            Tone::Plain,
            match (has_entered, has_gate) {
                (false, _) => format!(", outside this stage for {age}"),
                (true, true) => format!(", here for {age}"),
                (true, false) => format!(", here for {age}, {}", counted(self.checks(), "check")),
            },
        ));
        let bars = has_gate.then(|| self.checks_bar(stage).and(Tone::Plain, "   ").then(self.soak_bar(stage, view)));
        for line in bars.into_iter().chain(self.ailments(bundle, view)).chain(self.waits(view)).chain(self.history()) {
            page.push(Tone::Plain.of("  ").then(line));
        }
        page
    }

    fn checks_bar(&self, Stage { id, gate, .. }: &Stage) -> Line {
        let trial = trial(self.newest, &self.checker.status.findings, &id.namespace);
        let assessment = assess(trial, gate.max_false_positive_rate, gate.confidence);
        let needed = trial.checks.saturating_add(assessment.checks_needed);
        let (tone, figures) = match assessment.decision {
            Decision::Pass => (Tone::Good, format!("{}, enough", grouped(trial.checks))),
            Decision::Wait => (Tone::Plain, format!("{} of {}", grouped(trial.checks), about(needed))),
            Decision::Fail => (Tone::Bad, format!("{}, failing", grouped(trial.checks))),
        };
        bar("checks", trial.checks as f64 / needed.max(1) as f64, tone, &format!("{figures:17}"))
    }

    fn soak_bar(&self, Stage { gate, .. }: &Stage, view: View) -> Line {
        let whole = gate.min_duration.as_secs_f64();
        match soaks_until(self.newest, gate).map(|until| until.duration_since(view.now).as_secs_f64()) {
            _ if gate.min_duration.is_zero() => bar("soak", 1.0, Tone::Good, "none needed"),
            None => bar("soak", 0.0, Tone::Plain, &format!("{} from the first check", span(whole))),
            Some(..=0.0) => bar("soak", 1.0, Tone::Good, "done"),
            Some(left) => bar("soak", 1.0 - left / whole, Tone::Plain, &format!("{} left", span(left))),
        }
    }

    fn ailments(&self, bundle: &Bundle, view: View) -> Vec<Line> {
        let (mut lines, mut is_quarantined) = (Vec::new(), false);
        for (role, revision) in revisions(&self.checker.status) {
            let who = if role == Role::Incumbent { "its incumbent is " } else { "" };
            if let Some(quarantine) = &revision.quarantine {
                let age = since(&quarantine.since, view.now);
                lines.push(Tone::Wary.of(format!("{who}quarantined for {age}: {}", quarantine.message)));
                is_quarantined = true;
            }
            lines.extend(revision.blindness().map(|(namespace, blind)| {
                let age = since(&blind.since, view.now);
                Tone::Wary.of(format!("{who}blind in {namespace} for {age}: {}", blind.message))
            }));
        }
        lines.extend(lingering_violation(self.checker, view.now).map(|last| {
            let (age, lasts) = (since(last, view.now), span(ALERT_LASTS.as_secs_f64()));
            Tone::Plain.of(format!("its finding is closed; the alert ends {lasts} after the last violation, {age} ago"))
        }));
        let retry = view.voice.telltale(bundle.namespace(), &format!("retry {} {}", bundle.name(), self.checker.name));
        lines.extend(is_quarantined.then(|| Tone::Plain.of(format!("to release it: {retry}"))));
        lines
    }

    /// The operator's words, less what other lines say better.
    fn waits(&self, view: View) -> Vec<Line> {
        let message = self.newest.waiting.as_ref().map_or("", |waiting| &waiting.message);
        let quarantine = self.newest.quarantine.as_ref().map(|it| format!("quarantined: {}", it.message));
        let message = quarantine.and_then(|said| message.strip_prefix(&said)).unwrap_or(message);
        let is_news =
            |part: &&str| !part.is_empty() && !part.starts_with("soaks until") && !part.starts_with("it is blind");
        message.split("; ").filter(is_news).map(|part| Tone::Plain.of(view.voice.adopt_within(part))).collect()
    }

    fn history(&self) -> Vec<Line> {
        let waivers = self.newest.visited.iter().filter_map(|visit| {
            let approval = visit.waived_by.as_ref()?;
            Some(Tone::Wary.of(format!("the gate of {} was waived by Approval {approval}", visit.stage.name)))
        });
        let incumbent = self.checker.status.incumbent.iter().map(|incumbent| {
            let paging = incumbent.visited.iter().rfind(|visit| visit.stage.mode == Mode::Alerting);
            let stage = &paging.map_or(&incumbent.stage, |visit| &visit.stage).name;
            let does = if incumbent.quarantine.is_some() { "runs in Shadow" } else { "keeps alerting" };
            let (old, new) = (&incumbent.revision, &self.newest.revision);
            Tone::Plain.of(format!("incumbent {old} {does} in stage {stage} until {new} takes over"))
        });
        waivers.chain(incumbent).collect()
    }
}

/// It is full only when the whole way is gone.
fn bar(label: &str, share: f64, tone: Tone, figures: &str) -> Line {
    let full = ((share * BAR as f64) as usize).min(BAR);
    let bar = Tone::Plain.of(format!("{label} ")).and(tone, "█".repeat(full)).and(Tone::Faint, "░".repeat(BAR - full));
    bar.and(Tone::Plain, format!(" {figures}"))
}
