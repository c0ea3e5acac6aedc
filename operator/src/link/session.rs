//! The connection of one sidecar, or of one shard.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::extract::ws::{Message, WebSocket};
use telltale_protocol::{DesiredState, HEARTBEAT, SILENCE, ToOperator, ToSidecar};
use tokio::time::{Instant, timeout};

use super::{Board, Link};
use crate::watch::PodView;

/// How soon a change to the pod itself is seen.
const POD_POLL: Duration = Duration::from_secs(1);
/// A shard must hear of a new pod before that pod's application starts.
const SHARD_POLL: Duration = Duration::from_millis(200);
/// A pod that was deleted by force may still have its last report on the way.
const LINGER: Duration = Duration::from_secs(5);

pub async fn run(mut socket: WebSocket, caller: &Arc<PodView>, link: &Link) -> Result<()> {
    let (seat, pods) = (link.hub.seat(&caller.uid), &link.caches.pods);
    let mut board = link.hub.board();
    let (mut heard, mut spoke, mut pod_seen) = (Instant::now(), Instant::now(), Instant::now());
    let mut pod = caller.clone();
    let mut sent: Option<DesiredState> = None;
    let mut granted = HashSet::new();
    let mut stale = true;
    let mut next_poll = Instant::now();
    // What a shard's list of pods was made from.
    let mut listed = None;
    loop {
        if std::mem::take(&mut stale) {
            let current = board.borrow_and_update().clone().context("this replica no longer leads")?;
            let orders = orders_of(&pod, &current, link);
            // A pod that is stopping, or has lost a label, may still have its last violations to tell.
            let reportable = current.reportable_by(&pod);
            if !reportable.is_empty() {
                granted = reportable;
            }
            if sent.as_ref() != Some(&orders) {
                send(&mut socket, ToSidecar::DesiredState(Box::new(orders.clone()))).await?;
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
            () = tokio::time::sleep_until(next_poll) => {
                if let Some(current) = pods.get(&pod.namespace, &pod.name).filter(|current| current.uid == pod.uid) {
                    (stale, pod_seen) = (current != pod, Instant::now());
                    pod = current;
                }
                let is_shard = sent.as_ref().is_some_and(|orders| orders.shard.is_some());
                if is_shard {
                    let sources = Some((pods.version(), link.hub.sessions_begun()));
                    // Its certificate is renewed too, which each heartbeat is often enough to see.
                    stale |= std::mem::replace(&mut listed, sources) != sources || spoke.elapsed() >= HEARTBEAT;
                }
                next_poll = Instant::now() + if is_shard { SHARD_POLL } else { POD_POLL };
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

fn orders_of(pod: &PodView, board: &Board, Link { hub, caches, keyring, .. }: &Link) -> DesiredState {
    match board.shard_of(pod) {
        Some(shard) => board.shard_orders(shard, &caches.pods.snapshot(), |pod| hub.is_linked(pod), keyring),
        None if pod.has_sidecar => board.sidecar_orders(pod, keyring),
        // Such as a shard that is starting or stopping.
        None => DesiredState::default(),
    }
}

async fn send(socket: &mut WebSocket, message: ToSidecar) -> Result<()> {
    let message = Message::text(serde_json::to_string(&message)?);
    Ok(timeout(SILENCE, socket.send(message)).await.context("the sidecar has stopped reading")??)
}
