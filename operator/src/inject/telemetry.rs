//! What a pod's annotations ask for so that the sidecar gets its OTLP and its log files.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::collector::Environment;
use super::mesh::belongs_to_mesh;
use super::{PodSpec, endpoint, items, variable};

pub const OTLP: &str = "telltale.dev/otlp";
pub const LOG_VOLUMES: &str = "telltale.dev/log-volumes";
pub const LOG_ROOT: &str = "/var/log/telltale";
pub const COLLECTOR_ROOT: &str = "/var/run/collector";
const SDK: &str = "OTEL_EXPORTER_OTLP_";
const SIDECAR: &str = "TELLTALE_FORWARD_";
const SIGNALS: [&str; 3] = ["TRACES", "LOGS", "METRICS"];
const FILES: [&str; 3] = ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"];

#[derive(Debug, Default)]
pub struct Telemetry {
    pub sidecar_env: Vec<Json>,
    pub sidecar_mounts: Vec<Json>,
    /// By the index of the application's container. Coming last, each overrides the container's own.
    pub overrides: BTreeMap<usize, Vec<(String, String)>>,
}

impl Telemetry {
    /// What cannot be done is left undone, with a warning: the application's telemetry then goes where it did.
    pub fn of(pod: &PodSpec, port: u16, warnings: &mut Vec<String>) -> Telemetry {
        let mut telemetry = Telemetry::default();
        let mut warn = |annotation: &str, why: String| warnings.push(format!("annotation {annotation}: {why}"));
        let mut volumes: Vec<&str> =
            pod.annotations.get(LOG_VOLUMES).into_iter().flat_map(|names| names.split([',', ' '])).collect();
        volumes.sort_unstable();
        volumes.dedup();
        for name in volumes.into_iter().filter(|name| !name.is_empty()) {
            if items(pod.spec, "volumes").any(|volume| volume["name"] == name) {
                let mount = json!({"name": name, "mountPath": format!("{LOG_ROOT}/{name}"), "readOnly": true});
                telemetry.sidecar_mounts.push(mount);
            } else {
                warn(LOG_VOLUMES, format!("the pod has no volume {name:?}"));
            }
        }
        if let Some(Err(why)) = pod.annotations.get(OTLP).map(|choice| telemetry.redirect(pod, choice.trim(), port)) {
            warn(OTLP, format!("{why}; the sidecar gets no OTLP"));
        }
        telemetry
    }

    fn redirect(&mut self, pod: &PodSpec, choice: &str, port: u16) -> Result<(), String> {
        let is_url = choice.starts_with("http://") || choice.starts_with("https://");
        if !is_url && choice != "forward" && choice != "receive" {
            return Err("it must be `forward`, `receive`, or the URL of the collector".into());
        }
        let has_endpoint = |container: &Json| settings(container).any(|(name, _)| name.ends_with("ENDPOINT"));
        let application = || items(pod.spec, "containers").enumerate().filter(|(_, it)| !belongs_to_mesh(it));
        let first = application().find(|(_, container)| has_endpoint(container));
        if first.is_none() && choice == "forward" {
            return Err(format!(
                "no container has {SDK}ENDPOINT in its `env`; unless a later webhook adds it, give the collector's URL \
                 as the value"
            ));
        }
        // Where no container names a collector, all are taken to have the same.
        let model = first.or(application().next()).map_or(&Json::Null, |(_, container)| container);
        let redirected: Vec<_> = application().filter(|(_, it)| settings(it).eq(settings(model))).collect();
        if redirected.iter().any(|(_, container)| !Environment::of(container).bypasses_proxy("127.0.0.1")) {
            return Err("the SDK may send to the sidecar through a proxy; add 127.0.0.1 to NO_PROXY".into());
        }
        if choice == "forward" && redirected.iter().any(|(_, it)| items(it, "envFrom").next().is_some()) {
            return Err(
                "`envFrom` may set a proxy or a certificate, which the webhook cannot see; if it sets neither, \
                        give the collector's URL as the value"
                    .into(),
            );
        }
        if choice != "receive" {
            self.forward_as(model, is_url.then_some(choice), port)?;
        }
        for (index, container) in redirected {
            self.overrides.insert(index, overrides(container, &endpoint(port), choice != "forward"));
        }
        Ok(())
    }

    /// Gives the sidecar the container's endpoints and certificates. `url` stands in for its default endpoint.
    fn forward_as(&mut self, container: &Json, url: Option<&str>, port: u16) -> Result<(), String> {
        let mut env = Vec::new();
        let mut mounts = Vec::new();
        for (name, setting) in settings(container).filter(|(name, _)| url.is_none() || *name != "ENDPOINT") {
            if SIGNALS.iter().any(|signal| name.starts_with(signal)) && !name.ends_with("ENDPOINT") {
                return Err(format!("the sidecar has one set of TLS settings, and cannot take {SDK}{name}"));
            }
            if name.strip_suffix("_ENDPOINT").is_some_and(|signal| !SIGNALS.contains(&signal)) {
                return Err(format!("the sidecar cannot take {SDK}{name}"));
            }
            if FILES.contains(&name) {
                let path = std::path::Path::new(setting["value"].as_str().unwrap_or_default());
                let holds = |mount: &&Json| mount["mountPath"].as_str().is_some_and(|folder| path.starts_with(folder));
                let mount = items(container, "volumeMounts")
                    .filter(holds)
                    .max_by_key(|mount| mount["mountPath"].as_str().map(str::len));
                let mount = mount
                    .filter(|mount| mount["subPathExpr"].is_null())
                    .ok_or(format!("{SDK}{name} is not a path on a volume"))?;
                // Each file is mounted under a folder of its own, where it cannot hide anything of the sidecar's.
                let folder = format!("{COLLECTOR_ROOT}/{}", name.to_lowercase());
                mounts.push(json!({"name": mount["name"], "subPath": mount["subPath"], "mountPath": format!("{folder}{}", mount["mountPath"].as_str().unwrap_or_default()), "readOnly": true}));
                env.push(variable((&format!("{SIDECAR}{name}"), &format!("{folder}{}", path.display()))));
                continue;
            }
            let mut copy = setting.clone();
            copy["name"] = format!("{SIDECAR}{name}").into();
            env.push(copy);
        }
        env.extend(url.map(|url| variable((&format!("{SIDECAR}ENDPOINT"), url))));
        // Copies the variables that those refer to, such as the node's address in `http://$(NODE_IP):4317`.
        for earlier in items(container, "env").collect::<Vec<_>>().into_iter().rev() {
            let reference = format!("$({})", earlier["name"].as_str().unwrap_or_default());
            if env.iter().any(|later| later["value"].as_str().is_some_and(|value| value.contains(&reference))) {
                env.insert(0, earlier.clone());
            }
        }
        let is_defined = |name: &str| env.iter().any(|variable| variable["name"] == name);
        let references =
            env.iter().filter_map(|variable| variable["value"].as_str()).flat_map(|value| value.split("$(").skip(1));
        if let Some((unknown, _)) =
            references.filter_map(|rest| rest.split_once(')')).find(|(name, _)| !is_defined(name))
        {
            return Err(format!("the collector's address needs $({unknown}), which is not in the container's `env`"));
        }
        check_endpoints(&mut env, &Environment::of(container), port)?;
        self.sidecar_env.extend(env);
        self.sidecar_mounts.extend(mounts);
        Ok(())
    }
}

/// Checks the endpoints among the sidecar's variables, and writes them as it takes them.
fn check_endpoints(env: &mut [Json], application: &Environment, port: u16) -> Result<(), String> {
    for setting in env {
        let name = setting["name"].as_str().and_then(|name| name.strip_prefix(SIDECAR));
        let Some(name) = name.filter(|name| name.ends_with("ENDPOINT")).map(|name| format!("{SDK}{name}")) else {
            continue;
        };
        let refusal = |why| format!("the collector's address, for {name}, {why}");
        let written = setting["value"].as_str().map(str::trim);
        let expanded = written.map_or(application.get(&name).unwrap_or_default().into(), |it| application.expand(it));
        let prefix = application.check_endpoint(&expanded, port).map_err(refusal)?;
        if !prefix.is_empty() {
            let address = written.and_then(|written| written.strip_prefix(prefix));
            setting["value"] = address.ok_or(refusal("has its scheme in another variable"))?.into();
        }
    }
    Ok(())
}

/// The container's variables that say how to reach its collector, each by its name after the prefix.
fn settings(container: &Json) -> impl Iterator<Item = (&str, &Json)> {
    let named: BTreeMap<&str, &Json> = items(container, "env")
        .filter_map(|variable| Some((variable["name"].as_str()?.strip_prefix(SDK)?, variable)))
        .collect();
    // The last variable of a name wins, and to an SDK an empty variable is one that is not set.
    named.into_iter().filter(|(name, variable)| {
        let is_set =
            !variable["valueFrom"].is_null() || variable["value"].as_str().is_some_and(|value| !value.is_empty());
        is_set && ["ENDPOINT", "INSECURE"].iter().chain(&FILES).any(|suffix| name.ends_with(suffix))
    })
}

fn overrides(container: &Json, endpoint: &str, sets_default: bool) -> Vec<(String, String)> {
    let value_of = |name: &str| {
        items(container, "env").filter(|variable| variable["name"] == format!("{SDK}{name}")).last()?["value"].as_str()
    };
    let own = settings(container).filter(|(name, _)| !(sets_default && *name == "ENDPOINT")).map(|(name, _)| {
        let value = match name.strip_suffix("_ENDPOINT") {
            // A signal's own endpoint is a whole URL over HTTP, and has no path over gRPC.
            Some(signal) => {
                let looks_whole = || {
                    value_of(name).is_none_or(|url| {
                        url.rsplit("://").next().is_some_and(|rest| rest.trim_matches('/').contains('/'))
                    })
                };
                let protocol = value_of(&format!("{signal}_PROTOCOL")).or(value_of("PROTOCOL"));
                let is_http = protocol.map_or_else(looks_whole, |protocol| protocol.starts_with("http"));
                if is_http { format!("{endpoint}/v1/{}", signal.to_lowercase()) } else { endpoint.into() }
            }
            None if name == "ENDPOINT" => endpoint.into(),
            None if name.ends_with("INSECURE") => "true".into(),
            None => String::new(),
        };
        (format!("{SDK}{name}"), value)
    });
    own.chain(sets_default.then(|| (format!("{SDK}ENDPOINT"), endpoint.to_owned()))).collect()
}
