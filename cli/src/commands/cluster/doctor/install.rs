//! Whether Telltale itself is there, and alive.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::Value as Json;
use telltale_crds::{Monitoring, MonitoringReason};
use telltale_rollout::words::elapsed;
use telltale_view::bundle::BundleView;

use super::Doctor;
use super::facts::{RESOURCES, TELLTALE_LABEL, operator_namespace};
use crate::cluster::api::{ApiError, ApiResult};
use crate::cluster::json::{items, key};
use crate::output::words::since;

const INSTALL: &str = "helm upgrade --install telltale charts/telltale --namespace telltale-system --create-namespace";
const SET_UP_MONITORING: &str = "follow \"Prometheus and Grafana\" in docs/install.md";
/// The leader renews its Lease every few seconds. The margin is for clock skew.
const STALE_SECONDS: u64 = 30;

impl Doctor<'_> {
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
            Err(error) => self.report.unknown("operator", "list Leases", error),
            Ok(leases) if leases.is_empty() => {
                self.report.problem("operator", format!("there is no Lease labelled {TELLTALE_LABEL}"), INSTALL);
            }
            Ok(leases) => {
                for lease in leases {
                    self.lease(lease);
                }
            }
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
            // Most users of `doctor` may not create a bundle.
            Err(ApiError::Forbidden(_) | ApiError::NoCrds) => {}
            Err(error) => self.report.unknown("API server", "try the webhooks", error),
        }
    }

    fn lease(&mut self, lease: &Json) {
        let holder = lease["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty());
        let renewed = lease["spec"]["renewTime"].as_str().and_then(|time| time.parse().ok()).map(Time);
        let state = match (holder, renewed) {
            (Some(holder), Some(renewed)) if elapsed(&renewed, self.now).as_secs() <= STALE_SECONDS => {
                self.report.ok("operator", format!("{holder} leads"));
                return self.monitoring(lease);
            }
            (Some(_), Some(renewed)) => format!("its Lease was last renewed {} ago", since(&renewed, self.now)),
            _ => "no replica holds its Lease".into(),
        };
        let (namespace, name) = key(lease);
        let message = format!("{state}, so no status changes, and no quarantine or approval takes effect");
        self.report.problem(
            "operator",
            message,
            self.hints.kubectl(&format!("describe -n {namespace} deployment/{name}")),
        );
    }

    /// It is a problem only for a bundle that has an Alerting stage, so a new installation passes `helm test`.
    fn monitoring(&mut self, lease: &Json) {
        let annotation = lease["metadata"]["annotations"][Monitoring::ANNOTATION].as_str();
        match annotation.and_then(|text| serde_json::from_str(text).ok()) {
            Some(Monitoring { reason: MonitoringReason::Selected, message }) => self.report.ok("alerts", message),
            Some(Monitoring { message, .. }) => self.report.note("alerts", message),
            None => {}
        }
    }

    /// The bundle's own condition, which also those who may not list Leases can read.
    pub fn bundle_monitoring(&mut self, bundle: &BundleView) {
        let Some(Monitoring { reason, message }) = Monitoring::from_conditions(&bundle.object.status.conditions) else {
            return;
        };
        match reason {
            MonitoringReason::NotScraped => self.report.problem("alerts", message, SET_UP_MONITORING),
            MonitoringReason::NotScrapedYet | MonitoringReason::Misconfigured => self.report.note("alerts", message),
            MonitoringReason::Selected | MonitoringReason::Unverified => {}
        }
    }

    fn webhook(&mut self, subject: &str, configurations: &ApiResult<Vec<Json>>, consequence: &str) {
        let configuration = match configurations.as_ref().map(|found| found.first()) {
            Err(error) => return self.report.unknown(subject, "list webhook configurations", error),
            Ok(None) => {
                return self.report.problem(subject, format!("it is not configured, so {consequence}"), INSTALL);
            }
            Ok(Some(configuration)) => configuration,
        };
        let has_ca = |webhook: &Json| webhook["clientConfig"]["caBundle"].as_str().is_some_and(|ca| !ca.is_empty());
        if items(&configuration["webhooks"]).all(has_ca) {
            return self.report.ok(subject, "configured");
        }
        let namespace = operator_namespace(configuration).unwrap_or_default();
        let name = key(configuration).1;
        let logs = self.hints.kubectl(&format!("logs -n {namespace} deployment/{name}"));
        self.report.problem(subject, format!("the operator has not given it a CA, so {consequence}"), logs);
    }
}
