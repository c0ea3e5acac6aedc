//! Which revisions run, as the checker is edited, removed and brought back. None loses its evidence for a week.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_crds::{CheckerRolloutStatus, RevisionStatus};

use crate::machine::Rollout;
use crate::words::elapsed;

const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
const HEARD_FOR: Duration = Duration::from_secs(600);
const MAX_RETIRED: usize = 10;

/// Whether its checker has been gone so long that the object can go too.
pub fn is_expired(status: &CheckerRolloutStatus, now: Timestamp) -> bool {
    status.removed_at.as_ref().is_some_and(|removed_at| elapsed(removed_at, now) >= KEPT_FOR)
}

/// Whether reports on it are still taken. After that it has no cursors, of which there can be one for each pod.
pub(crate) fn is_heard(revision: &RevisionStatus, now: Timestamp) -> bool {
    revision.retired_at.as_ref().is_none_or(|retired_at| elapsed(retired_at, now) < HEARD_FOR)
}

impl Rollout<'_> {
    pub(crate) fn follow_bundle(&self, status: &mut CheckerRolloutStatus, now: Timestamp) {
        status.retired.retain(|old| old.retired_at.as_ref().is_some_and(|at| elapsed(at, now) < KEPT_FOR));
        let unheard = status.retired.iter_mut().filter(|old| !is_heard(old, now));
        unheard.flat_map(|old| &mut old.evidence).for_each(|evidence| evidence.cursors.clear());
        match (self.is_wanted, status.removed_at.clone()) {
            (Some(false), None) => status.removed_at = Some(Time(now)),
            (Some(true), Some(removed_at)) => {
                status.removed_at = None;
                let is_back = status.newest.as_ref().is_some_and(|newest| newest.revision == self.spec.revision);
                if is_back {
                    status
                        .newest
                        .iter_mut()
                        .chain(&mut status.incumbent)
                        .for_each(|revision| skip(revision, &removed_at, now));
                } else {
                    // What a user removed does not come back to page beside a different checker of the same name.
                    let gone = [status.incumbent.take(), status.newest.take()];
                    gone.into_iter().flatten().for_each(|revision| retire(status, revision, removed_at.0));
                }
            }
            _ => {}
        }
    }

    pub(crate) fn follow_spec(&self, status: &mut CheckerRolloutStatus, now: Timestamp) {
        let is_wanted = |revision: &mut RevisionStatus| revision.revision == self.spec.revision;
        let mut newest = status.newest.take_if(is_wanted).unwrap_or_else(|| {
            let known = status.incumbent.take_if(is_wanted).or_else(|| self.resume(status, now));
            self.choose_incumbent(status, now);
            known.unwrap_or_else(|| self.begin(now))
        });
        // Prose can change within a revision.
        if newest.program.as_ref() != Some(&self.spec.program) {
            newest.program = Some(self.spec.program.clone());
        }
        status.newest = Some(newest);
    }

    pub(crate) fn relieve_incumbent(&self, status: &mut CheckerRolloutStatus, now: Timestamp) {
        if self.incumbent_shares(status).is_empty()
            && let Some(incumbent) = status.incumbent.take()
        {
            retire(status, incumbent, now);
        }
    }

    /// Of the outgoing revision and the incumbent, the one that pages more widely stays.
    fn choose_incumbent(&self, status: &mut CheckerRolloutStatus, now: Timestamp) {
        let reach =
            |revision: &RevisionStatus| self.paging(revision).iter().map(|(_, share)| share.percent()).sum::<u32>();
        let Some(outgoing) = status.newest.take() else { return };
        let retired = match reach(&outgoing) > status.incumbent.as_ref().map_or(0, reach) {
            true => status.incumbent.replace(RevisionStatus { waiting: None, ..outgoing }),
            false => Some(outgoing),
        };
        retired.into_iter().for_each(|revision| retire(status, revision, now));
    }

    fn resume(&self, status: &mut CheckerRolloutStatus, now: Timestamp) -> Option<RevisionStatus> {
        let index = status.retired.iter().position(|old| old.revision == self.spec.revision)?;
        let mut revision = status.retired.remove(index);
        if !is_heard(&revision, now) {
            // Sidecars still have its old totals, which would be counted again.
            let old = std::mem::replace(&mut revision.assignment, self.new_assignment());
            let own = status.findings.iter_mut().filter(|finding| finding.assignment == old);
            own.for_each(|finding| finding.assignment = self.new_assignment());
        }
        revision.retired_at.take().into_iter().for_each(|retired_at| skip(&mut revision, &retired_at, now));
        Some(revision)
    }

    fn new_assignment(&self) -> String {
        format!("{}.{}", self.uid, self.generation)
    }

    fn begin(&self, now: Timestamp) -> RevisionStatus {
        RevisionStatus {
            revision: self.spec.revision.clone(),
            assignment: self.new_assignment(),
            selector: self.spec.selector.clone(),
            program: None,
            stage: self.plan.stages()[0].id.clone(),
            entered_at: Time(now),
            visited: Vec::new(),
            waiting: None,
            proven: false,
            quarantine: None,
            retired_at: None,
            evidence: Vec::new(),
        }
    }
}

fn retire(status: &mut CheckerRolloutStatus, revision: RevisionStatus, at: Timestamp) {
    status.retired.push(RevisionStatus { program: None, waiting: None, retired_at: Some(Time(at)), ..revision });
    if status.retired.len() > MAX_RETIRED {
        // A run of small edits must not push out the one that had climbed, or the one that was quarantined.
        let worth = |old: &RevisionStatus| (old.quarantine.is_some(), old.visited.len());
        let least = (0..MAX_RETIRED).min_by_key(|index| worth(&status.retired[*index]));
        status.retired.remove(least.unwrap_or_default());
    }
}

/// Time for which a revision did not run is no part of a soak, or of a silence.
fn skip(revision: &mut RevisionStatus, stopped_at: &Time, now: Timestamp) {
    let later = |time: &mut Time| time.0 = time.0.saturating_add(elapsed(stopped_at, now)).unwrap_or(now).min(now);
    later(&mut revision.entered_at);
    for evidence in &mut revision.evidence {
        evidence.first_check_at.iter_mut().for_each(later);
        (evidence.health.blind, evidence.health.silent_since, evidence.health.uncovered_since) = (None, None, None);
    }
}
