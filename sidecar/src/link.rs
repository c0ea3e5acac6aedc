//! This end of the link, for a sidecar and for a shard. Without the operator, the last orders stand.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use futures::StreamExt;
use telltale_core::diagnostic::Diagnostics;
use telltale_core::spec::{Program, parse_part};
use telltale_core::throttle::Throttle;
use telltale_lang::checker::Checker;
use telltale_protocol::{
    Assignment, DesiredState, HEARTBEAT, MAX_MESSAGE_BYTES, PATH, Report, SILENCE, ToOperator, ToSidecar,
};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};
use tokio_tungstenite::tungstenite::Message as Frame;
use tracing::{error, info, warn};

use crate::clock;
use crate::config::Config;
use crate::dial::{self, Backoff, Call, Connection, Dialer};
use crate::duty::Duty;
use crate::metrics::Metrics;
use crate::outbox::Outbox;
use crate::route::Route;

const REPORT_INTERVAL: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(8);

/// By assignment, each with the program that it was compiled from.
type Compiled = HashMap<String, (Arc<serde_json::Value>, Result<Arc<Checker>, Diagnostics>)>;

/// What carries orders out.
#[async_trait]
pub trait Follower: Send + Sync {
    /// `duties` are the assignments that compiled.
    async fn obey(&mut self, orders: DesiredState, duties: Vec<Duty>);

    /// The last orders still hold.
    async fn reassure(&mut self) {}
}

pub struct Link {
    address: String,
    route: Route,
    dialer: Dialer,
    token_file: PathBuf,
    max_orders_bytes: usize,
    follower: Box<dyn Follower>,
    outbox: Arc<Outbox>,
    metrics: Arc<Metrics>,
    compiled: Compiled,
}

impl Link {
    pub fn new(
        address: &str,
        config: &Config,
        follower: Box<dyn Follower>,
        outbox: Arc<Outbox>,
        metrics: Arc<Metrics>,
    ) -> Result<Link> {
        Ok(Link {
            address: address.into(),
            route: Route::default(),
            dialer: Dialer::new(&config.operator_ca)?,
            token_file: config.token_file.clone(),
            // A shard has the checkers of every namespace.
            max_orders_bytes: if config.aggregator { 8 * MAX_MESSAGE_BYTES } else { MAX_MESSAGE_BYTES },
            follower,
            outbox,
            metrics,
            compiled: Compiled::new(),
        })
    }

    /// Runs until `stop` is dropped, and then sends a last report.
    pub async fn run(mut self, mut stop: oneshot::Receiver<()>) {
        let mut connection = match self.stay_linked(&mut stop).await {
            Some(connection) => connection,
            None if self.outbox.has_violations() => self.insist().await,
            None => return,
        };
        if send(&mut connection, self.outbox.take()).await.is_ok() && connection.close(None).await.is_ok() {
            // Leaving with unread input would reset the connection, and could take the report with it.
            while let Some(Ok(_)) = connection.next().await {}
        }
    }

    /// For as long as the process may take to stop.
    async fn insist(&mut self) -> Connection {
        self.outbox.resend_totals();
        loop {
            match self.connect().await {
                Ok((connection, _)) => return connection,
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    /// Gives the connection that it has when it is told to stop.
    async fn stay_linked(&mut self, stop: &mut oneshot::Receiver<()>) -> Option<Connection> {
        let (mut backoff, mut warnings) = (Backoff::up_to(LAST_RETRY), Throttle::new(3, Duration::from_secs(60)));
        loop {
            let connected = tokio::select! {
                connected = self.connect() => connected,
                _ = &mut *stop => return None,
            };
            let ended = match connected {
                Ok((connection, address)) => {
                    info!("linked to the operator at {address}");
                    backoff.reset();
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
                let (address, checkers) = (&self.address, self.compiled.len());
                warn!(
                    "no link to the operator at {address}: {cause}; running the {checkers} checker(s) that it last gave"
                );
            }
            tokio::select! {
                () = backoff.wait() => {}
                _ = &mut *stop => return None,
            }
        }
    }

    /// Also gives the address that answered.
    async fn connect(&mut self) -> Result<(Connection, String)> {
        // The kubelet replaces the token before it expires.
        let token = tokio::fs::read_to_string(&self.token_file).await;
        let token = token.map_err(|error| anyhow!("cannot read the pod's token: {error}"))?;
        let (server_name, _) = self.address.rsplit_once(':').context("the operator's address must be HOST:PORT")?;
        let (dialer, bearer, max_message_bytes) = (&self.dialer, token.trim(), self.max_orders_bytes);
        let dial = |address: String, patience| async move {
            let address = &address;
            dialer
                .dial(Call { address, server_name, path: PATH, bearer, header: None, max_message_bytes, patience })
                .await
        };
        self.route.reach_leader(&self.address, dial).await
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
                    if let Frame::Text(text) = frame.and_then(Result::ok).context("the connection has ended")? {
                        match serde_json::from_str(&text)? {
                            ToSidecar::DesiredState(orders) => self.obey(*orders).await?,
                            ToSidecar::Heartbeat => self.follower.reassure().await,
                        }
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

    async fn obey(&mut self, orders: DesiredState) -> Result<()> {
        let (known, assignments) = (std::mem::take(&mut self.compiled), orders.assignments.clone());
        self.compiled = tokio::task::spawn_blocking(move || compile(&assignments, known)).await?;
        let (mut duties, mut refused) = (Vec::new(), BTreeMap::new());
        for assignment in &orders.assignments {
            match self.compiled.get(&assignment.id).map(|(_, checker)| checker.clone()) {
                Some(Ok(checker)) => duties.push(duty(assignment, checker)),
                Some(Err(faults)) => drop(refused.insert(assignment.id.clone(), faults.to_string())),
                None => {}
            }
        }
        self.outbox.amend_loaded(|loaded| loaded.refused = refused);
        self.follower.obey(orders, duties).await;
        self.metrics.current.set(1);
        Ok(())
    }
}

fn duty(assignment: &Assignment, checker: Arc<Checker>) -> Duty {
    Duty {
        id: assignment.id.clone(),
        bundle: assignment.bundle.clone(),
        bundle_namespace: assignment.bundle_namespace.clone(),
        revision: assignment.revision.clone(),
        mode: assignment.mode,
        canary: assignment.canary.clone(),
        checker,
    }
}

async fn send(connection: &mut Connection, report: Report) -> Result<()> {
    let message = if report == Report::default() { ToOperator::Heartbeat } else { ToOperator::Report(report) };
    dial::send(connection, serde_json::to_string(&message)?).await
}

fn compile(assignments: &[Arc<Assignment>], mut known: Compiled) -> Compiled {
    let mut compiled = Compiled::new();
    for Assignment { id, program, bundle, .. } in assignments.iter().map(Arc::as_ref) {
        let entry = known.remove(id).filter(|(source, _)| source == program).unwrap_or_else(|| {
            let checker = parse_part::<Program>("", program)
                .map_err(Diagnostics::from)
                .and_then(|program| Checker::compile(&program));
            (
                program.clone(),
                checker.map(Arc::new).inspect_err(|faults| error!(bundle, "cannot run a checker: {faults}")),
            )
        });
        compiled.insert(id.clone(), entry);
    }
    compiled
}
