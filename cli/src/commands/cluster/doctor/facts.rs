//! All that the doctor reads. What it is refused is a fact too.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use serde_json::{Value as Json, json};
use telltale_crds::Selector;
use telltale_rollout::Consent;
use telltale_view::bundle::{Bundle, Object};

use super::pod::{is_live, matches, metrics_port};
use crate::cluster::api::{Answer, Api, Failure, parse, parse_all};
use crate::cluster::json::items;
use crate::cluster::lookup;
use crate::cluster::lookup::Stored;

pub const OURS: &str = "app.kubernetes.io/name=telltale";
pub const RESOURCES: [&str; 4] = ["checkerbundles", "checkerrollouts", "findings", "approvals"];
/// For each bundle and namespace.
const SIDECARS_ASKED: usize = 3;

pub struct Facts {
    pub resources: Vec<String>,
    pub injectors: Answer<Vec<Json>>,
    pub validators: Answer<Vec<Json>>,
    pub reaches_webhooks: Answer<bool>,
    pub leases: Answer<Vec<Json>>,
    /// Where it looked for bundles, in words.
    pub place: String,
    pub bundles: Answer<Vec<Bundle>>,
    /// For a pod: why other namespaces' bundles are not among them.
    pub other_bundles: Option<Failure>,
    /// For a namespace with no bundle: those that have a stage there.
    pub visitors: Vec<Bundle>,
    /// The one that was asked about.
    pub pod: Option<Object>,
    /// By namespace. `None` if there is no such namespace.
    pub consents: BTreeMap<String, Answer<Option<Consent>>>,
    /// By namespace and selector.
    pub pods: BTreeMap<(String, String), Answer<Vec<Object>>>,
    /// By namespace and pod.
    pub metrics: BTreeMap<(String, String), Answer<String>>,
}

impl Facts {
    pub fn gather(api: &Api, scope: Option<&str>, subject: Option<&str>) -> Result<Facts> {
        let resources = match api.resources() {
            Err(Failure::NoCrds) => Vec::new(),
            answer => answer?,
        };
        let injectors = api.list::<MutatingWebhookConfiguration>(None, OURS);
        let home = injectors.iter().flatten().find_map(operator_namespace);
        let mut facts = Facts {
            resources,
            leases: api.list::<Lease>(home, OURS),
            validators: api.list::<ValidatingWebhookConfiguration>(None, OURS),
            injectors,
            reaches_webhooks: api.reaches_webhooks(),
            place: lookup::place(scope),
            bundles: Ok(Vec::new()),
            other_bundles: None,
            visitors: Vec::new(),
            pod: None,
            consents: BTreeMap::new(),
            pods: BTreeMap::new(),
            metrics: BTreeMap::new(),
        };
        let pod = subject.and_then(|name| ["pod/", "pods/", "po/"].iter().find_map(|kind| name.strip_prefix(kind)));
        match pod {
            Some(name) => facts.about_pod(api, parse(&lookup::find::<Pod>(api, scope, name)?)?),
            None => facts.about_bundles(api, scope, subject)?,
        }
        Ok(facts)
    }

    fn about_pod(&mut self, api: &Api, pod: Object) {
        // Any namespace's bundle may have a stage here.
        let stored = Stored::all(api, None).or_else(|failure| {
            self.other_bundles = Some(failure);
            Stored::all(api, Some(pod.namespace()))
        });
        self.bundles = stored.and_then(|stored| stored.iter().map(Stored::parse).collect());
        self.read_consent(api, pod.namespace());
        self.read_metrics(api, &pod);
        self.pod = Some(pod);
    }

    fn about_bundles(&mut self, api: &Api, scope: Option<&str>, name: Option<&str>) -> Result<()> {
        let stored = match name.map(|name| Stored::named(api, scope, name)) {
            None => Stored::all(api, scope),
            Some(Ok(stored)) => Ok(vec![stored]),
            // A wrong name is the user's to mend, and no finding.
            Some(Err(error)) => Err(error.downcast::<Failure>()?),
        };
        let bundles: Answer<Vec<_>> = stored.and_then(|stored| stored.iter().map(Stored::parse).collect());
        for bundle in bundles.iter().flatten() {
            let Some(selector) = &bundle.selector else { continue };
            for namespace in bundle.namespaces() {
                self.read_consent(api, namespace);
                let labels = spelt(selector);
                let pods = api.list::<Pod>(Some(namespace), &labels).and_then(|pods| parse_all::<Object>(&pods));
                let askable = pods
                    .iter()
                    .flatten()
                    .filter(|pod| is_live(pod) && matches(selector, pod) && metrics_port(pod).is_some());
                askable.take(SIDECARS_ASKED).for_each(|pod| self.read_metrics(api, pod));
                self.pods.insert((namespace.into(), labels), pods);
            }
        }
        if bundles.as_ref().is_ok_and(Vec::is_empty) {
            self.visitors = lookup::visitors(api, scope);
        }
        self.bundles = bundles;
        Ok(())
    }

    fn read_consent(&mut self, api: &Api, namespace: &str) {
        self.consents.entry(namespace.into()).or_insert_with(|| {
            let Some(found) = api.get::<Namespace>(None, namespace)? else { return Ok(None) };
            let metadata = parse::<Object>(&found)?.metadata;
            let (labels, annotations) = (metadata.labels.unwrap_or_default(), metadata.annotations.unwrap_or_default());
            Ok(Some(Consent::new(namespace, &labels, &annotations)))
        });
    }

    fn read_metrics(&mut self, api: &Api, pod: &Object) {
        if let Some(port) = metrics_port(pod) {
            let entry = self.metrics.entry((pod.namespace().into(), pod.name().into()));
            entry.or_insert_with(|| api.metrics(pod.namespace(), pod.name(), port));
        }
    }
}

pub fn operator_namespace(configuration: &Json) -> Option<&str> {
    configuration["webhooks"][0]["clientConfig"]["service"]["namespace"].as_str()
}

/// As `kubectl --selector` takes it.
pub fn spelt(selector: &Selector) -> String {
    let labels = selector.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
    let expressions = selector.match_expressions.iter().map(|requirement| {
        let requirement = json!(requirement);
        let key = requirement["key"].as_str().unwrap_or_default();
        let values = items(&requirement["values"]).filter_map(Json::as_str).collect::<Vec<_>>().join(",");
        match requirement["operator"].as_str() {
            Some("In") => format!("{key} in ({values})"),
            Some("NotIn") => format!("{key} notin ({values})"),
            Some("DoesNotExist") => format!("!{key}"),
            _ => key.into(),
        }
    });
    labels.chain(expressions).collect::<Vec<_>>().join(",")
}
