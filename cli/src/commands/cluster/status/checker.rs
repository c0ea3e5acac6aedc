//! One checker's lines in the tree.

use telltale_crds::{InconclusiveChecks, Mode, Plan, Stage, WaitCause, WaitReason};
use telltale_rollout::gate::Decision;
use telltale_rollout::words::{about, counted, grouped, mutants_caught, rate, span};
use telltale_rollout::{Role, revisions};
use telltale_view::bundle::BundleView;
use telltale_view::inconclusive;
use telltale_view::status::{
    ALERT_DURATION, CheckProgress, CheckerRow, CheckerState, SoakProgress, lingering_violation,
};

use super::RenderOptions;
use crate::output::document::{Document, Line, Style};
use crate::output::words::since;

const BAR_WIDTH: usize = 10;
/// How many causes of inconclusive checks are shown without `--all`.
const MAX_CAUSES: usize = 2;

pub fn state_label(state: CheckerState) -> (Style, &'static str) {
    match state {
        CheckerState::Firing => (Style::Error, "FIRING"),
        CheckerState::Quarantined => (Style::Error, "QUARANTINED"),
        CheckerState::Blind => (Style::Error, "BLIND"),
        CheckerState::Noisy => (Style::Warning, "too noisy"),
        CheckerState::HasFindings => (Style::Warning, "with findings"),
        CheckerState::NoConsent => (Style::Warning, "without consent"),
        CheckerState::LowCoverage => (Style::Warning, "short of pods"),
        CheckerState::NewOperation => (Style::Warning, "with a new operation"),
        CheckerState::CannotFail => (Style::Warning, "not shown able to fail"),
        CheckerState::Waived => (Style::Warning, "with a gate waived"),
        CheckerState::NeedsApproval => (Style::Warning, "awaiting approval"),
        CheckerState::Replacing => (Style::Plain, "replacing an incumbent"),
        CheckerState::Paused => (Style::Plain, "paused"),
        CheckerState::NeedsChecks => (Style::Plain, "gathering checks"),
        CheckerState::Soaking => (Style::Plain, "soaking"),
        CheckerState::RuleNeedsEvents => (Style::Plain, "with a rule in Shadow"),
        CheckerState::Done => (Style::Success, "ok"),
    }
}

pub fn draw(
    row: &CheckerRow,
    bundle: &BundleView,
    plan: &Plan,
    stage: &Stage,
    width: usize,
    options: RenderOptions,
) -> Document {
    let (style, label) = state_label(row.state);
    let age = since(&row.newest.entered_at, options.now);
    let head = Style::Bold.of(format!("{:width$}  ", row.checker.name)).and(style, label);
    let has_entered = row.newest.is_in(&stage.id);
    let has_arrived = plan.is_last(&stage.id) && stage.id.mode == Mode::Alerting && !row.newest.is_on_trial(&stage.id);
    let has_gate = has_entered && !has_arrived;
    let mut document = Document::default();
    document.push(head.and(
        Style::Plain,
        match (has_entered, has_gate) {
            (false, _) => format!(", outside this stage for {age}"),
            (true, true) => format!(", here for {age}"),
            (true, false) => format!(", here for {age}, {}", counted(row.checks(), "check")),
        },
    ));
    let bars = has_gate.then(|| checks_bar(row, stage).and(Style::Plain, "   ").then(soak_bar(row, stage, options)));
    let details =
        [problems(row, bundle, options), inconclusive_causes(row, options), waits(row, options), history(row)];
    for line in bars.into_iter().chain(error_rates(row, stage)).chain(details.into_iter().flatten()) {
        document.push(Style::Plain.of("  ").then(line));
    }
    document
}

fn checks_bar(row: &CheckerRow, stage: &Stage) -> Line {
    let CheckProgress { checks, needed, decision, .. } = row.check_progress(stage);
    let (style, figures) = match decision {
        Decision::Pass => (Style::Success, format!("{}, enough", grouped(checks))),
        Decision::Wait => (Style::Plain, format!("{} of {}", grouped(checks), about(needed))),
        Decision::Fail => (Style::Error, format!("{}, failing", grouped(checks))),
    };
    bar("checks", checks as f64 / needed.max(1) as f64, style, &format!("{figures:17}"))
}

/// How seldom the checker is wrong, beside how much it catches.
fn error_rates(row: &CheckerRow, stage: &Stage) -> Option<Line> {
    let mutants = mutants_caught(row.newest.experience.as_ref()?)?;
    let CheckProgress { checks, upper_bound, .. } = row.check_progress(stage);
    let bound = (checks > 0).then(|| format!("false-positive rate under {}, ", rate(upper_bound)));
    Some(Style::Plain.of(format!("{}catches {mutants}", bound.unwrap_or_default())))
}

fn soak_bar(row: &CheckerRow, stage: &Stage, options: RenderOptions) -> Line {
    let whole = stage.gate.min_duration.as_secs_f64();
    match row.soak_progress(stage, options.now) {
        SoakProgress::NotNeeded => bar("soak", 1.0, Style::Success, "none needed"),
        SoakProgress::NotStarted => bar("soak", 0.0, Style::Plain, &format!("{} from the first check", span(whole))),
        SoakProgress::Done => bar("soak", 1.0, Style::Success, "done"),
        SoakProgress::Remaining(left) => {
            let left = left.as_secs_f64();
            bar("soak", 1.0 - left / whole, Style::Plain, &format!("{} left", span(left)))
        }
    }
}

fn problems(row: &CheckerRow, bundle: &BundleView, options: RenderOptions) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut is_quarantined = false;
    for (role, revision) in revisions(&row.checker.status) {
        let who = if role == Role::Incumbent { "its incumbent is " } else { "" };
        if let Some(quarantine) = &revision.quarantine {
            let age = since(&quarantine.since, options.now);
            lines.push(Style::Warning.of(format!("{who}quarantined for {age}: {}", quarantine.message)));
            is_quarantined = true;
        }
        lines.extend(revision.blindness().map(|(namespace, blind)| {
            let age = since(&blind.since, options.now);
            Style::Warning.of(format!("{who}blind in {namespace} for {age}: {}", blind.message))
        }));
    }
    lines.extend(lingering_violation(row.checker, options.now).map(|last| {
        let age = since(last, options.now);
        let lasts = span(ALERT_DURATION.as_secs_f64());
        Style::Plain.of(format!("its finding is closed; the alert ends {lasts} after the last violation, {age} ago"))
    }));
    let retry = options.hints.telltale(bundle.namespace(), &format!("retry {} {}", bundle.name(), row.checker.name));
    lines.extend(is_quarantined.then(|| Style::Plain.of(format!("to release it: {retry}"))));
    let mut causes = row.newest.waiting.iter().flat_map(|waiting| &waiting.causes);
    if !is_quarantined && causes.any(|cause| cause.reason == WaitReason::NewOperation) {
        let advice = "give each new operation that writes a rule, or it will page falsely";
        lines.push(Style::Plain.of(format!("{advice}; only if none of them writes: {retry}")));
    }
    lines
}

fn inconclusive_causes(row: &CheckerRow, options: RenderOptions) -> Vec<Line> {
    let mut causes = inconclusive::causes(row.newest);
    if !options.all {
        causes.retain(|cause| cause.is_common());
        causes.truncate(MAX_CAUSES);
    }
    let mut lines = Vec::new();
    for cause in causes {
        let InconclusiveChecks { reason, rule, op, count } = cause.checks;
        let place = match (rule, op) {
            (Some(rule), Some(op)) => format!(" ({rule}, op {op})"),
            (Some(rule), None) => format!(" ({rule})"),
            (None, _) => String::new(),
        };
        let share = format!("{} of {} in {}", grouped(count), counted(cause.out_of, "recent check"), cause.namespace);
        lines.push(Style::Plain.of(format!("inconclusive: {share}{place}, since {}", reason.explanation())));
        lines.push(Style::Dim.of(format!("  {}", inconclusive::advice(reason))));
    }
    lines
}

/// What the checker waits for, without the causes that have a bar or a line of their own.
fn waits(row: &CheckerRow, options: RenderOptions) -> Vec<Line> {
    let Some(waiting) = &row.newest.waiting else { return Vec::new() };
    // An older operator writes no causes.
    if waiting.causes.is_empty() {
        return vec![Style::Plain.of(&waiting.message)];
    }
    let causes = waiting
        .causes
        .iter()
        .filter(|cause| !matches!(cause.reason, WaitReason::Quarantined | WaitReason::Blind | WaitReason::Soaking));
    let lines = causes.map(|cause| {
        let remedy = cause.remedy.as_ref().map(|remedy| options.hints.add_flags(remedy));
        Style::Plain.of(WaitCause { remedy, ..cause.clone() }.to_string())
    });
    lines.collect()
}

fn history(row: &CheckerRow) -> Vec<Line> {
    let waivers = row.newest.visited.iter().filter_map(|visit| {
        let approval = visit.waived_by.as_ref()?;
        Some(Style::Warning.of(format!("the gate of {} was waived by Approval {approval}", visit.stage.name)))
    });
    let incumbent = row.checker.status.incumbent.iter().map(|incumbent| {
        let paging = incumbent.visited.iter().rfind(|visit| visit.pages());
        let stage = &paging.map_or(&incumbent.stage, |visit| &visit.stage).name;
        let does = if incumbent.quarantine.is_some() { "runs in Shadow" } else { "keeps alerting" };
        let old = &incumbent.revision;
        let new = &row.newest.revision;
        Style::Plain.of(format!("incumbent {old} {does} in stage {stage} until {new} takes over"))
    });
    let exemption = row.newest.experience.as_ref().and_then(|experience| experience.exempted_by.as_ref());
    let exemption = exemption.map(|by| Style::Plain.of(format!("its rules need no time in Shadow: {by}")));
    waivers.chain(exemption).chain(incumbent).collect()
}

/// A progress bar. It rounds down, so it is full only at 100%.
fn bar(label: &str, share: f64, style: Style, figures: &str) -> Line {
    let full = ((share * BAR_WIDTH as f64) as usize).min(BAR_WIDTH);
    let bar =
        Style::Plain.of(format!("{label} ")).and(style, "█".repeat(full)).and(Style::Dim, "░".repeat(BAR_WIDTH - full));
    bar.and(Style::Plain, format!(" {figures}"))
}
