//! Which revisions an Approval names, and for which stage.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use telltale_core::text::is_dns_label;
use telltale_crds::{ApprovalSpec, Plan, RevisionStatus, Stage};
use telltale_rollout::{Role, revisions};
use telltale_view::bundle::{BundleView, CheckerView};
use telltale_view::status::awaited_stage;

use super::Args;
use crate::cluster::lookup::{ensure_checker, suggestion};

#[derive(Clone, Copy)]
pub enum ApprovalTarget<'a> {
    Bundle(&'a BundleView),
    /// The bundle does not exist yet. `namespace` is taken to be the stage's.
    Absent {
        name: &'a str,
        namespace: &'a str,
    },
}

/// The bundle in another cluster.
pub struct SourceCluster {
    pub context: String,
    pub checkers: Vec<CheckerView>,
}

/// What the Approval means for a checker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApprovalEffect {
    EntersNow,
    PausedOrQuarantined,
    AfterGates,
    OtherRevision,
    AlreadyEntered,
}

impl ApprovalEffect {
    pub fn label(self) -> &'static str {
        match self {
            ApprovalEffect::EntersNow => "may enter now",
            ApprovalEffect::PausedOrQuarantined => "approved, but paused or quarantined",
            ApprovalEffect::AfterGates => "may enter after the gates before it",
            ApprovalEffect::OtherRevision => "approved in a revision that is not the newest here",
            ApprovalEffect::AlreadyEntered => "already entered",
        }
    }
}

#[derive(Debug)]
pub struct ApprovalDecision {
    pub namespace: String,
    pub spec: ApprovalSpec,
    pub effects: BTreeMap<ApprovalEffect, Vec<String>>,
    /// Which revisions are left out and why, and other warnings.
    pub warnings: Vec<String>,
    /// No stage was named, and nothing waits for this one.
    pub is_needless: bool,
}

impl ApprovalDecision {
    /// The Approval. Its name is a hash of what it allows, so approving twice makes one object, and replaces no other.
    pub fn manifest(&self) -> Json {
        let ApprovalSpec { bundle, bundle_namespace, stage, revisions, skip_gate, .. } = &self.spec;
        let digest = Sha256::digest(json!([bundle, bundle_namespace, stage, revisions, skip_gate]).to_string());
        let hash = hex::encode(&digest[..5]);
        let metadata = json!({"name": format!("{bundle}-{stage}-{hash}"), "namespace": self.namespace});
        json!({"apiVersion": "telltale.dev/v1alpha1", "kind": "Approval", "metadata": metadata, "spec": self.spec})
    }
}

pub fn decide(args: &Args, target: ApprovalTarget, source: Option<&SourceCluster>) -> Result<ApprovalDecision> {
    let (name, bundle) = match target {
        ApprovalTarget::Bundle(bundle) => (bundle.name(), Some(bundle)),
        ApprovalTarget::Absent { name, .. } => (name, None),
    };
    let here = bundle.map_or(&[][..], |bundle| &bundle.checkers);
    let known = here.iter().chain(source.iter().flat_map(|source| &source.checkers));
    let known: Vec<_> = known.map(|checker| checker.name.as_str()).collect();
    args.checkers.iter().try_for_each(|checker| ensure_checker(name, checker, &known))?;
    let is_chosen = |checker: &&CheckerView| args.checkers.is_empty() || args.checkers.contains(&checker.name);
    let here: Vec<_> = here.iter().filter(is_chosen).collect();

    let mut warnings = Vec::new();
    let approved: Vec<(&str, &str)> = match source {
        Some(source) => {
            let there: Vec<_> = source.checkers.iter().filter(is_chosen).collect();
            warnings.extend(left_out(&here, &there, &source.context));
            there.iter().flat_map(|checker| proven(checker).map(|revision| (&*checker.name, revision))).collect()
        }
        None => {
            ensure!(!here.is_empty(), "no checker of bundle {name} runs, so there is nothing to approve");
            // Else it would approve the revisions from before the edit, and seem to have worked.
            ensure!(
                bundle.is_some_and(BundleView::is_reconciled),
                "the operator has not yet taken up the latest spec of bundle {name}; try again in a moment"
            );
            here.iter().map(|checker| (&*checker.name, &*checker.revision)).collect()
        }
    };

    let mut effects = BTreeMap::<ApprovalEffect, Vec<String>>::new();
    let (namespace, stage) = match target {
        ApprovalTarget::Bundle(bundle) => {
            let plan = bundle.plan.as_ref().with_context(|| format!("the stages of bundle {name} are invalid"))?;
            let stage = choose_stage(args, plan, &here)?;
            if bundle.true_condition("Stalled").is_some() {
                warnings.push("warning: the bundle's spec is invalid; this goes by the last valid one".into());
            }
            for (name, revision) in &approved {
                let checker = here.iter().find(|checker| checker.name == *name && checker.revision == *revision);
                let effect =
                    checker.map_or(ApprovalEffect::OtherRevision, |it| effect(plan, stage, it, args.skip_gate));
                effects.entry(effect).or_default().push(name.to_string());
            }
            (stage.id.namespace.clone(), stage.id.name.clone())
        }
        ApprovalTarget::Absent { namespace, .. } => {
            let stage =
                args.stage.clone().filter(|stage| is_dns_label(stage)).context("--stage must be a DNS label")?;
            ensure!(name.split('.').all(is_dns_label), "`{name}` cannot be a bundle's name");
            warnings.push(format!(
                "note: there is no bundle {name} here yet; stage {stage} must be in namespace {namespace}"
            ));
            effects.insert(ApprovalEffect::OtherRevision, approved.iter().map(|(name, _)| name.to_string()).collect());
            (namespace.into(), stage)
        }
    };
    let revisions: BTreeSet<String> = approved.iter().map(|(_, revision)| revision.to_string()).collect();
    let spec = ApprovalSpec {
        bundle: name.into(),
        bundle_namespace: bundle.map(|bundle| bundle.namespace().into()),
        stage,
        revisions: revisions.into_iter().collect(),
        skip_gate: args.skip_gate,
        note: args.note.clone(),
    };
    let is_needless = args.stage.is_none() && effects.keys().all(|effect| *effect == ApprovalEffect::AlreadyEntered);
    Ok(ApprovalDecision { namespace, spec, effects, warnings, is_needless })
}

/// Of several Manual stages, never picks one that checkers are still on their way to. Otherwise running the command
/// twice would approve two stages.
fn choose_stage<'a>(args: &Args, plan: &'a Plan, checkers: &[&CheckerView]) -> Result<&'a Stage> {
    let stages = || plan.stages().iter();
    if let Some(name) = &args.stage {
        let hint = || suggestion(name, stages().map(|stage| stage.id.name.as_str()));
        let stage = stages().find(|stage| stage.id.name == *name);
        let stage = stage.with_context(|| format!("the bundle has no stage `{name}`{}", hint()))?;
        ensure!(
            stage.needs_approval || args.skip_gate,
            "stage {name} needs no approval; --skip-gate would waive the gates before it"
        );
        return Ok(stage);
    }
    let manual: Vec<_> = stages().filter(|stage| stage.needs_approval).collect();
    let is_awaited = |stage: &&Stage| checkers.iter().any(|checker| awaited_stage(plan, checker) == Some(stage));
    let awaited: Vec<_> = manual.iter().copied().filter(is_awaited).collect();
    let names = |stages: &[&Stage]| stages.iter().map(|stage| &*stage.id.name).collect::<Vec<_>>().join(", ");
    match (&manual[..], &awaited[..]) {
        ([], _) => bail!("the bundle has no Manual stage; to waive gates, give --stage and --skip-gate"),
        ([only], _) | (_, [only]) => Ok(only),
        (_, []) => bail!("no checker waits for an approval now; name a stage with --stage: {}", names(&manual)),
        _ => bail!("checkers wait for more than one stage; name one with --stage: {}", names(&awaited)),
    }
}

fn effect(plan: &Plan, stage: &Stage, checker: &CheckerView, skips_gate: bool) -> ApprovalEffect {
    match checker.newest() {
        Some(newest) if newest.visit(&stage.id).is_some_and(|visit| !(visit.on_trial && skips_gate)) => {
            ApprovalEffect::AlreadyEntered
        }
        Some(newest) if plan.paused || newest.quarantine.is_some() => ApprovalEffect::PausedOrQuarantined,
        _ if skips_gate || awaited_stage(plan, checker) == Some(stage) => ApprovalEffect::EntersNow,
        _ => ApprovalEffect::AfterGates,
    }
}

/// An incumbent's `proven` is as it was when it was replaced, so a later quarantine has not cleared it.
fn is_proven(revision: &RevisionStatus) -> bool {
    revision.proven && revision.quarantine.is_none()
}

fn proven(checker: &CheckerView) -> impl Iterator<Item = &str> {
    revisions(&checker.status).filter(|(_, it)| is_proven(it)).map(|(_, it)| it.revision.as_str())
}

fn left_out(here: &[&CheckerView], there: &[&CheckerView], context: &str) -> Vec<String> {
    let mut reasons = Vec::new();
    for checker in there {
        if checker.newest().is_none() {
            reasons.push((&checker.name, &checker.revision, format!("it has not started in {context}")));
        }
        for (role, revision) in revisions(&checker.status).filter(|(_, revision)| !is_proven(revision)) {
            let why = match (&revision.quarantine, &revision.waiting) {
                (Some(quarantine), _) => format!("it is quarantined: {}", quarantine.message),
                _ if role == Role::Incumbent => "it was replaced before it had met its gate".into(),
                (_, Some(waiting)) => waiting.message.clone(),
                _ => format!("it reached stage {} without meeting a gate", revision.stage.name),
            };
            reasons.push((&checker.name, &revision.revision, format!("in {context}, {why}")));
        }
    }
    for checker in here {
        let why = match there.iter().find(|counterpart| counterpart.name == checker.name) {
            None => format!("{context} has no such checker"),
            Some(counterpart) if counterpart.revision == checker.revision => continue,
            Some(counterpart) if revisions(&counterpart.status).any(|(_, it)| it.revision == checker.revision) => {
                continue;
            }
            Some(counterpart) => {
                format!(
                    "{context} runs {} instead; the checker, selector, params or events differ",
                    counterpart.revision
                )
            }
        };
        reasons.push((&checker.name, &checker.revision, why));
    }
    reasons.sort();
    reasons.into_iter().map(|(name, revision, why)| format!("left out: {name} ({revision}): {why}")).collect()
}
