//! A revision's first time in a namespace where it is to page. Another namespace's traffic is no evidence of this one's.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_crds::{FindingRecord, Mode, RevisionStatus, Stage, VisitedStage};

use crate::cluster::Cluster;
use crate::evidence::trial;
use crate::experience;
use crate::gate::{Decision, assess};
use crate::model::Rollout;

impl Rollout<'_> {
    /// Lets a revision page in its stage once it has passed the bound in that namespace, or an Approval waives that.
    pub(crate) fn review_entry(
        &self,
        revision: &mut RevisionStatus,
        findings: &[FindingRecord],
        cluster: &dyn Cluster,
        now: Timestamp,
    ) {
        let stages = &self.plan.stages()[self.plan.index_of(&revision.stage).unwrap_or_default()..];
        let Some(Stage { id, gate, .. }) = stages.first().filter(|stage| stage.id.mode == Mode::Alerting) else {
            return;
        };
        let is_on_trial = revision.is_on_trial(id);
        let is_exempt = revision.experience.as_ref().is_some_and(|experience| experience.exempted_by.is_some());
        if !revision.is_in(id) || is_exempt && !is_on_trial {
            return;
        }
        let may_advance = !self.plan.paused && revision.quarantine.is_none();
        let here = stages.iter().filter(|stage| may_advance && stage.id.namespace == id.namespace);
        let mut grants = here.filter_map(|stage| self.approval_for(stage, &revision.revision, cluster));
        let waiver = grants.find(|grant| grant.skips_gate);
        let has_earned = |visit: &VisitedStage| {
            visit.stage.namespace == id.namespace && (visit.pages() || visit.passed && visit.waived_by.is_none())
        };
        let passes_bound = || {
            let trial = trial(revision, findings, &id.namespace);
            assess(trial, gate.max_false_positive_rate, gate.confidence).decision == Decision::Pass
        };
        if is_on_trial && (waiver.is_some() || revision.visited.iter().any(has_earned) || may_advance && passes_bound())
        {
            for visit in revision.visited.iter_mut().filter(|visit| visit.stage == *id) {
                visit.on_trial = false;
            }
            // A canary's soak is the time for which it has paged.
            revision.entered_at = Time(now);
        }
        // An exemption holds in every stage, and an Approval speaks for its own namespace alone.
        let pages_elsewhere = |stage: &Stage| stage.id.mode == Mode::Alerting && stage.id.namespace != id.namespace;
        if let Some(grant) = waiver.filter(|_| !self.plan.stages().iter().any(pages_elsewhere)) {
            experience::exempt(revision, format!("Approval {}", grant.approval));
        }
    }
}
