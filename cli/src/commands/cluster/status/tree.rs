//! A bundle as a tree of stages and checkers, and then what needs a person.

use telltale_crds::{Mode, Plan, Stage};
use telltale_rollout::words::counted;
use telltale_view::bundle::Bundle;
use telltale_view::status;
use telltale_view::status::{NextStep, State};

use super::checker::state_label;
use super::{View, checker};
use crate::output::document::{Line, Page, Tone};
use crate::output::words::{since, some_of};

/// A list this short is shown whole.
const SHORT: usize = 6;
/// Of a longer one, this many checkers are shown in each eventful state.
const OF_EACH_STATE: usize = 3;

pub fn draw(bundle: &Bundle, view: View) -> Page {
    let mut page = heading(bundle, view);
    if let Some(plan) = &bundle.plan {
        page.tree(plan.stages().iter().map(|it| stage(bundle, plan, it, view)).collect());
    }
    for section in [open_findings(bundle, view), uncovered_pods(bundle, view), next_steps(bundle, view)] {
        if section != Page::default() {
            page.gap();
            page.append(section);
        }
    }
    page
}

fn heading(bundle: &Bundle, view: View) -> Page {
    let promoted = bundle.object.status.conditions.iter().find(|condition| condition.type_ == "Promoted");
    let tone = if bundle.holds("Promoted").is_some() { Tone::Good } else { Tone::Plain };
    let title = Tone::Strong.of(format!("{}/{}  ", bundle.namespace(), bundle.name()));
    let mut page = Page::from_iter([title.and(tone, promoted.map_or("", |promoted| &promoted.message))]);
    if let Some(stalled) = bundle.holds("Stalled") {
        page.push(Tone::Bad.of(format!("STALLED for {}:", since(&stalled.last_transition_time, view.now))));
        stalled.message.lines().for_each(|line| page.say(format!("  {line}")));
    }
    if let Some(reconciling) = bundle.holds("Reconciling") {
        let age = since(&reconciling.last_transition_time, view.now);
        page.push(Tone::Wary.of(format!("Reconciling for {age}: {}", reconciling.message)));
    }
    if !bundle.is_observed() {
        page.push(Tone::Wary.of("The operator has not yet seen the latest spec, so this may be out of date."));
    }
    if bundle.plan.as_ref().is_some_and(|plan| plan.paused) {
        page.push(Tone::Wary.of("PAUSED: no checker changes stage. Checking and paging go on."));
    }
    let unplaced = status::unplaced_checkers(bundle);
    if !unplaced.is_empty() {
        page.push(Tone::Wary.of(format!("Not yet in a stage: {}", some_of(&unplaced, SHORT))));
    }
    page
}

fn stage(bundle: &Bundle, plan: &Plan, stage: &Stage, view: View) -> Page {
    let mut rows = status::checkers_in_stage(bundle, stage, view.now);
    let mut page = Page::from_iter([stage_heading(bundle, stage, rows.len())]);
    // In a long list, those with the fewest checks are the ones that hold the bundle back.
    let folds = !view.all && rows.len() > SHORT;
    rows.sort_by_key(|row| (row.state, folds.then(|| row.checks()), &row.checker.name));
    let (mut shown, mut folded) = (Vec::new(), Vec::new());
    for alike in rows.chunk_by(|a, b| a.state == b.state) {
        let most = match alike[0].state {
            _ if !folds => alike.len(),
            State::Done => 0,
            state if state.is_uneventful() => 1,
            _ => OF_EACH_STATE,
        };
        let (some, rest) = alike.split_at(most.min(alike.len()));
        shown.extend(some);
        folded.extend(rest.first().map(|row| (rest.len(), row.state)));
    }
    let width = shown.iter().map(|row| row.checker.name.len()).max().unwrap_or(0);
    let branches = shown.iter().map(|row| checker::draw(row, bundle, plan, stage, width, view));
    page.tree(branches.chain(fold(&folded)).collect());
    page
}

fn fold(folded: &[(usize, State)]) -> Option<Page> {
    let counts = folded.iter().enumerate().map(|(index, (count, state))| {
        let (tone, label) = state_label(*state);
        Tone::Plain.of(if index == 0 { "… and " } else { ", " }).and(tone, format!("{count} {label}"))
    });
    Some(Page::from_iter([counts.reduce(Line::then)?.and(Tone::Faint, " (--all lists them)")]))
}

fn stage_heading(bundle: &Bundle, stage: &Stage, checkers: usize) -> Line {
    let traits = [
        Some(format!("{:?} in {}", stage.id.mode, stage.id.namespace)),
        (stage.percent < 100).then(|| format!("{}% canary", stage.percent)),
        stage.needs_approval.then(|| "manual approval".into()),
        (checkers > 0).then(|| counted(checkers as u64, "checker")),
    ];
    let traits = traits.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let line = Tone::Strong.of(&stage.id.name).and(Tone::Plain, format!("  {traits}"));
    let Some(totals) = bundle.object.status.stages.iter().find(|totals| totals.name == stage.id.name) else {
        return line;
    };
    let (pods, covered) = (totals.pods, totals.covered_pods);
    let is_short = f64::from(covered) / f64::from(pods.max(1)) < stage.gate.min_coverage;
    let coverage =
        if pods == 0 { "no pods".into() } else { format!("{covered} of {} covered", counted(pods.into(), "pod")) };
    line.and(Tone::Plain, ", ").and(if is_short { Tone::Wary } else { Tone::Plain }, coverage)
}

fn open_findings(bundle: &Bundle, view: View) -> Page {
    let open = status::open_findings(bundle);
    let mut page = Page::default();
    let Some(first) = open.first() else { return page };
    page.push(Tone::Strong.of("Open findings"));
    let most = if view.all { open.len() } else { SHORT };
    let rows = open.iter().take(most).map(|finding| {
        let (stage, status) = (&finding.stage, &finding.status);
        let tone = if stage.mode == Mode::Alerting { Tone::Bad } else { Tone::Plain };
        let violations = counted(status.violations, "violation");
        vec![
            Tone::Plain.of(&finding.name),
            tone.of(format!("{:?} in {}", stage.mode, stage.namespace)),
            Tone::Plain.of(format!("{violations}, the last {} ago", since(&status.last_seen, view.now))),
        ]
    });
    page.table("  ", rows.collect());
    if open.len() > most {
        page.say(format!("  … and {} more", open.len() - most));
    }
    let command = view.voice.telltale(&first.stage.namespace, &format!("findings {}", first.name));
    page.say(format!("  to see the evidence: {command}"));
    page
}

fn uncovered_pods(bundle: &Bundle, view: View) -> Page {
    let (pods, mut page) = (&bundle.object.status.uncovered_pods, Page::default());
    if !pods.is_empty() {
        page.push(Tone::Strong.of("Pods that are not checked"));
    }
    let groups: Vec<_> = pods.chunk_by(|a, b| (&a.reason, &a.remedy) == (&b.reason, &b.remedy)).collect();
    let (shown, rest) = groups.split_at(if view.all { groups.len() } else { groups.len().min(OF_EACH_STATE) });
    for alike in shown {
        let names: Vec<_> = alike.iter().map(|pod| format!("{}/{}", pod.namespace, pod.name)).collect();
        let names = some_of(&names, if view.all { names.len() } else { OF_EACH_STATE });
        page.push(Tone::Wary.of(format!("  {names}")).and(Tone::Plain, format!(": {}", alike[0].reason)));
        alike[0].remedy.iter().for_each(|remedy| page.say(format!("    {}", view.voice.adopt(remedy))));
    }
    if !rest.is_empty() {
        page.say(format!("  … and {} more", rest.concat().len()));
    }
    page
}

fn next_steps(bundle: &Bundle, view: View) -> Page {
    let name = bundle.name();
    let lines = status::next_steps(bundle, view.now).into_iter().map(|step| {
        let (purpose, command) = match step {
            NextStep::Approve { stage, checkers } => (
                format!("To let {} into {stage}", counted(checkers, "checker")),
                format!("approve {name} --stage {stage}"),
            ),
            NextStep::Resume => ("To resume".into(), format!("resume {name}")),
            NextStep::Diagnose => ("To find the cause".into(), format!("doctor {name}")),
        };
        Tone::Plain.of(format!("{purpose}: {}", view.voice.telltale(bundle.namespace(), &command)))
    });
    lines.collect()
}
