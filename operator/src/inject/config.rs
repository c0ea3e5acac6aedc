//! The flags that set up every injected sidecar.

use super::resources::{Resources, parse_cpu, parse_memory};

#[derive(Clone, Debug, clap::Args)]
pub struct SidecarConfig {
    #[arg(long = "sidecar-image")]
    pub image: String,
    #[arg(long = "sidecar-pull-policy", default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub pull_policy: String,
    /// A pull secret to add to each pod that gets a sidecar; it can be repeated
    #[arg(long = "sidecar-pull-secret", value_name = "NAME")]
    pub pull_secrets: Vec<String>,
    /// A pull secret of Telltale's own pods, which shows that the image may need one; it can be repeated
    #[arg(long = "operator-pull-secret", value_name = "NAME")]
    pub operator_pull_secrets: Vec<String>,
    /// An architecture that the image is built for, besides those on which it has run; it can be repeated
    #[arg(long = "sidecar-architecture", value_name = "NAME")]
    pub architectures: Vec<String>,
    /// Evict a pod whose sidecar cannot start, so that its controller creates one with no sidecar
    #[arg(long)]
    pub evict_stuck_pods: bool,
    /// Where sidecars send violations, as OTLP/HTTP
    #[arg(long = "sidecar-otlp-endpoint")]
    pub otlp_endpoint: Option<String>,
    #[arg(long = "sidecar-cpu-request", default_value = "50m", value_parser = parse_cpu)]
    cpu_request: u64,
    #[arg(long = "sidecar-cpu-limit", default_value = "200m", value_parser = parse_cpu)]
    cpu_limit: u64,
    #[arg(long = "sidecar-memory-request", default_value = "64Mi", value_parser = parse_memory)]
    memory_request: u64,
    #[arg(long = "sidecar-memory-limit", default_value = "128Mi", value_parser = parse_memory)]
    memory_limit: u64,
}

impl SidecarConfig {
    pub fn resources(&self) -> Resources {
        Resources::new([self.cpu_request, self.cpu_limit], [self.memory_request, self.memory_limit])
    }
}
