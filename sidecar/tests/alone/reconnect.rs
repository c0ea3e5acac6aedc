//! An operator or a shard that takes each connection, and then drops it.

use std::time::{Duration, Instant};

use futures::SinkExt;
use telltale_protocol::{Credentials, DesiredState, ShardEndpoints, ToSidecar};
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::Message;

use crate::harness::*;

/// The first four delays are at least 125, 250, 500 and 1000 ms. Were each the first, they would add up to a second.
const FOUR_DELAYS: Duration = Duration::from_millis(1_875);

/// How long five connections take to come. Each is sent `message`, and closed.
async fn time_five_connections(listener: &TcpListener, tls: &TlsAcceptor, message: &ToSidecar) -> Duration {
    let mut first = None;
    for _ in 0..5 {
        let (stream, _) = listener.accept().await.unwrap();
        first.get_or_insert_with(Instant::now);
        let mut connection = tokio_tungstenite::accept_async(tls.accept(stream).await.unwrap()).await.unwrap();
        connection.send(Message::text(json!(message).to_string())).await.unwrap();
        // Closing with unread input would reset the connection, and could take the message with it.
        connection.close(None).await.unwrap();
        tokio::io::AsyncWriteExt::shutdown(connection.get_mut()).await.unwrap();
        tokio::spawn(futures::StreamExt::count(connection));
    }
    first.unwrap().elapsed()
}

#[tokio::test]
async fn a_handshake_alone_does_not_reset_the_back_off() {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let credentials = Credentials { certificate: own.cert.pem(), key: own.signing_key.serialize_pem() };
    let tls = TlsAcceptor::from(credentials.server_config().unwrap());
    let operator = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let shard = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let shards = vec![shard.local_addr().unwrap().to_string()];
    let feeds = Some(ShardEndpoints { shards, server_name: "127.0.0.1".into(), ticket: "ticket".into() });
    let desired = ToSidecar::DesiredState(Box::new(DesiredState { feeds, ..DesiredState::default() }));

    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("token"), "token").unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_telltale-sidecar"));
    command.env_clear().current_dir(&folder).stderr(std::process::Stdio::null());
    command.env("TELLTALE_OPERATOR_CA", &credentials.certificate);
    command.args(["--listen", "127.0.0.1:0", "--operator", &operator.local_addr().unwrap().to_string()]);
    let _sidecar = Sidecar::without_a_log(command.spawn().unwrap(), folder);

    let link = time_five_connections(&operator, &tls, &desired);
    let feed = time_five_connections(&shard, &tls, &ToSidecar::Heartbeat);
    let (link, feed) = timeout(Duration::from_secs(60), futures::future::join(link, feed)).await.unwrap();
    assert!(link >= FOUR_DELAYS && feed >= FOUR_DELAYS, "{link:?} to the operator, {feed:?} to the shard");
}
