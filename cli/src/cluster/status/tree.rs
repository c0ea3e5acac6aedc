//! A bundle as a tree of stages and checkers, and then what needs a person.

use std::cmp::Reverse;

use telltale_crds::{Mode, Plan, Stage};
use telltale_rollout::words::counted;

use super::View;
use super::checker::{Row, State};
use crate::cluster::approve::awaited_stage;
use crate::cluster::objects::{Bundle, since, some_of};
use crate::cluster::page::{Line, Page, Tone};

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
    let is_placed = |stage| bundle.plan.as_ref().is_some_and(|plan| plan.index_of(stage).is_some());
    let unplaced = bundle.checkers.iter().filter(|checker| !checker.newest().is_some_and(|it| is_placed(&it.stage)));
    let unplaced: Vec<_> = unplaced.map(|checker| &checker.name).collect();
    if !unplaced.is_empty() {
        page.push(Tone::Wary.of(format!("Not yet in a stage: {}", some_of(&unplaced, SHORT))));
    }
    page
}

fn stage(bundle: &Bundle, plan: &Plan, stage: &Stage, view: View) -> Page {
    let rows = bundle.checkers.iter().filter_map(|checker| {
        let newest = checker.newest().filter(|newest| newest.stage == stage.id)?;
        Some(Row { checker, newest, state: State::of(checker, newest, view.now) })
    });
    let mut rows: Vec<_> = rows.collect();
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
    let branches = shown.iter().map(|row| row.draw(bundle, plan, stage, width, view));
    page.tree(branches.chain(fold(&folded)).collect());
    page
}

fn fold(folded: &[(usize, State)]) -> Option<Page> {
    let counts = folded.iter().enumerate().map(|(index, (count, state))| {
        let (tone, label) = state.label();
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
    let all = bundle.checkers.iter().flat_map(|checker| &checker.status.findings);
    let mut open: Vec<_> = all.filter(|finding| finding.status.is_open()).collect();
    open.sort_by_key(|finding| Reverse((finding.stage.mode, finding.status.last_seen.0)));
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
    let (name, mut steps) = (bundle.name(), Vec::new());
    let stages = bundle.plan.iter().flat_map(|plan| plan.stages().iter().map(move |stage| (plan, stage)));
    for (plan, stage) in stages {
        let waiting = bundle.checkers.iter().filter(|it| awaited_stage(plan, it).is_some_and(|it| it == stage));
        let (count, stage) = (waiting.count() as u64, &stage.id.name);
        let step = format!("To let {} into {stage}", counted(count, "checker"));
        steps.extend((count > 0).then(|| (step, format!("approve {name} --stage {stage}"))));
    }
    if bundle.plan.as_ref().is_some_and(|plan| plan.paused) {
        steps.push(("To resume".into(), format!("resume {name}")));
    }
    let is_unseeing = bundle.checkers.iter().any(|checker| {
        let is_uncovered =
            checker.newest().is_some_and(|newest| State::of(checker, newest, view.now) == State::LowCoverage);
        checker.status.blind.is_some() || is_uncovered
    });
    if is_unseeing || !bundle.is_observed() {
        steps.push(("To find the cause".into(), format!("doctor {name}")));
    }
    let line = |(why, words): (String, String)| format!("{why}: {}", view.voice.telltale(bundle.namespace(), &words));
    steps.into_iter().map(|step| Tone::Plain.of(line(step))).collect()
}
