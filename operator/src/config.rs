//! The command line, which the chart fills in.

use std::time::Duration;

use clap::Parser;
use telltale_core::time::parse_duration;

use crate::inject::SidecarConfig;

/// Injects Telltale's sidecars, and promotes checkers on their measured false-positive rate
#[derive(Clone, Debug, Parser)]
#[command(name = "telltale-operator", version)]
pub struct Config {
    /// The namespace that the operator runs in
    #[arg(long)]
    pub namespace: String,
    /// The name of its Service, its Secret, its Lease and its two webhook configurations
    #[arg(long)]
    pub name: String,
    /// The name of its pod
    #[arg(long, env = "HOSTNAME", default_value = "operator")]
    pub pod_name: String,
    /// For webhooks and sidecars, over TLS. The Service maps 443 to it
    #[arg(long, default_value_t = 9443)]
    pub port: u16,
    /// A TLS Secret, such as cert-manager's, to serve the webhooks with. Whoever fills it also sets their caBundle
    #[arg(long, value_name = "NAME")]
    pub webhook_secret: Option<String>,
    /// For webhooks alone, with the certificate of --webhook-secret
    #[arg(long, default_value_t = 9445)]
    pub webhook_port: u16,
    /// How often it issues itself a new key and certificate. Each is valid for 90 days
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = parse_renewal)]
    pub certificate_renewal: Duration,
    /// For /metrics, /healthz and /readyz
    #[arg(long, default_value_t = 8080)]
    pub metrics_port: u16,
    #[command(flatten)]
    pub sidecar: SidecarConfig,
}

fn parse_renewal(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(1)..=Duration::from_hours(720);
    Some(parse_duration(text)?).filter(|every| allowed.contains(every)).ok_or("it must be from 1s to 720h".into())
}

impl Config {
    /// The name on the operator's certificate.
    pub fn host(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }

    /// The name of the aggregator's StatefulSet and of its ServiceAccount.
    pub fn aggregator(&self) -> String {
        format!("{}-aggregator", self.name)
    }

    /// The name on the shards' certificate.
    pub fn aggregator_host(&self) -> String {
        format!("{}.{}.svc", self.aggregator(), self.namespace)
    }
}
