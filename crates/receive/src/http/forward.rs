//! Passes OTLP on to the application's own collector, as the application would have sent it.

use anyhow::{Context, Result};
use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Request, Uri, Version, header};
use axum::response::Response;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use telltale_sources::otlp::Signal;
use tokio::time::{Duration, Instant, timeout};

use super::replies::OtlpProtocol;

/// Certificates are read again this often, since they are renewed on disk.
const CLIENT_LIFETIME: Duration = Duration::from_secs(300);
/// Longer than any SDK's default, so that the application's own time-out comes first.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
/// Every gRPC call shares one connection, so one to a collector that has vanished must be given up. TCP finds that out:
/// gRPC servers hang up on a client that pings this often.
const DEAD_AFTER: Duration = Duration::from_secs(15);

/// Each option means what the OTEL_EXPORTER_OTLP_ variable of the same name does.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Forwarding OTLP to the application's collector")]
pub struct Collector {
    /// The collector's base URL
    #[arg(long = "forward-endpoint", value_name = "URL", env = "TELLTALE_FORWARD_ENDPOINT")]
    endpoint: Option<String>,
    #[arg(long = "forward-traces-endpoint", value_name = "URL", env = "TELLTALE_FORWARD_TRACES_ENDPOINT")]
    traces_endpoint: Option<String>,
    #[arg(long = "forward-logs-endpoint", value_name = "URL", env = "TELLTALE_FORWARD_LOGS_ENDPOINT")]
    logs_endpoint: Option<String>,
    #[arg(long = "forward-metrics-endpoint", value_name = "URL", env = "TELLTALE_FORWARD_METRICS_ENDPOINT")]
    metrics_endpoint: Option<String>,
    /// With `true`, an endpoint with no scheme has no TLS
    #[arg(long = "forward-insecure", value_name = "BOOL", env = "TELLTALE_FORWARD_INSECURE")]
    insecure: Option<String>,
    /// The authority to trust, in place of the public ones
    #[arg(long = "forward-certificate", value_name = "FILE", env = "TELLTALE_FORWARD_CERTIFICATE")]
    certificate: Option<String>,
    #[arg(long = "forward-client-certificate", value_name = "FILE", env = "TELLTALE_FORWARD_CLIENT_CERTIFICATE")]
    client_certificate: Option<String>,
    #[arg(long = "forward-client-key", value_name = "FILE", env = "TELLTALE_FORWARD_CLIENT_KEY")]
    client_key: Option<String>,
}

/// The OTLP service that a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Traces,
    Logs,
    Metrics,
    Other,
}

impl Service {
    pub fn of_path(path: &str) -> Service {
        match path.strip_prefix("/opentelemetry.proto.collector.").unwrap_or(path) {
            "/v1/traces" | "trace.v1.TraceService/Export" => Service::Traces,
            "/v1/logs" | "logs.v1.LogsService/Export" => Service::Logs,
            "/v1/metrics" | "metrics.v1.MetricsService/Export" => Service::Metrics,
            _ => Service::Other,
        }
    }

    pub fn signal(self) -> Option<Signal> {
        match self {
            Service::Traces => Some(Signal::Traces),
            Service::Logs => Some(Signal::Logs),
            Service::Metrics | Service::Other => None,
        }
    }
}

#[derive(Clone)]
struct Clients {
    http: Client<HttpsConnector<HttpConnector>, Body>,
    grpc: Client<HttpsConnector<HttpConnector>, Body>,
}

pub struct Forwarder {
    collector: Collector,
    /// With the time at which they were made.
    clients: Mutex<Option<(Clients, Instant)>>,
    on_failure: Box<dyn Fn() + Send + Sync>,
}

fn non_empty(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

impl Forwarder {
    /// Gives nothing if no endpoint is set. `on_failure` is called for each request that does not reach the collector.
    pub fn new(collector: Collector, on_failure: impl Fn() + Send + Sync + 'static) -> Option<Forwarder> {
        let endpoints =
            [&collector.endpoint, &collector.traces_endpoint, &collector.logs_endpoint, &collector.metrics_endpoint];
        endpoints.into_iter().any(|endpoint| non_empty(endpoint).is_some()).then(|| Forwarder {
            collector: collector.clone(),
            clients: Mutex::default(),
            on_failure: Box::new(on_failure),
        })
    }

    /// The URL that the application would have used.
    pub(super) fn url_for(&self, service: Service, head: &Parts) -> Option<String> {
        let signal_endpoint = match service {
            Service::Traces => non_empty(&self.collector.traces_endpoint),
            Service::Logs => non_empty(&self.collector.logs_endpoint),
            Service::Metrics => non_empty(&self.collector.metrics_endpoint),
            Service::Other => None,
        };
        let endpoint = signal_endpoint.or(non_empty(&self.collector.endpoint))?;
        let is_plain =
            non_empty(&self.collector.insecure).is_some_and(|insecure| insecure.eq_ignore_ascii_case("true"));
        let (scheme, rest) = endpoint.split_once("://").unwrap_or((if is_plain { "http" } else { "https" }, endpoint));
        let path = head.uri.path_and_query().map_or("", |path| path.as_str());
        Some(match OtlpProtocol::of(&head.headers) {
            Some(OtlpProtocol::Grpc) => format!("{scheme}://{}{path}", rest.split('/').next().unwrap_or_default()),
            _ if signal_endpoint.is_some() => format!("{scheme}://{rest}"),
            _ => format!("{scheme}://{}{path}", rest.trim_end_matches('/')),
        })
    }

    pub(super) async fn send(&self, url: String, head: Parts, body: Body) -> Result<Response> {
        self.request(url, head, body).await.inspect_err(|_| (self.on_failure)())
    }

    async fn request(&self, url: String, mut head: Parts, body: Body) -> Result<Response> {
        let is_grpc = OtlpProtocol::of(&head.headers) == Some(OtlpProtocol::Grpc);
        head.uri = url.parse::<Uri>().context("its endpoint is not a URL")?;
        head.version = if is_grpc { Version::HTTP_2 } else { Version::HTTP_11 };
        remove_hop_headers(&mut head.headers);
        for name in [header::HOST, header::EXPECT] {
            head.headers.remove(name);
        }
        let clients = self.clients()?;
        let client = if is_grpc { clients.grpc } else { clients.http };
        let reply = timeout(REPLY_TIMEOUT, client.request(Request::from_parts(head, body)));
        let mut response = reply.await.context("it does not answer")??.map(Body::new);
        remove_hop_headers(response.headers_mut());
        Ok(response)
    }

    fn clients(&self) -> Result<Clients> {
        let mut cached = self.clients.lock();
        if let Some((clients, _)) = cached.as_ref().filter(|(_, made)| made.elapsed() < CLIENT_LIFETIME) {
            return Ok(clients.clone());
        }
        let tls = self.tls()?;
        let connector = || HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
        let mut builder = Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new());
        let http = builder.build(connector().enable_http1().wrap_connector(tcp()));
        let grpc = builder.http2_only(true).build(connector().enable_http2().wrap_connector(tcp()));
        let clients = Clients { http, grpc };
        Ok(cached.insert((clients, Instant::now())).0.clone())
    }

    fn tls(&self) -> Result<rustls::ClientConfig> {
        let certificates = |path: &str| {
            let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            read.with_context(|| format!("cannot read {path}"))
        };
        let mut roots = rustls::RootCertStore::empty();
        match non_empty(&self.collector.certificate) {
            Some(path) => drop(roots.add_parsable_certificates(certificates(path)?)),
            None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
        }
        let tls = rustls::ClientConfig::builder_with_provider(telltale_protocol::tls_provider())
            .with_safe_default_protocol_versions()?;
        let tls = tls.with_root_certificates(roots);
        Ok(match non_empty(&self.collector.client_certificate).zip(non_empty(&self.collector.client_key)) {
            Some((certificate, key)) => tls.with_client_auth_cert(
                certificates(certificate)?,
                PrivateKeyDer::from_pem_file(key).with_context(|| format!("cannot read {key}"))?,
            )?,
            None => tls.with_no_client_auth(),
        })
    }
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(DEAD_AFTER));
    tcp.set_keepalive(Some(DEAD_AFTER));
    tcp.set_keepalive_interval(Some(DEAD_AFTER / 3));
    #[cfg(target_os = "linux")]
    tcp.set_tcp_user_timeout(Some(DEAD_AFTER));
    tcp
}

/// Removes the headers that describe one connection and not the message. `Connection` may name more.
fn remove_hop_headers(headers: &mut HeaderMap) {
    let lists = headers.get_all(header::CONNECTION).iter().filter_map(|names| names.to_str().ok());
    let named: Vec<String> = lists.flat_map(|names| names.split(',')).map(|name| name.trim().into()).collect();
    let always = ["connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"];
    for name in named.iter().map(String::as_str).chain(always) {
        headers.remove(name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_headers_about_the_connection_are_removed() {
        let sent = [
            ("connection", "Upgrade, HTTP2-Settings,"),
            ("upgrade", "h2c"),
            ("http2-settings", "AAMAAABk"),
            ("keep-alive", "timeout=5"),
            ("te", "trailers"),
            ("api-key", "secret"),
        ];
        let mut headers =
            HeaderMap::from_iter(sent.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())));
        remove_hop_headers(&mut headers);
        assert!(headers.len() == 2 && headers.contains_key("te") && headers.contains_key("api-key"), "{headers:?}");
    }
}
