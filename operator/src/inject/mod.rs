//! The JSON Patch that gives a pod its sidecar. It only adds, and is empty for a pod that has one.

mod config;
mod pod_spec;
mod resources;
mod telemetry;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use config::SidecarConfig;
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation};
pub use pod_spec::{PodSpec, SkipReason, items};
use resources::{Resources, parse_cpu, parse_memory};
use serde_json::{Value as Json, json};
use telemetry::{LOG_ROOT, Telemetry};

pub const CONTAINER: &str = "telltale";
const PROGRAM: &str = "/bin/telltale-sidecar";
const SOCKET_VOLUME: &str = "telltale-socket";
const SOCKET_FOLDER: &str = "/var/run/telltale";
const SOCKET: &str = "/var/run/telltale/events.sock";
const TOKEN_VOLUME: &str = "telltale-token";
/// Kubernetes mounts the pod's API token here in every container, unless something else is here already.
const TOKEN_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const EVENTS_PORT: u16 = 24770;
const METRICS_PORT: u16 = 24771;
/// The user that the sidecar's image runs as.
const USER: u32 = 65532;

pub struct Injector {
    pub sidecar: SidecarConfig,
    /// The operator's HOST:PORT.
    pub operator: String,
    pub operator_ca: String,
}

#[derive(Debug, Default)]
pub struct Injection {
    pub patch: Patch,
    /// Shown to whoever creates the pod.
    pub warnings: Vec<String>,
}

/// What a pod's annotations may change.
struct Options {
    events_port: u16,
    metrics_port: u16,
    resources: Resources,
}

impl Injector {
    pub fn inject(&self, pod: &PodSpec) -> Injection {
        let mut injection = Injection::default();
        if pod.has_sidecar() {
            return injection;
        }
        if let Some(skip_reason) = pod.skip_reason() {
            injection.warnings.push(format!("Telltale does not check this pod: {skip_reason}"));
            return injection;
        }
        let options = self.options(pod, &mut injection.warnings);
        let endpoint = format!("http://127.0.0.1:{}", options.events_port);
        let telemetry = Telemetry::of(pod, &endpoint, &mut injection.warnings);
        for list in ["initContainers", "containers"] {
            for (index, container) in items(pod.spec, list).enumerate() {
                let path = ["spec", list, &index.to_string()];
                let unset =
                    |(name, _): &(&str, &str)| items(container, "env").all(|variable| variable["name"] != *name);
                let variables =
                    [("TELLTALE_ENDPOINT", &*endpoint), ("TELLTALE_SOCKET", SOCKET)].into_iter().filter(unset);
                let overrides = telemetry
                    .overrides
                    .iter()
                    .filter(|(of, _)| list == "containers" && *of == index)
                    .flat_map(|(_, env)| env.clone());
                injection.add(&path, container, "env", "-", variables.map(variable).chain(overrides).collect());
                injection.add(
                    &path,
                    container,
                    "volumeMounts",
                    "-",
                    vec![json!({"name": SOCKET_VOLUME, "mountPath": SOCKET_FOLDER})],
                );
            }
        }
        injection.add(&["spec"], pod.spec, "volumes", "-", volumes());
        let secrets = self.sidecar.pull_secrets.iter().map(|name| json!({"name": name}));
        let lacking = secrets.filter(|secret| items(pod.spec, "imagePullSecrets").all(|own| own != secret));
        injection.add(&["spec"], pod.spec, "imagePullSecrets", "-", lacking.collect());
        // The sidecar is the first container, so that it starts before the others and stops after them. It is the last
        // operation of the patch, since it moves their indexes.
        injection.add(&["spec"], pod.spec, "initContainers", "0", vec![self.container(pod, &options, telemetry)]);
        injection
    }

    /// A bad annotation must not cost the pod its start, so it gets a warning and the default.
    fn options(&self, pod: &PodSpec, warnings: &mut Vec<String>) -> Options {
        let mut unread: BTreeSet<&str> =
            pod.annotations.keys().filter_map(|key| key.strip_prefix("telltale.dev/")).collect();
        unread.retain(|name| !["inject", "otlp", "log-volumes"].contains(name));
        let mut annotated = |name: &str, parse: fn(&str) -> Result<u64, String>| {
            unread.remove(name);
            let parsed = parse(pod.annotations.get(&format!("telltale.dev/{name}"))?);
            parsed
                .map_err(|cause| warnings.push(format!("annotation telltale.dev/{name}: {cause}; using the default")))
                .ok()
        };
        let cpu = ["sidecar-cpu-request", "sidecar-cpu-limit"].map(|name| annotated(name, parse_cpu));
        let memory = ["sidecar-memory-request", "sidecar-memory-limit"].map(|name| annotated(name, parse_memory));
        let [events, metrics] =
            ["events-port", "metrics-port"].map(|name| annotated(name, parse_port).map(|port| port as u16));
        warnings.extend(
            unread
                .iter()
                .map(|name| format!("annotation telltale.dev/{name} is not known to this version, and has no effect")),
        );
        let free_from = |first: u16, taken: u16| {
            let is_free = |port: &u16| *port != taken && pod.ports().all(|declared| declared["containerPort"] != *port);
            (first..u16::MAX).find(is_free).unwrap_or(first)
        };
        let events_port = free_from(events.unwrap_or(EVENTS_PORT), 0);
        let metrics_port = free_from(metrics.unwrap_or(METRICS_PORT), events_port);
        Options { events_port, metrics_port, resources: self.sidecar.resources().overridden(cpu, memory) }
    }

    fn container(&self, pod: &PodSpec, options: &Options, telemetry: Telemetry) -> Json {
        let own_mounts = [
            json!({"name": SOCKET_VOLUME, "mountPath": SOCKET_FOLDER}),
            json!({"name": TOKEN_VOLUME, "mountPath": TOKEN_FOLDER, "readOnly": true}),
        ];
        let env = [self.environment(options), telemetry.sidecar_env].concat();
        let mounts = [&own_mounts[..], &telemetry.sidecar_mounts].concat();
        let mut container = json!({
            "name": CONTAINER,
            "image": self.sidecar.image,
            "imagePullPolicy": self.sidecar.pull_policy,
            "command": [PROGRAM],
            "restartPolicy": "Always",
            "env": env,
            "ports": [{"name": "telltale", "containerPort": options.metrics_port}],
            "resources": options.resources.to_json(pod.qos_class()),
            "volumeMounts": mounts,
            // The probe does not use the network, which a mesh may not have opened yet. There is no readiness probe: an
            // unready sidecar would take the pod out of its Service.
            "startupProbe": {"exec": {"command": [PROGRAM, "--wait"]}, "periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 30},
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": true,
                "runAsNonRoot": true,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        });
        // The sidecar would inherit root, and the kubelet would then refuse to start it.
        if pod.spec["securityContext"]["runAsUser"] == 0 {
            container["securityContext"]["runAsUser"] = USER.into();
        }
        // Files that are not for everyone to read need the user that wrote them, unless that is root.
        let is_shared = |mount: &Json| telemetry.sidecar_mounts.iter().any(|own| own["name"] == mount["name"]);
        let writer = items(pod.spec, "containers").find(|own| items(own, "volumeMounts").any(is_shared));
        if let Some(user) = writer.and_then(|own| own["securityContext"]["runAsUser"].as_u64()).filter(|user| *user > 0)
        {
            container["securityContext"]["runAsUser"] = user.into();
        }
        container
    }

    fn environment(&self, options: &Options) -> Vec<Json> {
        // A pod may have no name yet at admission.
        let of_pod = [("TELLTALE_POD_NAME", "metadata.name"), ("TELLTALE_POD_NAMESPACE", "metadata.namespace")]
            .map(|(name, field)| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}}));
        let settings = [
            ("TELLTALE_LISTEN", &*format!("127.0.0.1:{}", options.events_port)),
            ("TELLTALE_SOCKET", SOCKET),
            ("TELLTALE_LOG_ROOT", LOG_ROOT),
            ("TELLTALE_METRICS_PORT", &options.metrics_port.to_string()),
            ("TELLTALE_MEMORY_BUDGET", &options.resources.memory_budget().to_string()),
            ("TELLTALE_OPERATOR", &self.operator),
            ("TELLTALE_OPERATOR_CA", &self.operator_ca),
            ("TELLTALE_TOKEN_FILE", &format!("{TOKEN_FOLDER}/telltale-token")),
            (
                "OTEL_RESOURCE_ATTRIBUTES",
                "k8s.namespace.name=$(TELLTALE_POD_NAMESPACE),k8s.pod.name=$(TELLTALE_POD_NAME)",
            ),
        ]
        .map(variable);
        let otlp = self.sidecar.otlp_endpoint.as_deref().map(|url| variable(("OTEL_EXPORTER_OTLP_ENDPOINT", url)));
        of_pod.into_iter().chain(settings).chain(otlp).collect()
    }
}

impl Injection {
    /// Adds to the list `field` of `parent`, which is at `path`, or makes the list.
    fn add(&mut self, path: &[&str], parent: &Json, field: &str, place: &str, values: Vec<Json>) {
        let mut add = |tail: &[&str], value| {
            let path = PointerBuf::from_tokens(path.iter().chain(tail).copied());
            self.patch.0.push(PatchOperation::Add(AddOperation { path, value }));
        };
        if parent[field].is_array() {
            for value in values {
                add(&[field, place], value);
            }
        } else if !values.is_empty() {
            add(&[field], values.into());
        }
    }
}

fn variable((name, value): (&str, &str)) -> Json {
    json!({"name": name, "value": value})
}

fn volumes() -> Vec<Json> {
    let token = json!({"serviceAccountToken": {"audience": telltale_protocol::AUDIENCE, "expirationSeconds": 3600, "path": "telltale-token"}});
    vec![
        // On disk, it would keep the cluster autoscaler from removing the node.
        json!({"name": SOCKET_VOLUME, "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}),
        json!({"name": TOKEN_VOLUME, "projected": {"sources": [token]}}),
    ]
}

/// The port must be below the ephemeral range, where the application's own connections could take it first.
fn parse_port(text: &str) -> Result<u64, String> {
    text.parse()
        .ok()
        .filter(|port| (1024..32768).contains(port))
        .ok_or_else(|| format!("{text:?} is not a port from 1024 to 32767"))
}
