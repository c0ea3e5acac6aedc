//! The sidecar's end of the link. Without the operator, the last orders stand.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::{SinkExt, StreamExt};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use telltale_engine::time::Time;
use telltale_engine::{Checker, Diagnostics, Program, Throttle, parse_part};
use telltale_link::{
    Assignment, HEARTBEAT, MAX_MESSAGE_BYTES, Orders, PATH, Report, Restarts, SILENCE, ToOperator, ToSidecar,
    tls_provider,
};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_rustls::TlsConnector;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message as Frame};
use tracing::{error, info, warn};

use crate::clock;
use crate::config::Config;
use crate::inbox::{Inbox, Message};
use crate::metrics::{Gap, Metrics};
use crate::outbox::Outbox;
use crate::roster::Duty;

const REPORT_INTERVAL: Duration = Duration::from_millis(500);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(8);

type Connection = tokio_tungstenite::WebSocketStream<tokio_rustls::client::TlsStream<TcpStream>>;
/// By assignment, each with the program that it was compiled from.
type Compiled = HashMap<String, (serde_json::Value, Result<Arc<Checker>, Diagnostics>)>;

pub struct Link {
    address: String,
    server_name: ServerName<'static>,
    tls: TlsConnector,
    token_file: PathBuf,
    inbox: Arc<Inbox>,
    outbox: Arc<Outbox>,
    metrics: Arc<Metrics>,
    compiled: Compiled,
    restarts: Option<u32>,
}

impl Link {
    pub fn new(
        address: &str,
        config: &Config,
        inbox: Arc<Inbox>,
        outbox: Arc<Outbox>,
        metrics: Arc<Metrics>,
    ) -> Result<Link> {
        let (host, _) = address.rsplit_once(':').context("the operator's address must be HOST:PORT")?;
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(config.operator_ca.as_bytes()).flatten());
        ensure!(!roots.is_empty(), "there is no certificate to verify the operator with");
        let tls = rustls::ClientConfig::builder_with_provider(tls_provider()).with_safe_default_protocol_versions()?;
        let tls = tls.with_root_certificates(roots).with_no_client_auth();
        Ok(Link {
            address: address.into(),
            server_name: host.to_owned().try_into()?,
            tls: Arc::new(tls).into(),
            token_file: config.token_file.clone(),
            inbox,
            outbox,
            metrics,
            compiled: Compiled::new(),
            restarts: None,
        })
    }

    /// Runs until `stop` is dropped, and then sends a last report.
    pub async fn run(mut self, mut stop: oneshot::Receiver<()>) {
        let last = match self.stay_linked(&mut stop).await {
            Some(connection) => Ok(connection),
            None if self.outbox.has_violations() => self.connect().await.inspect(|_| self.outbox.resend_totals()),
            None => return,
        };
        if let Ok(mut connection) = last
            && send(&mut connection, self.outbox.take()).await.is_ok()
            && connection.close(None).await.is_ok()
        {
            // Leaving with unread input would reset the connection, and could take the report with it.
            while let Some(Ok(_)) = connection.next().await {}
        }
    }

    /// Gives the connection that it has when it is told to stop.
    async fn stay_linked(&mut self, stop: &mut oneshot::Receiver<()>) -> Option<Connection> {
        let (mut retry, mut warnings) = (FIRST_RETRY, Throttle::new(3, Duration::from_secs(60)));
        loop {
            let connected = tokio::select! {
                connected = timeout(CONNECT_TIMEOUT, self.connect()) => connected.context("timed out").flatten(),
                _ = &mut *stop => return None,
            };
            let ended = match connected {
                Ok(connection) => {
                    info!("linked to the operator at {}", self.address);
                    retry = FIRST_RETRY;
                    self.converse(connection, stop).await
                }
                Err(cause) => Err(cause),
            };
            let cause = match ended {
                Ok(connection) => return Some(connection),
                Err(cause) => cause,
            };
            self.metrics.current.set(0);
            if warnings.allows(clock::now()) {
                warn!(
                    "no link to the operator at {}: {cause}; running the {} checker(s) that it last gave",
                    self.address,
                    self.metrics.checkers.get()
                );
            }
            // Spread out, so that a restarted operator is not met by every sidecar at once.
            tokio::select! {
                () = sleep(retry.mul_f64(rand::random_range(0.5..1.0))) => retry = LAST_RETRY.min(retry * 2),
                _ = &mut *stop => return None,
            }
        }
    }

    async fn connect(&self) -> Result<Connection> {
        // The kubelet replaces the token before it expires.
        let token = tokio::fs::read_to_string(&self.token_file)
            .await
            .map_err(|error| anyhow!("cannot read the pod's token: {error}"))?;
        let mut request = format!("wss://{}{PATH}", self.address).into_client_request()?;
        request.headers_mut().insert("authorization", format!("Bearer {}", token.trim()).parse()?);
        let tcp = TcpStream::connect(&self.address).await?;
        let tls = self.tls.connect(self.server_name.clone(), tcp).await?;
        let limits = WebSocketConfig::default().read_buffer_size(16 * 1024).max_message_size(Some(MAX_MESSAGE_BYTES));
        match tokio_tungstenite::client_async_with_config(request, tls, Some(limits)).await {
            Ok((connection, _)) => Ok(connection),
            Err(tungstenite::Error::Http(refusal)) => {
                bail!(
                    "{}: {}",
                    refusal.status(),
                    String::from_utf8_lossy(refusal.body().as_deref().unwrap_or_default())
                )
            }
            Err(other) => Err(other.into()),
        }
    }

    /// Succeeds only when told to stop.
    async fn converse(&mut self, mut connection: Connection, stop: &mut oneshot::Receiver<()>) -> Result<Connection> {
        self.outbox.resend_totals();
        let mut reports = tokio::time::interval(REPORT_INTERVAL);
        reports.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let (mut heard, mut spoke) = (Instant::now(), Instant::now());
        loop {
            tokio::select! {
                frame = connection.next() => {
                    if let Frame::Text(text) = frame.and_then(Result::ok).context("the connection has ended")?
                        && let ToSidecar::Orders(orders) = serde_json::from_str(&text)?
                    {
                        self.obey(orders).await?;
                    }
                    heard = Instant::now();
                }
                _ = reports.tick() => {
                    let report = self.outbox.take();
                    if report != Report::default() || spoke.elapsed() >= HEARTBEAT {
                        send(&mut connection, report).await?;
                        spoke = Instant::now();
                    }
                }
                () = sleep_until(heard + SILENCE) => bail!("it has gone silent"),
                _ = &mut *stop => return Ok(connection),
            }
        }
    }

    async fn obey(&mut self, orders: Orders) -> Result<()> {
        self.note_restarts(orders.restarts);
        let known = std::mem::take(&mut self.compiled);
        let compiling = move || (compile(&orders.assignments, known), orders.assignments);
        let (compiled, assignments) = tokio::task::spawn_blocking(compiling).await?;
        let (mut duties, mut refused) = (Vec::new(), BTreeMap::new());
        for Assignment { id, bundle, bundle_namespace, revision, mode, .. } in assignments {
            match compiled.get(&id).map(|(_, checker)| checker.clone()) {
                Some(Ok(checker)) => duties.push(Duty { id, bundle, bundle_namespace, revision, mode, checker }),
                Some(Err(faults)) => drop(refused.insert(id, faults.to_string())),
                None => {}
            }
        }
        self.compiled = compiled;
        self.outbox.set_refused(refused);
        self.inbox.send(Message::Duties { duties, at: clock::now() });
        self.metrics.current.set(1);
        Ok(())
    }

    /// What the application had not sent when it exited is lost. The first orders need no gap: loading is one.
    fn note_restarts(&mut self, restarts: Restarts) {
        if self.restarts.replace(restarts.count).is_some_and(|known| known != restarts.count) {
            let now = clock::now();
            let exit = restarts.last_exit_unix_seconds.map(|seconds| Time(seconds.saturating_mul(1_000_000_000)));
            warn!("the application was restarted; this is a gap");
            self.metrics.gap(Gap::Restart);
            self.inbox.lose(exit.map_or(now, |exit| exit.min(now)), now);
        }
    }
}

async fn send(connection: &mut Connection, report: Report) -> Result<()> {
    let message = if report == Report::default() { ToOperator::Heartbeat } else { ToOperator::Report(report) };
    let frame = Frame::text(serde_json::to_string(&message)?);
    Ok(timeout(SILENCE, connection.send(frame)).await.context("it has stopped reading")??)
}

fn compile(assignments: &[Assignment], mut known: Compiled) -> Compiled {
    let mut compiled = Compiled::new();
    for Assignment { id, program, bundle, .. } in assignments {
        let entry = known.remove(id).filter(|(source, _)| source == program).unwrap_or_else(|| {
            let checker =
                parse_part::<Program>("", program).map_err(Diagnostics::from).and_then(|program| program.compile());
            (
                program.clone(),
                checker.map(Arc::new).inspect_err(|faults| error!(bundle, "cannot run a checker: {faults}")),
            )
        });
        compiled.insert(id.clone(), entry);
    }
    compiled
}
