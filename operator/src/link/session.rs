//! One sidecar's connection.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::extract::ws::{Message, WebSocket};
use telltale_link::{Assignment, HEARTBEAT, Orders, Restarts, SILENCE, ToOperator, ToSidecar};
use tokio::time::{Instant, MissedTickBehavior, timeout};

use super::Hub;
use crate::watch::{Cache, PodView};

/// How soon a change to the pod itself is seen.
const POD_POLL: Duration = Duration::from_secs(1);
/// A pod that was deleted by force may still have its last report on the way.
const LINGER: Duration = Duration::from_secs(5);

pub async fn run(mut socket: WebSocket, caller: &Arc<PodView>, hub: &Hub, pods: &Cache<PodView>) -> Result<()> {
    let seat = hub.seat(&caller.uid);
    let mut board = hub.board();
    let mut polls = tokio::time::interval(POD_POLL);
    polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut heard, mut spoke, mut pod_seen) = (Instant::now(), Instant::now(), Instant::now());
    let mut pod = caller.clone();
    let mut sent: Option<(Vec<Arc<Assignment>>, Restarts)> = None;
    // What it may report on: its orders, and those before them, for reports that were already on their way.
    let mut granted = HashSet::new();
    let mut stale = true;
    loop {
        if std::mem::take(&mut stale) {
            let assignments =
                board.borrow_and_update().as_ref().map(|board| board.assignments_of(&pod)).unwrap_or_default();
            let orders = (assignments, pod.restarts);
            if sent.as_ref() != Some(&orders) {
                let earlier = sent.iter().flat_map(|(assignments, _)| assignments);
                granted = orders.0.iter().chain(earlier).map(|assignment| assignment.id.clone()).collect();
                let assignments = orders.0.iter().map(|assignment| Assignment::clone(assignment)).collect();
                send(&mut socket, ToSidecar::Orders(Orders { assignments, restarts: orders.1 })).await?;
                sent = Some(orders);
            }
        }
        tokio::select! {
            message = socket.recv() => match message.transpose()? {
                None => return Ok(()),
                Some(Message::Text(text)) => {
                    heard = Instant::now();
                    if let ToOperator::Report(report) = serde_json::from_str(&text).context("cannot read a report")? {
                        seat.report(&pod, report, &granted);
                    }
                }
                Some(_) => {}
            },
            changed = board.changed() => stale = changed.map(|()| true)?,
            _ = polls.tick() => {
                if let Some(current) = pods.get(&pod.namespace, &pod.name).filter(|current| current.uid == pod.uid) {
                    (stale, pod_seen) = (current != pod, Instant::now());
                    pod = current;
                }
                ensure!(pod_seen.elapsed() < LINGER, "the pod is gone");
                ensure!(heard.elapsed() < SILENCE, "the sidecar has gone silent");
                ensure!(seat.is_held(), "the pod has a newer link");
                if spoke.elapsed() >= HEARTBEAT {
                    send(&mut socket, ToSidecar::Heartbeat).await?;
                    spoke = Instant::now();
                }
            }
        }
    }
}

async fn send(socket: &mut WebSocket, message: ToSidecar) -> Result<()> {
    let message = Message::text(serde_json::to_string(&message)?);
    Ok(timeout(SILENCE, socket.send(message)).await.context("the sidecar has stopped reading")??)
}
