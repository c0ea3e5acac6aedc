//! Finds the operator's leader: through the Service, or at its pod when the Service does not route there.
//!
//! The Service comes first, since a mesh may allow nothing else. Whatever the address, the peer must show the
//! operator's certificate before it is sent the token.

use std::io;
use std::net::SocketAddr;

use anyhow::{Error, Result, anyhow};
use telltale_link::{LEADER_HEADER, STANDBY};
use tokio::time::error::Elapsed;
use tokio_tungstenite::tungstenite::http::HeaderMap;

use crate::dial::Refused;

/// With no pause, since each has an even chance of reaching the leader.
const SERVICE_CALLS: usize = 4;

#[derive(Default)]
pub struct Route {
    /// As a replica last named it. A container that restarts keeps its address.
    leader: Option<SocketAddr>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Failure {
    Standby,
    /// By the leader, for a reason that holds at any address.
    Denied,
    /// Nothing listens, as in a pod whose container is starting, or behind a Service with no ready pod.
    Closed,
    /// The leader may be frozen, and a second wait for it would keep us from its successor.
    TimedOut,
    Other,
}

impl Failure {
    fn of(cause: &Error) -> Failure {
        match (cause.downcast_ref::<Refused>(), cause.downcast_ref::<io::Error>()) {
            (Some(refused), _) if refused.status == STANDBY => Failure::Standby,
            (Some(_), _) => Failure::Denied,
            (_, Some(error)) if error.kind() == io::ErrorKind::ConnectionRefused => Failure::Closed,
            _ if cause.is::<Elapsed>() => Failure::TimedOut,
            _ => Failure::Other,
        }
    }
}

impl Route {
    /// `dial` calls one address.
    pub async fn reach_leader<T, F>(&mut self, service: &str, mut dial: impl FnMut(String) -> F) -> Result<T>
    where
        F: Future<Output = Result<(T, HeaderMap)>>,
    {
        let mut calls = 0;
        let cause = loop {
            calls += 1;
            let cause = match self.learn_from(dial(service.into()).await) {
                Ok(connection) => return Ok(connection),
                Err(cause) => cause,
            };
            match Failure::of(&cause) {
                Failure::Standby if calls < SERVICE_CALLS => {}
                Failure::Denied | Failure::TimedOut => return Err(cause),
                Failure::Standby | Failure::Closed | Failure::Other => break cause,
            }
        };
        let Some(pod) = self.leader else { return Err(cause) };
        self.learn_from(dial(pod.to_string()).await).map_err(|second| {
            if matches!(Failure::of(&second), Failure::TimedOut | Failure::Other) {
                // The pod may have gone, and each call would be slow to fail.
                self.leader = None;
            }
            anyhow!("{cause}; at its last leader, {pod}: {second}")
        })
    }

    fn learn_from<T>(&mut self, answer: Result<(T, HeaderMap)>) -> Result<T> {
        let headers = match &answer {
            Ok((_, headers)) => Some(headers),
            Err(cause) => cause.downcast_ref::<Refused>().map(|refused| &refused.headers),
        };
        let named = headers.and_then(|headers| headers.get(LEADER_HEADER)?.to_str().ok()?.parse().ok());
        self.leader = named.or(self.leader);
        answer.map(|(connection, _)| connection)
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::time::Duration;

    use anyhow::Context;

    use super::*;

    const SERVICE: &str = "operator:443";
    const A: &str = "10.0.0.1:9443";
    const B: &str = "[fd00::2]:9443";

    /// A status and the leader that it names, or the way in which the call fails.
    async fn answer(script: &str) -> Result<((), HeaderMap)> {
        let (status, leader) = script.split_once(' ').unwrap_or((script, ""));
        let mut headers = HeaderMap::new();
        if !leader.is_empty() {
            headers.insert(LEADER_HEADER, leader.parse().unwrap());
        }
        match status {
            "101" => Ok(((), headers)),
            "closed" => Err(io::Error::from(io::ErrorKind::ConnectionRefused).into()),
            "unreachable" => Err(io::Error::from(io::ErrorKind::HostUnreachable).into()),
            "silent" => tokio::time::timeout(Duration::ZERO, pending()).await.context("timed out"),
            _ => Err(Refused { status: status.parse().unwrap(), headers, why: "no".into() }.into()),
        }
    }

    /// One attempt, which must make just these calls.
    async fn attempt(route: &mut Route, calls: &[(&str, &str)]) -> Result<()> {
        let mut answers = Vec::new();
        for (address, script) in calls.iter().rev() {
            answers.push((*address, answer(script).await));
        }
        let dial = |address: String| {
            let (expected, answer) = answers.pop().unwrap_or_else(|| panic!("{address} was called after {calls:?}"));
            assert_eq!(address, expected, "{calls:?}");
            ready(answer)
        };
        let reached = route.reach_leader(SERVICE, dial).await;
        assert!(answers.is_empty(), "not all were called: {calls:?}");
        reached
    }

    #[tokio::test]
    async fn the_leaders_pod_is_called_only_when_the_service_does_not_lead_there() {
        let (to_b, led_by_b) = (format!("421 {B}"), format!("101 {B}"));
        let (refers, mute, garbles) = ((SERVICE, &*to_b), (SERVICE, "421"), (SERVICE, "421 example.com:443"));
        for (known, calls, links, then_known) in [
            (None, &[(SERVICE, &*led_by_b)][..], true, Some(B)),
            (None, &[refers, refers, refers, (SERVICE, "101")], true, Some(B)),
            (Some(A), &[refers, refers, refers, refers, (B, "101")], true, Some(B)),
            (None, &[mute, mute, garbles, garbles], false, None),
            (None, &[(SERVICE, "closed")], false, None),
            (Some(A), &[(SERVICE, "closed"), (A, "101")], true, Some(A)),
            (Some(A), &[(SERVICE, "unreachable"), (A, "101")], true, Some(A)),
            (Some(A), &[(SERVICE, "closed"), (A, "closed")], false, Some(A)),
            (Some(A), &[(SERVICE, "closed"), (A, "503")], false, Some(A)),
            (Some(A), &[(SERVICE, "closed"), (A, &*to_b)], false, Some(B)),
            (Some(A), &[(SERVICE, "closed"), (A, "silent")], false, None),
            (Some(A), &[(SERVICE, "closed"), (A, "unreachable")], false, None),
            (Some(A), &[(SERVICE, "401")], false, Some(A)),
            (Some(A), &[(SERVICE, "silent")], false, Some(A)),
        ] {
            let mut route = Route { leader: known.map(|address| address.parse().unwrap()) };
            assert_eq!(attempt(&mut route, calls).await.is_ok(), links, "{calls:?}");
            assert_eq!(route.leader.map(|address| address.to_string()).as_deref(), then_known, "{calls:?}");
        }
    }

    #[tokio::test]
    async fn a_failure_names_both_causes() {
        let mut route = Route { leader: A.parse().ok() };
        let cause = attempt(&mut route, &[(SERVICE, "closed"), (A, "silent")]).await.unwrap_err();
        assert_eq!(cause.to_string(), "connection refused; at its last leader, 10.0.0.1:9443: timed out");
    }
}
