//! Whether Telltale itself is there, and alive.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::Value as Json;
use telltale_rollout::words::elapsed;

use super::Exam;
use super::facts::{OURS, RESOURCES, operator_namespace};
use crate::cluster::api::{Answer, Failure};
use crate::cluster::json::{items, key};
use crate::output::words::since;

const INSTALL: &str = "helm upgrade --install telltale charts/telltale --namespace telltale-system --create-namespace";
/// The leader renews every few seconds. The rest is for this machine's clock.
const STALE_SECONDS: u64 = 30;

impl Exam<'_> {
    pub fn installation(&mut self) {
        self.report.section = "Telltale".into();
        let facts = self.facts;
        let missing: Vec<_> =
            RESOURCES.into_iter().filter(|name| !facts.resources.iter().any(|it| it == name)).collect();
        match missing[..] {
            [] => self.report.ok("CRDs", "installed"),
            _ => self.report.problem("CRDs", format!("the API lacks {}", missing.join(", ")), INSTALL),
        }
        match &facts.leases {
            Err(failure) => self.report.unknown("operator", "list Leases", failure),
            Ok(leases) if leases.is_empty() => {
                self.report.problem("operator", format!("there is no Lease labelled {OURS}"), INSTALL);
            }
            Ok(leases) => leases.iter().for_each(|lease| self.lease(lease)),
        }
        self.webhook("injection webhook", &facts.injectors, "no new pod gets a sidecar");
        self.webhook("validation webhook", &facts.validators, "a bad bundle is not refused");
        match &facts.reaches_webhooks {
            Ok(true) => self.report.ok("API server", "it reaches the webhooks"),
            Ok(false) => self.report.problem(
                "API server",
                "it cannot reach the webhooks, so no new pod gets a sidecar",
                "let it connect to the operator's pods on port 9443, or on 9445 with cert-manager",
            ),
            // Most who run this may not create a bundle.
            Err(Failure::Forbidden(_) | Failure::NoCrds) => {}
            Err(failure) => self.report.unknown("API server", "try the webhooks", failure),
        }
    }

    fn lease(&mut self, lease: &Json) {
        let holder = lease["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty());
        let renewed = lease["spec"]["renewTime"].as_str().and_then(|time| time.parse().ok()).map(Time);
        let state = match (holder, renewed) {
            (Some(holder), Some(renewed)) if elapsed(&renewed, self.now).as_secs() <= STALE_SECONDS => {
                return self.report.ok("operator", format!("{holder} leads"));
            }
            (Some(_), Some(renewed)) => format!("its Lease was last renewed {} ago", since(&renewed, self.now)),
            _ => "no replica holds its Lease".into(),
        };
        let (namespace, name) = key(lease);
        let message = format!("{state}, so no status changes, and no quarantine or approval takes effect");
        self.report.problem(
            "operator",
            message,
            self.voice.kubectl(&format!("describe -n {namespace} deployment/{name}")),
        );
    }

    fn webhook(&mut self, subject: &str, configurations: &Answer<Vec<Json>>, consequence: &str) {
        let configuration = match configurations.as_ref().map(|found| found.first()) {
            Err(failure) => return self.report.unknown(subject, "list webhook configurations", failure),
            Ok(None) => {
                return self.report.problem(subject, format!("it is not configured, so {consequence}"), INSTALL);
            }
            Ok(Some(configuration)) => configuration,
        };
        let has_ca = |webhook: &Json| webhook["clientConfig"]["caBundle"].as_str().is_some_and(|ca| !ca.is_empty());
        if items(&configuration["webhooks"]).all(has_ca) {
            return self.report.ok(subject, "configured");
        }
        let (namespace, name) = (operator_namespace(configuration).unwrap_or_default(), key(configuration).1);
        let logs = self.voice.kubectl(&format!("logs -n {namespace} deployment/{name}"));
        self.report.problem(subject, format!("the operator has not given it a CA, so {consequence}"), logs);
    }
}
