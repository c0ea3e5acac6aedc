//! Whether a bundle reaches its pods, and its checkers get checks.

use std::collections::BTreeSet;

use telltale_crds::{BlindReason, Mode, RevisionStatus};
use telltale_rollout::revisions;
use telltale_rollout::words::{counted, elapsed};
use telltale_view::bundle::{Bundle, Object};

use super::Exam;
use super::facts::spelt;
use super::pod::{has_sidecar, is_live};
use super::sidecar::Reading;
use crate::cluster::api::Failure;
use crate::cluster::lookup;
use crate::output::hints::quoted;
use crate::output::words::{since, some_of};

/// The operator stores counts about once a minute.
const STATUS_LAG_SECONDS: u64 = 120;
/// More pods or checkers than this are counted, and not each explained.
const MOST_EXPLAINED: usize = 10;

impl Exam<'_> {
    pub fn bundles(&mut self) {
        let facts = self.facts;
        self.report.section = "Bundles".into();
        match &facts.bundles {
            Err(Failure::NoCrds) => {}
            Err(failure) => self.report.unknown(&facts.place, "read CheckerBundles and CheckerRollouts", failure),
            Ok(bundles) if bundles.is_empty() => {
                self.report.note(&facts.place, "there is no CheckerBundle");
                for visitor in &facts.visitors {
                    self.report.note(&facts.place, lookup::point_to(visitor, "doctor", self.voice));
                }
            }
            Ok(bundles) => {
                for bundle in bundles {
                    self.report.section = format!("Bundle {}/{}", bundle.namespace(), bundle.name());
                    self.spec(bundle);
                    bundle.namespaces().into_iter().for_each(|namespace| self.workload(bundle, namespace));
                }
            }
        }
    }

    pub fn spec(&mut self, bundle: &Bundle) {
        let (name, namespace) = (bundle.name(), bundle.namespace());
        let subject = &format!("bundle {name}");
        let kubectl = |verb: &str| self.voice.kubectl(&format!("{verb} -n {namespace} checkerbundle/{name}"));
        if let Some(stalled) = bundle.holds("Stalled") {
            let message =
                format!("its spec is invalid; the last valid one, if any, keeps running\n{}", stalled.message);
            self.report.problem(subject, message, kubectl("edit"));
        } else if !bundle.is_observed() {
            let logs = self.voice.kubectl("get pods -A -l app.kubernetes.io/name=telltale");
            self.report.problem(subject, "the operator has not seen its latest spec", logs);
        } else if let Some(reconciling) = bundle.holds("Reconciling") {
            self.report.problem(subject, format!("it is not served yet: {}", reconciling.message), kubectl("describe"));
        } else {
            self.report.ok(subject, "valid and served");
        }
        if bundle.plan.as_ref().is_some_and(|plan| plan.paused) {
            self.report.note(subject, "it is paused");
        }
        for checker in &bundle.checkers {
            if revisions(&checker.status).any(|(_, revision)| revision.quarantine.is_some()) {
                self.report.note(&format!("checker {}", checker.name), "quarantined, so it does not page");
            }
        }
    }

    /// False if it is known that the bundle may not run there at all.
    pub fn consent(&mut self, bundle: &Bundle, namespace: &str) -> bool {
        let subject = &format!("namespace {namespace}");
        let consent = match self.facts.consents.get(namespace) {
            Some(Ok(Some(consent))) => consent,
            Some(Ok(None)) => {
                let create = self.voice.kubectl(&format!("create namespace {namespace}"));
                self.report.problem(subject, "it does not exist", create);
                return false;
            }
            Some(Err(failure)) => {
                self.report.unknown(subject, "read its labels and annotations", failure);
                return true;
            }
            None => return true,
        };
        let stages = bundle.plan.iter().flat_map(|plan| plan.stages()).filter(|stage| stage.id.namespace == namespace);
        let wanted = stages.map(|stage| stage.id.mode).max().unwrap_or(Mode::Shadow);
        match consent.objection(bundle.namespace(), wanted) {
            None => {
                self.report.ok(subject, format!("it has opted in, and allows {wanted:?} from {}", bundle.namespace()))
            }
            Some(objection) => self.objection(namespace, &objection),
        }
        consent.grant(bundle.namespace(), wanted).is_some()
    }

    /// An objection ends with its command, if it has one.
    pub fn objection(&mut self, namespace: &str, objection: &str) {
        let subject = format!("namespace {namespace}");
        let (why, command) = objection.strip_suffix(')').and_then(|it| it.split_once(" (")).unzip();
        let remedy =
            command.map_or(self.voice.kubectl(&format!("edit namespace {namespace}")), |it| self.voice.adopt(it));
        self.report.problem(&subject, why.unwrap_or(objection).replacen(&subject, "it", 1), remedy);
    }

    fn workload(&mut self, bundle: &Bundle, namespace: &str) {
        let Some(selector) = bundle.selector.as_ref().map(spelt) else { return };
        if !self.consent(bundle, namespace) {
            return;
        }
        let subject = &format!("pods in {namespace}");
        let answer = self.facts.pods.get(&(namespace.into(), selector.clone()));
        let pods: Vec<&Object> = answer.into_iter().flatten().flatten().filter(|pod| is_live(pod)).collect();
        let (equipped, bare): (Vec<&Object>, Vec<&Object>) = pods.iter().partition(|pod| has_sidecar(pod));
        match answer {
            Some(Err(failure)) => self.report.unknown(subject, "list them", failure),
            _ if pods.is_empty() => {
                let show = self.voice.kubectl(&format!("get pods -n {namespace} --show-labels"));
                self.report.problem(subject, format!("none matches the selector {}", quoted(&selector)), show);
            }
            _ if bare.is_empty() => self.report.ok(subject, format!("{} matching, each with a sidecar", pods.len())),
            _ => self.report.note(subject, format!("{} matching, {} with no sidecar", pods.len(), bare.len())),
        }
        bare.iter().take(MOST_EXPLAINED).for_each(|pod| self.no_sidecar(pod, &[bundle]));
        let (running, stuck): (Vec<&Object>, Vec<&Object>) =
            equipped.iter().partition(|pod| Self::stuck(pod).is_none());
        let examined = stuck.iter().take(MOST_EXPLAINED).chain(&running);
        let readings: Vec<_> = examined.filter_map(|pod| self.sidecar(pod)).collect();
        // Those that are gone, or explained above, need no second word.
        let is_unexplained =
            |name: &str| !matches!(answer, Some(Ok(_))) || running.iter().any(|pod| pod.name() == name);
        self.uncovered(bundle, namespace, is_unexplained);
        self.checkers(bundle, namespace, &readings, false);
    }

    /// What the operator says of pods.
    pub fn uncovered(&mut self, bundle: &Bundle, namespace: &str, is_wanted: impl Fn(&str) -> bool) {
        let listed = bundle.object.status.uncovered_pods.iter();
        for pod in listed.filter(|pod| pod.namespace == namespace && is_wanted(&pod.name)) {
            let logs = self.voice.kubectl(&format!("logs -n {namespace} {} -c telltale", pod.name));
            let remedy = pod.remedy.as_ref().map_or(logs, |remedy| self.voice.adopt(remedy));
            self.report.problem(&format!("pod {}", pod.name), &pod.reason, remedy);
        }
    }

    /// For one pod, it is no comfort that a checker has had checks from others.
    pub fn checkers(&mut self, bundle: &Bundle, namespace: &str, readings: &[Reading], is_for_one_pod: bool) {
        let has_events = readings.iter().any(|reading| reading.events() > 0);
        let counted_here = readings.iter().filter_map(|reading| reading.checks(bundle)).reduce(u64::saturating_add);
        let edit = self.voice.kubectl(&format!("edit -n {} checkerbundle/{}", bundle.namespace(), bundle.name()));
        let (mut ailing, mut checking) = (Vec::new(), 0);
        for (name, revision) in
            bundle.checkers.iter().flat_map(|it| revisions(&it.status).map(|(_, revision)| (&it.name, revision)))
        {
            if !revision.visited.iter().any(|visit| visit.stage.namespace == namespace) {
                continue;
            }
            let (subject, evidence) = (format!("checker {name}"), revision.evidence_of(namespace));
            let has_checks = evidence.is_some_and(|it| it.checks.by_label().iter().any(|(_, count)| *count > 0));
            // A Workload checker's are counted in the aggregator.
            let sidecars_have_none = counted_here == Some(0) && !revision.spans_pods();
            let is_new = elapsed(&revision.entered_at, self.now).as_secs() < STATUS_LAG_SECONDS;
            let awaited = awaited(revision);
            if let Some(blind) = evidence.and_then(|evidence| evidence.sight.blind.as_ref()) {
                let message = format!("blind in {namespace} for {}: {}", since(&blind.since, self.now), blind.message);
                ailing.push(match blind.reason {
                    BlindReason::Unfed => (subject, message.to_string(), edit.clone()),
                    BlindReason::Stopped => (subject, format!("{message}; it {awaited}"), edit.clone()),
                    reason => (subject, message, self.look_into(reason, revision, namespace)),
                });
            } else if has_checks && !(is_for_one_pod && has_events && sidecars_have_none) {
                checking += 1;
            } else if has_events && (sidecars_have_none || !is_new) {
                ailing.push((
                    subject,
                    format!("events arrive in {namespace}, but it makes no check; it {awaited}"),
                    edit.clone(),
                ));
            } else if readings.is_empty() || has_events {
                self.report.note(&subject, format!("no check is recorded in {namespace} yet"));
            }
        }
        let rest = ailing.split_off(ailing.len().min(MOST_EXPLAINED));
        ailing.into_iter().for_each(|(subject, message, remedy)| self.report.problem(&subject, message, remedy));
        let one = self.voice.telltale(bundle.namespace(), &format!("doctor {}.CHECKER", bundle.name()));
        rest.iter().for_each(|(subject, ..)| self.report.problem(subject, "also blind, or with no checks", &one));
        if checking > 0 {
            self.report.ok(&format!("checks in {namespace}"), format!("made by {}", counted(checking, "revision")));
        }
    }

    fn look_into(&self, reason: BlindReason, revision: &RevisionStatus, namespace: &str) -> String {
        let pods = format!("-n {namespace} -l {}", quoted(&spelt(&revision.selector)));
        self.voice.kubectl(&match reason {
            BlindReason::LowCoverage => format!("get pods {pods}"),
            _ => format!("logs {pods} -c telltale --prefix"),
        })
    }
}

/// What would make it check something.
fn awaited(revision: &RevisionStatus) -> String {
    let rules = revision.program.iter().flat_map(|program| &program.checker.rules);
    let asserting: Vec<_> = rules.filter(|rule| rule.assert.is_some()).collect();
    let ops: BTreeSet<_> =
        asserting.iter().flat_map(|rule| rule.ops.iter().flatten()).map(|op| format!("`{op}`")).collect();
    let has_conditions = asserting.iter().any(|rule| rule.condition.is_some());
    let condition = if has_conditions { " that meets a rule's `if`" } else { "" };
    match asserting.iter().any(|rule| rule.ops.is_none()) {
        _ if asserting.is_empty() => "has no rule with an `assert`".into(),
        true => format!("waits for any op{condition}"),
        false => format!("waits for an op{condition} among {}", some_of(&Vec::from_iter(ops), 10)),
    }
}
