//! A bundle's status, from those of its checkers. Its conditions follow kstatus.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use telltale_crds::{
    CheckerBundleStatus, HeldChecker, RevisionStatus, StageRef, StageTotals, UncoveredPod, WaitReason,
};

use crate::cluster::Coverage;
use crate::words::counted;

const MAX_LISTED: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BundleState {
    /// Every checker of this generation has its CheckerRollout.
    Served,
    /// Not yet, perhaps for this reason.
    Reconciling(Option<String>),
    Invalid(String),
}

#[derive(Clone, Debug)]
pub struct StagePods {
    pub stage: StageRef,
    pub pods: u32,
    pub uncovered: Vec<UncoveredPod>,
}

impl StagePods {
    pub fn coverage(&self) -> Coverage {
        Coverage { pods: self.pods, covered: self.pods.saturating_sub(self.uncovered.len() as u32) }
    }
}

/// `checkers` holds the newest revision of each.
pub fn summarize(
    previous: &CheckerBundleStatus,
    generation: i64,
    state: &BundleState,
    stages: &[StagePods],
    checkers: &[&RevisionStatus],
    now: Timestamp,
) -> CheckerBundleStatus {
    let totals: Vec<_> = stages.iter().map(|stage| totals(stage, checkers)).collect();
    let mut held: Vec<_> = checkers.iter().filter_map(|revision| held(revision)).collect();
    held.sort_by(|a, b| (a.reason, &a.checker).cmp(&(b.reason, &b.checker)));
    held.truncate(MAX_LISTED);
    let mut uncovered_pods = Vec::new();
    for pod in stages.iter().flat_map(|stage| &stage.uncovered) {
        if uncovered_pods.len() < MAX_LISTED && !uncovered_pods.contains(pod) {
            uncovered_pods.push(pod.clone());
        }
    }
    let now = Time(Timestamp::from_second(now.as_second()).unwrap_or(now));
    let conditions = conditions(state, &totals, checkers).into_iter().map(|(kind, holds, reason, message)| {
        let status = if holds { "True" } else { "False" };
        let unchanged = previous.conditions.iter().find(|known| known.type_ == kind && known.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message,
            observed_generation: Some(generation),
            last_transition_time: unchanged.map_or(&now, |known| &known.last_transition_time).clone(),
        }
    });
    let conditions = conditions.collect();
    CheckerBundleStatus { observed_generation: Some(generation), conditions, stages: totals, held, uncovered_pods }
}

fn totals(stage: &StagePods, checkers: &[&RevisionStatus]) -> StageTotals {
    StageTotals {
        name: stage.stage.name.clone(),
        namespace: stage.stage.namespace.clone(),
        mode: stage.stage.mode,
        checkers: checkers.iter().filter(|revision| revision.stage == stage.stage).count() as u32,
        pods: stage.pods,
        covered_pods: stage.coverage().covered,
    }
}

fn held(revision: &RevisionStatus) -> Option<HeldChecker> {
    let waiting = revision.waiting.as_ref()?;
    Some(HeldChecker {
        checker: revision.program.checker.name.clone(),
        stage: revision.stage.name.clone(),
        reason: waiting.reason,
        message: waiting.message.clone(),
    })
}

/// Each as its type, whether it holds, its reason and its message. Reconciling and Stalled are there only when true.
fn conditions(
    state: &BundleState,
    stages: &[StageTotals],
    checkers: &[&RevisionStatus],
) -> Vec<(&'static str, bool, &'static str, String)> {
    let all = counted(checkers.len() as u64, "checker");
    let lacks_consent =
        checkers.iter().flat_map(|revision| &revision.waiting).any(|waiting| waiting.reason == WaitReason::NoConsent);
    let caveat = if lacks_consent { ", and a namespace's consent is missing" } else { "" };
    let unready = |kind, reason, message: String, briefly: &str| {
        vec![
            ("Ready", false, reason, message.clone()),
            (kind, true, reason, message),
            ("Promoted", false, reason, briefly.into()),
        ]
    };
    match state {
        BundleState::Invalid(faults) => {
            let briefly = "the spec is invalid; the last valid one, if any, keeps running";
            unready("Stalled", "InvalidSpec", faults.clone(), briefly)
        }
        BundleState::Reconciling(obstacle) => {
            let briefly = "the checkers are being set up";
            unready("Reconciling", "Progressing", obstacle.clone().unwrap_or(briefly.into()), briefly)
        }
        BundleState::Served => {
            let promoted = match stages.last() {
                Some(last) => {
                    let done = last.checkers as usize == checkers.len();
                    let reason = if done { "InLastStage" } else { "Climbing" };
                    ("Promoted", done, reason, format!("{} of {all} in stage {}{caveat}", last.checkers, last.name))
                }
                None => ("Promoted", false, "NoCheckers", "there are no checkers".into()),
            };
            vec![("Ready", true, "Served", format!("serving {all}")), promoted]
        }
    }
}
