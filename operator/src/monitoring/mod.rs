//! Whether anything scrapes the operator, and whether the Prometheus Operator's objects would deliver its alerts.

mod assess;

use std::sync::Arc;
use std::time::{Duration, Instant};

use assess::{Objects, Scraping, assess};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use telltale_crds::Monitoring;
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::config::Config;
use crate::metrics::Metrics;

const GROUP: &str = "monitoring.coreos.com";
/// The objects are polled, since their kinds may be installed at any time.
const READ_INTERVAL: Duration = Duration::from_secs(15);
const MAX_PROMETHEUSES: u32 = 200;
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const ASSESS_INTERVAL: Duration = Duration::from_secs(1);

pub struct MonitoringObserver {
    client: Client,
    namespace: String,
    name: String,
    metrics: Arc<Metrics>,
    /// As last read. A read that fails leaves them, so that it does not change every bundle's status.
    objects: Mutex<Option<Objects>>,
}

impl MonitoringObserver {
    pub fn new(client: Client, config: &Config, metrics: Arc<Metrics>) -> MonitoringObserver {
        let namespace = config.namespace.clone();
        MonitoringObserver { client, namespace, name: config.name.clone(), metrics, objects: Mutex::default() }
    }

    /// Never ends.
    pub async fn run(self, publish: impl Fn(Monitoring)) {
        let started_at = Instant::now();
        self.refresh().await;
        let reading = async {
            loop {
                sleep(READ_INTERVAL).await;
                self.refresh().await;
            }
        };
        let assessing = async {
            loop {
                let scraping = Scraping::new(started_at.elapsed(), self.metrics.last_scrape().map(|at| at.elapsed()));
                publish(assess(scraping, self.objects.lock().as_ref()));
                sleep(ASSESS_INTERVAL).await;
            }
        };
        tokio::select! {
            () = reading => {}
            () = assessing => {}
        }
    }

    async fn refresh(&self) {
        match timeout(READ_TIMEOUT, self.read()).await.map_err(anyhow::Error::from).flatten() {
            Ok(objects) => *self.objects.lock() = Some(objects),
            Err(cause) => warn!("cannot read the Prometheus Operator's objects: {cause}"),
        }
    }

    async fn read(&self) -> anyhow::Result<Objects> {
        let mut objects = Objects { namespace: self.namespace.clone(), ..Objects::default() };
        if !self.client.list_api_groups().await?.groups.iter().any(|group| group.name == GROUP) {
            return Ok(objects);
        }
        let served = self.client.list_api_group_resources(&format!("{GROUP}/v1")).await?.resources;
        let resource = |kind: &str, plural: &str| {
            let is_served = served.iter().any(|resource| resource.name == plural);
            is_served.then(|| ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(GROUP, "v1", kind), plural))
        };
        let here = |resource| Api::<DynamicObject>::namespaced_with(self.client.clone(), &self.namespace, &resource);
        if let Some(api) = resource("PodMonitor", "podmonitors").map(here) {
            objects.serves_pod_monitors = true;
            objects.pod_monitor = api.get_opt(&self.name).await?.map(|found| found.labels().clone());
        }
        if let Some(api) = resource("PrometheusRule", "prometheusrules").map(here) {
            objects.rule = api.get_opt(&format!("{}-alerts", self.name)).await?.map(|found| found.labels().clone());
        }
        if let Some(resource) = resource("Prometheus", "prometheuses") {
            let api = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
            objects.prometheuses = api.list(&ListParams::default().limit(MAX_PROMETHEUSES)).await?.items;
            // The operator may list namespaces, and may not get one.
            let own = ListParams::default().fields(&format!("metadata.name={}", self.namespace));
            let found = Api::<Namespace>::all(self.client.clone()).list(&own).await?.items;
            objects.namespace_labels = found.first().map(|namespace| namespace.labels().clone()).unwrap_or_default();
        }
        Ok(objects)
    }
}
