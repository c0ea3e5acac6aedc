//! A Kubernetes client that picks its proxy as kubectl does.
//!
//! kube's own proxy features are left off. With them, it refuses a `NO_PROXY` that has an empty entry, does not take a
//! domain there for its subdomains, and sends loopback through the proxy.

mod proxy;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::Uri;
use hyper::header::HeaderValue;
use hyper::rt::{Read, Write};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::retry::RetryPolicy;
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use proxy::{Protocol, Proxy};
use tower::retry::RetryLayer;
use tower::{BoxError, Service, ServiceBuilder};

/// No message has the proxy's URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("{0} must be the URL of an http, https or socks5 proxy")]
    InvalidProxy(&'static str),
    #[error(transparent)]
    Client(#[from] kube::Error),
}

/// A context's configuration, whose `proxy_url` is the kubeconfig's own and never the environment's.
pub async fn config(mut kubeconfig: Kubeconfig, context: Option<&str>) -> Result<Config, KubeconfigError> {
    // kube parses HTTPS_PROXY for a cluster that has no proxy-url, and fails on a bad one that would not be used.
    const NONE: &str = "none://none/";
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        cluster.proxy_url.take_if(|url| url.is_empty());
        cluster.proxy_url.get_or_insert_with(|| NONE.into());
    }
    let options = KubeConfigOptions { context: context.map(Into::into), ..KubeConfigOptions::default() };
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    config.proxy_url.take_if(|url| *url == NONE);
    // A credential plugin may be told of the cluster.
    if let Some(cluster) = config.auth_info.exec.as_mut().and_then(|exec| exec.cluster.as_mut()) {
        cluster.proxy_url.take_if(|url| url == NONE);
    }
    Ok(config)
}

/// Goes through the `proxy_url` of `config`, or else through the proxy that the environment has for its server.
pub fn client(mut config: Config) -> Result<Client, ConnectError> {
    let proxy = match config.proxy_url.take() {
        Some(url) => Some(Proxy::parse(&url.to_string()).ok_or(ConnectError::InvalidProxy("proxy-url"))?),
        None => Proxy::from_environment(&config.cluster_url, |name| std::env::var(name).ok())
            .map_err(ConnectError::InvalidProxy)?,
    };
    let Some(Proxy { protocol, address, credentials }) = proxy else { return Ok(Client::try_from(config)?) };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let client = match (protocol, credentials) {
        (Protocol::Socks5, None) => through(SocksV5::new(address, tcp), config),
        (Protocol::Socks5, Some((user, password))) => {
            through(SocksV5::new(address, tcp).with_auth(user, password), config)
        }
        (Protocol::Connect, credentials) => {
            // As in kubectl, an https proxy is verified with the cluster's authority.
            let tunnel = Tunnel::new(address, config.rustls_https_connector_with_connector(tcp)?);
            match credentials.and_then(basic_authorization) {
                Some(authorization) => through(tunnel.with_auth(authorization), config),
                None => through(tunnel, config),
            }
        }
    };
    Ok(client?)
}

fn basic_authorization((user, password): (String, String)) -> Option<HeaderValue> {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))).parse().ok()
}

/// A client with kube's usual layers, over `connector`.
fn through<C>(connector: C, config: Config) -> kube::Result<Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(connector)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, Body>(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.default_retry.then(|| RetryLayer::new(RetryPolicy::server_retry())))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}
