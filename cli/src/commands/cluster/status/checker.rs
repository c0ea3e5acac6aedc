//! One checker's lines in the tree.

use telltale_crds::{Mode, Plan, Stage};
use telltale_rollout::gate::Decision;
use telltale_rollout::words::{about, counted, grouped, span};
use telltale_rollout::{Role, revisions};
use telltale_view::bundle::Bundle;
use telltale_view::status::{ALERT_LASTS, CheckProgress, Row, SoakProgress, State, lingering_violation};

use super::View;
use crate::output::document::{Line, Page, Tone};
use crate::output::words::since;

const BAR: usize = 10;

pub fn state_label(state: State) -> (Tone, &'static str) {
    match state {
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

pub fn draw(row: &Row, bundle: &Bundle, plan: &Plan, stage: &Stage, width: usize, view: View) -> Page {
    let ((tone, label), age) = (state_label(row.state), since(&row.newest.entered_at, view.now));
    let head = Tone::Strong.of(format!("{:width$}  ", row.checker.name)).and(tone, label);
    let has_entered = row.newest.is_in(&stage.id);
    let has_gate = has_entered && !(plan.is_last(&stage.id) && stage.id.mode == Mode::Alerting);
    let mut page = Page::default();
    page.push(head.and(
        Tone::Plain,
        match (has_entered, has_gate) {
            (false, _) => format!(", outside this stage for {age}"),
            (true, true) => format!(", here for {age}"),
            (true, false) => format!(", here for {age}, {}", counted(row.checks(), "check")),
        },
    ));
    let bars = has_gate.then(|| checks_bar(row, stage).and(Tone::Plain, "   ").then(soak_bar(row, stage, view)));
    for line in bars.into_iter().chain(ailments(row, bundle, view)).chain(waits(row, view)).chain(history(row)) {
        page.push(Tone::Plain.of("  ").then(line));
    }
    page
}

fn checks_bar(row: &Row, stage: &Stage) -> Line {
    let CheckProgress { checks, needed, decision } = row.check_progress(stage);
    let (tone, figures) = match decision {
        Decision::Pass => (Tone::Good, format!("{}, enough", grouped(checks))),
        Decision::Wait => (Tone::Plain, format!("{} of {}", grouped(checks), about(needed))),
        Decision::Fail => (Tone::Bad, format!("{}, failing", grouped(checks))),
    };
    bar("checks", checks as f64 / needed.max(1) as f64, tone, &format!("{figures:17}"))
}

fn soak_bar(row: &Row, stage: &Stage, view: View) -> Line {
    let whole = stage.gate.min_duration.as_secs_f64();
    match row.soak_progress(stage, view.now) {
        SoakProgress::NotNeeded => bar("soak", 1.0, Tone::Good, "none needed"),
        SoakProgress::NotStarted => bar("soak", 0.0, Tone::Plain, &format!("{} from the first check", span(whole))),
        SoakProgress::Done => bar("soak", 1.0, Tone::Good, "done"),
        SoakProgress::Remaining(left) => {
            let left = left.as_secs_f64();
            bar("soak", 1.0 - left / whole, Tone::Plain, &format!("{} left", span(left)))
        }
    }
}

fn ailments(row: &Row, bundle: &Bundle, view: View) -> Vec<Line> {
    let (mut lines, mut is_quarantined) = (Vec::new(), false);
    for (role, revision) in revisions(&row.checker.status) {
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
    lines.extend(lingering_violation(row.checker, view.now).map(|last| {
        let (age, lasts) = (since(last, view.now), span(ALERT_LASTS.as_secs_f64()));
        Tone::Plain.of(format!("its finding is closed; the alert ends {lasts} after the last violation, {age} ago"))
    }));
    let retry = view.voice.telltale(bundle.namespace(), &format!("retry {} {}", bundle.name(), row.checker.name));
    lines.extend(is_quarantined.then(|| Tone::Plain.of(format!("to release it: {retry}"))));
    lines
}

/// The operator's words, less what other lines say better.
fn waits(row: &Row, view: View) -> Vec<Line> {
    let message = row.newest.waiting.as_ref().map_or("", |waiting| &waiting.message);
    let quarantine = row.newest.quarantine.as_ref().map(|it| format!("quarantined: {}", it.message));
    let message = quarantine.and_then(|said| message.strip_prefix(&said)).unwrap_or(message);
    let is_news =
        |part: &&str| !part.is_empty() && !part.starts_with("soaks until") && !part.starts_with("it is blind");
    message.split("; ").filter(is_news).map(|part| Tone::Plain.of(view.voice.adopt_within(part))).collect()
}

fn history(row: &Row) -> Vec<Line> {
    let waivers = row.newest.visited.iter().filter_map(|visit| {
        let approval = visit.waived_by.as_ref()?;
        Some(Tone::Wary.of(format!("the gate of {} was waived by Approval {approval}", visit.stage.name)))
    });
    let incumbent = row.checker.status.incumbent.iter().map(|incumbent| {
        let paging = incumbent.visited.iter().rfind(|visit| visit.stage.mode == Mode::Alerting);
        let stage = &paging.map_or(&incumbent.stage, |visit| &visit.stage).name;
        let does = if incumbent.quarantine.is_some() { "runs in Shadow" } else { "keeps alerting" };
        let (old, new) = (&incumbent.revision, &row.newest.revision);
        Tone::Plain.of(format!("incumbent {old} {does} in stage {stage} until {new} takes over"))
    });
    waivers.chain(incumbent).collect()
}

/// It is full only when the whole way is gone.
fn bar(label: &str, share: f64, tone: Tone, figures: &str) -> Line {
    let full = ((share * BAR as f64) as usize).min(BAR);
    let bar = Tone::Plain.of(format!("{label} ")).and(tone, "█".repeat(full)).and(Tone::Faint, "░".repeat(BAR - full));
    bar.and(Tone::Plain, format!(" {figures}"))
}
