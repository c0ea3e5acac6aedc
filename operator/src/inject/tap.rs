//! The tap's container, and the form in which a pod may be given its capability.

use serde_json::{Value as Json, json};
use telltale_crds::injection::{SkipCause, Skipped};
pub use telltale_crds::tap::CONTAINER as TAP;
use telltale_crds::tap::TapPorts;

use super::mesh::belongs_to_mesh;
use super::pod_spec::{PodSpec, items};
use super::sidecar::TOKEN_FOLDER;
use super::{SOCKET, SOCKET_FOLDER, SOCKET_VOLUME, variable};

const PROGRAM: &str = "/bin/telltale-tap";
const INTERFACE: &str = "telltale.dev/tap-interface";
/// The tap refuses more.
pub const MAX_PORTS: usize = 64;
/// What containerd and Docker give a container, besides NET_RAW.
const OTHER_DEFAULTS: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

#[derive(Clone, Default)]
pub struct TapRequest {
    /// Those that a bundle reads and the namespace allows.
    pub ports: TapPorts,
    /// The level in the namespace's label.
    pub pod_security: Option<String>,
}

/// `sidecar` is the sidecar's container, whose image, resources and user the tap takes.
pub fn container(pod: &PodSpec, request: &TapRequest, sidecar: &Json) -> Result<Json, Skipped> {
    if pod.containers().any(|container| container["name"] == TAP) {
        return Err(Skipped::new(SkipCause::PodSpec, format!("it has a container named {TAP}")));
    }
    let mut security = sidecar["securityContext"].clone();
    security["capabilities"] = capabilities(pod, request.pod_security.as_deref())
        .map_err(|why| Skipped::new(SkipCause::PodSecurity, why.into()))?;
    let ports: Vec<_> = request.ports.iter().map(|(port, protocol)| format!("{port}={}", protocol.name())).collect();
    let mut env = vec![
        json!({"name": "TELLTALE_POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
        variable(("TELLTALE_SOCKET", SOCKET)),
        variable(("TELLTALE_TAP_PORTS", &ports.join(","))),
    ];
    env.extend(pod.annotations.get(INTERFACE).map(|name| variable(("TELLTALE_TAP_INTERFACE", name))));
    Ok(json!({
        "name": TAP,
        "image": sidecar["image"],
        "imagePullPolicy": sidecar["imagePullPolicy"],
        "command": [PROGRAM],
        "restartPolicy": "Always",
        "env": env,
        "resources": sidecar["resources"],
        "volumeMounts": [
            {"name": SOCKET_VOLUME, "mountPath": SOCKET_FOLDER},
            // Kubernetes would otherwise mount the pod's API token here.
            {"name": SOCKET_VOLUME, "mountPath": TOKEN_FOLDER, "readOnly": true},
        ],
        // Like the sidecar, it has no probe. The hook lets it see the application's first connection.
        "lifecycle": {"postStart": {"exec": {"command": [PROGRAM, "--wait"]}}},
        "securityContext": security,
    }))
}

/// Either form leaves NET_RAW alone. A namespace with no label may be under a default or a policy that cannot be read
/// from here, so the tap then asks for nothing that the application does not.
fn capabilities(pod: &PodSpec, level: Option<&str>) -> Result<Json, &'static str> {
    let contexts = || pod.containers().filter(|it| !belongs_to_mesh(it)).map(|it| &it["securityContext"]);
    let lists = |context: &Json, list: &str| {
        let mut names = items(&context["capabilities"], list).filter_map(Json::as_str);
        names.any(|name| ["ALL", "NET_RAW", "CAP_NET_RAW"].iter().any(|wanted| name.eq_ignore_ascii_case(wanted)))
    };
    let added = json!({"add": ["NET_RAW"], "drop": ["ALL"]});
    // `baseline` refuses a container that adds NET_RAW, and allows one that keeps it.
    let kept = json!({"drop": OTHER_DEFAULTS});
    match level {
        Some("privileged") => Ok(added),
        Some("baseline") => Ok(kept),
        Some(_) => Err(
            "it was created under Pod Security `restricted`, which refuses the tap's NET_RAW; allow `baseline` and re-create it, or use a client library",
        ),
        None if contexts().any(|context| lists(context, "add")) => Ok(added),
        None if contexts().any(|context| !lists(context, "drop")) => Ok(kept),
        None => {
            Err("all its containers drop NET_RAW, as a policy of the cluster may demand, and its namespace has no \
                     Pod Security label to say otherwise; add one, and re-create it")
        }
    }
}

/// The tap of an earlier call, with what the pod now calls for. What others have changed in it stays.
pub fn amended(mut earlier: Json, fresh: &Json, keeps_resources: bool) -> Json {
    let is_foreign = |variable: &&Json| !variable["name"].as_str().is_some_and(|name| name.starts_with("TELLTALE_"));
    earlier["env"] = items(fresh, "env").chain(items(&earlier, "env").filter(is_foreign)).cloned().collect();
    earlier["securityContext"]["capabilities"] = fresh["securityContext"]["capabilities"].clone();
    let profile = &fresh["securityContext"]["seccompProfile"];
    if earlier["securityContext"]["seccompProfile"].is_null() && !profile.is_null() {
        earlier["securityContext"]["seccompProfile"] = profile.clone();
    }
    if !keeps_resources {
        earlier["resources"] = fresh["resources"].clone();
    }
    earlier
}
