//! Opens a WebSocket over TLS, to the operator or to a shard.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::SinkExt;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use telltale_protocol::{SILENCE, tls_provider};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::http::{HeaderMap, StatusCode};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message as Frame};

/// For all of dialling, with the name's lookup and the review of a token.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub type Connection = tokio_tungstenite::WebSocketStream<tokio_rustls::client::TlsStream<TcpStream>>;

#[derive(Clone)]
pub struct Dialer(TlsConnector);

pub struct DialRequest<'a> {
    /// HOST:PORT.
    pub address: &'a str,
    pub server_name: &'a str,
    pub path: &'a str,
    pub bearer: &'a str,
    pub header: Option<(&'static str, String)>,
    pub max_message_bytes: usize,
    /// For TCP and TLS, which a peer that is alive does at once.
    pub handshake_timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error("{status}: {reason}")]
pub struct Refused {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub reason: String,
}

impl Dialer {
    /// The dialer trusts only `authority`, which is PEM.
    pub fn new(authority: &str) -> Result<Dialer> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(authority.as_bytes()).flatten());
        ensure!(!roots.is_empty(), "there is no certificate to verify the operator with");
        let tls = rustls::ClientConfig::builder_with_provider(tls_provider()).with_safe_default_protocol_versions()?;
        Ok(Dialer(Arc::new(tls.with_root_certificates(roots).with_no_client_auth()).into()))
    }

    /// Also gives the headers of the answer.
    pub async fn dial(&self, request: DialRequest<'_>) -> Result<(Connection, HeaderMap)> {
        timeout(CONNECT_TIMEOUT, self.connect(request)).await.context("timed out")?
    }

    async fn connect(&self, request: DialRequest<'_>) -> Result<(Connection, HeaderMap)> {
        let mut upgrade = format!("wss://{}{}", request.address, request.path).into_client_request()?;
        for (name, value) in request.header.into_iter().chain([("authorization", format!("Bearer {}", request.bearer))])
        {
            upgrade.headers_mut().insert(name, value.parse()?);
        }
        let addresses: Vec<_> = lookup_host(request.address).await?.collect();
        let handshake = async {
            let tcp = TcpStream::connect(&addresses[..]).await?;
            tcp.set_nodelay(true)?;
            anyhow::Ok(self.0.connect(request.server_name.to_owned().try_into()?, tcp).await?)
        };
        let tls = timeout(request.handshake_timeout, handshake)
            .await
            .with_context(|| format!("no answer in {:?}", request.handshake_timeout))??;
        let max_bytes = Some(request.max_message_bytes);
        let limits = WebSocketConfig::default()
            .read_buffer_size(16 * 1024)
            .max_message_size(max_bytes)
            .max_frame_size(max_bytes);
        match tokio_tungstenite::client_async_with_config(upgrade, tls, Some(limits)).await {
            Ok((connection, answer)) => Ok((connection, answer.into_parts().0.headers)),
            Err(tungstenite::Error::Http(refusal)) => {
                let reason = String::from_utf8_lossy(refusal.body().as_deref().unwrap_or_default()).into();
                Err(Refused { status: refusal.status(), headers: refusal.headers().clone(), reason }.into())
            }
            Err(other) => Err(other.into()),
        }
    }
}

pub async fn send(connection: &mut Connection, text: String) -> Result<()> {
    Ok(timeout(SILENCE, connection.send(Frame::text(text))).await.context("it has stopped reading")??)
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_frozen_peer_is_given_up_when_the_handshake_times_out() {
        // The kernel takes the connection, and nobody reads from it.
        let frozen = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = &frozen.local_addr().unwrap().to_string();
        let tls = rustls::ClientConfig::builder_with_provider(tls_provider()).with_safe_default_protocol_versions();
        let tls = tls.unwrap().with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth();
        let handshake_timeout = Duration::from_millis(10);
        let request = DialRequest {
            address,
            server_name: "a",
            path: "/",
            bearer: "",
            header: None,
            max_message_bytes: 1,
            handshake_timeout,
        };
        let cause = Dialer(Arc::new(tls).into()).dial(request).await.unwrap_err();
        assert_eq!(cause.to_string(), "no answer in 10ms");
    }
}
