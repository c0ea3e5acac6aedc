//! Whether the sidecar would reach a container's collector as the container's SDK does. If that is not sure, the SDK must
//! not be pointed at the sidecar, which would cut off all its telemetry.

use std::net::IpAddr;

use axum::http::Uri;
use serde_json::Value as Json;

use super::pod_spec::items;

/// Stands for a value from a ConfigMap or a Secret, which the webhook does not read.
const UNKNOWN: &str = "\0";
/// Stands for a field of the pod, such as its node's address.
const POD_FIELD: &str = "0.0.0.0";
/// Variables that refer to each other could otherwise double in length at each step.
const MAX_VALUE_BYTES: usize = 8192;
const PROXIES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "grpc_proxy"];
const AUTHORITIES: [&str; 5] =
    ["SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"];

/// A container's variables in their order, with references expanded as the kubelet would.
pub struct Environment(Vec<(String, String)>);

impl Environment {
    pub fn of(container: &Json) -> Environment {
        let mut environment = Environment(Vec::new());
        for variable in items(container, "env") {
            let value = match &variable["valueFrom"] {
                Json::Null => environment.expand(variable["value"].as_str().unwrap_or_default()),
                from if from["fieldRef"]["fieldPath"].as_str().is_some_and(|path| !path.contains('[')) => {
                    POD_FIELD.into()
                }
                _ => UNKNOWN.into(),
            };
            environment.0.push((variable["name"].as_str().unwrap_or_default().into(), value));
        }
        environment
    }

    /// To an SDK, an empty variable is one that is not set.
    pub fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.0.iter().rfind(|(own, _)| own == name)?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }

    pub fn expand(&self, text: &str) -> String {
        let mut parts = text.split("$(");
        let mut expanded = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (name, rest) = part.split_once(')').unwrap_or((part, ""));
            expanded.extend([self.get(name).unwrap_or(UNKNOWN), rest]);
            if expanded.len() > MAX_VALUE_BYTES {
                return UNKNOWN.into();
            }
        }
        expanded
    }

    fn get_in_either_case(&self, name: &str) -> Option<&str> {
        self.get(name).or(self.get(&name.to_uppercase()))
    }

    /// Checks an expanded endpoint. Gives the prefix that the sidecar's copy of it must lose.
    pub fn check_endpoint(&self, endpoint: &str, sidecar_port: u16) -> Result<&'static str, &'static str> {
        let has_certificate = self.get("OTEL_EXPORTER_OTLP_CERTIFICATE").is_some();
        let is_insecure = self.get("OTEL_EXPORTER_OTLP_INSECURE").is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let is_url = endpoint.starts_with("http://") || endpoint.starts_with("https://");
        if !is_url && endpoint.contains(UNKNOWN) {
            return Err("comes from a ConfigMap or a Secret, so its form is not known");
        }
        let prefix = ["grpc://", "dns:///"].into_iter().find(|prefix| endpoint.starts_with(prefix)).unwrap_or("");
        let address = endpoint[prefix.len()..].replace(UNKNOWN, "1");
        let uri = address.parse::<Uri>().ok().filter(|uri| is_url || uri.scheme().is_none() && uri.port().is_some());
        let authority = uri.as_ref().and_then(Uri::authority).filter(|authority| !authority.host().is_empty());
        let authority = authority.ok_or("is neither an http:// or https:// URL, nor a host and a port")?;
        let host = authority.host().trim_matches(['[', ']']);
        let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        let needs_authority = endpoint.starts_with("https://") && !has_certificate;
        let faults = [
            (authority.as_str().contains('@'), "has a user or a password, which the sidecar would not send"),
            (is_loopback && authority.port_u16() == Some(sidecar_port), "is the sidecar's own"),
            (!is_url && is_insecure == has_certificate, "does not say whether to use TLS, and SDKs differ on that"),
            (
                needs_authority && (is_private(host) || AUTHORITIES.iter().any(|name| self.get(name).is_some())),
                "may need a private authority, which the sidecar takes only from OTEL_EXPORTER_OTLP_CERTIFICATE",
            ),
            (!self.bypasses_proxy(host), "may be reached through a proxy, which the sidecar does not use"),
        ];
        faults.into_iter().find(|(applies, _)| *applies).map_or(Ok(prefix), |(_, fault)| Err(fault))
    }

    /// SDKs differ on `NO_PROXY`, so networks, ports and Go's exemption of loopback, which `telltale_connect` has for
    /// kubectl's sake, do not count here.
    pub fn bypasses_proxy(&self, host: &str) -> bool {
        let mut exempt = self.get_in_either_case("no_proxy").unwrap_or_default().split(',').map(str::trim);
        PROXIES.iter().all(|name| self.get_in_either_case(name).is_none())
            || exempt.any(|entry| {
                entry == "*" || entry == host || host.ends_with(&format!(".{}", entry.trim_start_matches('.')))
            })
    }
}

/// No public authority certifies such a name.
fn is_private(host: &str) -> bool {
    !host.contains('.')
        || host.parse::<IpAddr>().is_ok()
        || [".svc", ".local", ".internal"].iter().any(|suffix| host.trim_end_matches('.').ends_with(suffix))
}
