//! How far each pod's tally has been counted, so that no violation counts twice.

use std::collections::BTreeMap;

use telltale_crds::{CheckerRolloutStatus, Cursor, Mode, NamespaceEvidence};

use crate::cluster::Cluster;
use crate::evidence::PodTally;
use crate::model::all_revisions;

/// For one CheckerRollout, which must fit in etcd however many pods an outage reaches.
const MAX_STORED: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct CursorTable {
    /// The cursors that found no room in the status: by assignment and namespace, and then by pod UID and mode.
    unstored: BTreeMap<(String, String), BTreeMap<(String, Mode), Cursor>>,
    /// How many more the status may take.
    room: usize,
}

fn source(cursor: &Cursor) -> (&str, Mode) {
    (&cursor.pod_uid, cursor.mode)
}

impl CursorTable {
    /// Drops the cursors that no tally can need, and sorts the rest. Call it before each step's lookups.
    pub fn tidy(&mut self, status: &mut CheckerRolloutStatus, cluster: &dyn Cluster) {
        self.unstored.retain(|(assignment, _), cursors| {
            cursors.retain(|(pod_uid, _), _| cluster.may_report(pod_uid));
            !cursors.is_empty() && all_revisions(status).any(|revision| revision.assignment == *assignment)
        });
        self.room = MAX_STORED;
        for revision in status.newest.iter_mut().chain(&mut status.incumbent).chain(&mut status.retired) {
            for evidence in &mut revision.evidence {
                evidence.cursors.retain(|cursor| cluster.may_report(&cursor.pod_uid));
                evidence.cursors.sort_by(|a, b| source(a).cmp(&source(b)));
                self.room = self.room.saturating_sub(evidence.cursors.len());
                if evidence.has_unstored_cursors && cluster.is_settled() {
                    let place = (revision.assignment.clone(), evidence.namespace.clone());
                    evidence.has_unstored_cursors = self.unstored.contains_key(&place);
                }
            }
        }
    }

    /// The cursor of a pod's tally. It starts from zero when the tally does.
    pub fn cursor_of<'a>(&'a mut self, evidence: &'a mut NamespaceEvidence, report: &PodTally) -> &'a mut Cursor {
        let PodTally { pod_uid, tally, .. } = report;
        let at = |violations: u64| Cursor {
            pod_uid: pod_uid.clone(),
            mode: tally.mode,
            run: tally.run.clone(),
            violations,
            withdrawn: 0,
            finding: None,
        };
        let cursor = match evidence.cursors.binary_search_by(|cursor| source(cursor).cmp(&(pod_uid, tally.mode))) {
            Ok(index) => &mut evidence.cursors[index],
            Err(index) => {
                // An earlier leader may have had this cursor, and counted all that the sidecar sent to it.
                let counted = if evidence.has_unstored_cursors { tally.sent_before } else { 0 };
                let place = (tally.assignment.clone(), evidence.namespace.clone());
                let key = (pod_uid.clone(), tally.mode);
                if self.room == 0 || self.unstored.get(&place).is_some_and(|cursors| cursors.contains_key(&key)) {
                    evidence.has_unstored_cursors = true;
                    self.unstored.entry(place).or_default().entry(key).or_insert_with(|| at(counted))
                } else {
                    self.room -= 1;
                    evidence.cursors.insert(index, at(counted));
                    &mut evidence.cursors[index]
                }
            }
        };
        if cursor.run != tally.run {
            *cursor = at(0);
        }
        cursor
    }
}
