//! Finds the operator's leader: through the Service, or at its pod when the Service does not lead there.
//!
//! The Service comes first, since a mesh may allow nothing else. Whatever the address, the peer must show the
//! operator's certificate before it is sent the token.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, anyhow};
use telltale_protocol::{LEADER_HEADER, STANDBY};
use tokio_tungstenite::tungstenite::http::HeaderMap;

use crate::common::dial::Refused;

/// The Service is called this often with no pause, since each call has an even chance of reaching the leader.
const SERVICE_CALLS: usize = 4;
/// The Service keeps a frozen pod, or one on a dead node, for up to a minute.
const SERVICE_TIMEOUT: Duration = Duration::from_secs(3);
/// A dead leader is named until its Lease runs out. Waiting for it must not keep us, or a last report, from the next.
const POD_TIMEOUT: Duration = Duration::from_secs(1);
/// Minutes' worth of calls that no operator answers. After that the address may be an application's.
const POD_CALLS: usize = 32;

#[derive(Default)]
pub struct LeaderFinder {
    /// The leader's address, as a replica last named it. A container that restarts keeps its address.
    leader: Option<SocketAddr>,
    calls_left: usize,
}

impl LeaderFinder {
    /// `dial` calls one address, with a time limit for the handshake. Also gives the address that answered.
    pub async fn reach_leader<T, F>(
        &mut self,
        service: &str,
        mut dial: impl FnMut(String, Duration) -> F,
    ) -> Result<(T, String)>
    where
        F: Future<Output = Result<(T, HeaderMap)>>,
    {
        let mut calls = 0;
        let cause = loop {
            calls += 1;
            let cause = match self.learn_from(dial(service.into(), SERVICE_TIMEOUT).await) {
                Ok(connection) => return Ok((connection, service.into())),
                Err(cause) => cause,
            };
            match cause.downcast_ref::<Refused>().map(|refused| refused.status.as_u16()) {
                Some(STANDBY) if calls < SERVICE_CALLS => {}
                Some(STANDBY) | None => break cause,
                // Any other refusal is the leader's own.
                Some(_) => return Err(cause),
            }
        };
        let Some(pod) = self.leader.filter(|_| self.calls_left > 0) else { return Err(cause) };
        self.calls_left -= 1;
        match self.learn_from(dial(pod.to_string(), POD_TIMEOUT).await) {
            Ok(connection) => Ok((connection, pod.to_string())),
            Err(second) => {
                // The pod showed the operator's certificate. While the API server is away it names no leader, and it
                // may lead again.
                if second.is::<Refused>() {
                    self.calls_left = POD_CALLS;
                }
                Err(anyhow!("{cause}; at its last leader, {pod}: {second}"))
            }
        }
    }

    fn learn_from<T>(&mut self, answer: Result<(T, HeaderMap)>) -> Result<T> {
        let headers = match &answer {
            Ok((_, headers)) => Some(headers),
            Err(cause) => cause.downcast_ref::<Refused>().map(|refused| &refused.headers),
        };
        if let Some(leader) = headers.and_then(|headers| headers.get(LEADER_HEADER)?.to_str().ok()?.parse().ok()) {
            *self = LeaderFinder::to(leader);
        }
        answer.map(|(connection, _)| connection)
    }

    fn to(leader: SocketAddr) -> LeaderFinder {
        LeaderFinder { leader: Some(leader), calls_left: POD_CALLS }
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use anyhow::bail;

    use super::*;

    const SERVICE: &str = "operator:443";
    const A: &str = "10.0.0.1:9443";
    const B: &str = "[fd00::2]:9443";

    /// `script` is a status and the leader that it names, or why there is no answer.
    fn answer(script: &str) -> Result<((), HeaderMap)> {
        let (status, leader) = script.split_once(' ').unwrap_or((script, ""));
        let mut headers = HeaderMap::new();
        if !leader.is_empty() {
            headers.insert(LEADER_HEADER, leader.parse().unwrap());
        }
        match status.parse() {
            _ if status == "101" => Ok(((), headers)),
            Ok(status) => Err(Refused { status, headers, reason: "no".into() }.into()),
            Err(_) => bail!("{script}"),
        }
    }

    /// One attempt, which must make just these calls. Gives the address that it links at.
    async fn attempt(finder: &mut LeaderFinder, calls: &[(&str, &str)]) -> Result<String> {
        let mut left = calls.iter();
        let dial = |address: String, _| {
            let (expected, script) = left.next().unwrap_or_else(|| panic!("{address} was called after {calls:?}"));
            assert_eq!(address, *expected, "{calls:?}");
            ready(answer(script))
        };
        let reached = finder.reach_leader(SERVICE, dial).await;
        assert_eq!(left.next(), None, "{calls:?}");
        reached.map(|((), address)| address)
    }

    #[tokio::test]
    async fn the_leaders_pod_is_called_only_when_the_service_does_not_lead_there() {
        let to_b = format!("421 {B}");
        let led_by_b = format!("101 {B}");
        let refers = (SERVICE, &*to_b);
        let mute = (SERVICE, "421");
        let garbles = (SERVICE, "421 example.com:443");
        for (known, calls, links_at, then_known) in [
            (None, &[(SERVICE, &*led_by_b)][..], Some(SERVICE), Some(B)),
            (None, &[refers, refers, refers, (SERVICE, "101")], Some(SERVICE), Some(B)),
            (Some(A), &[refers, refers, refers, refers, (B, "101")], Some(B), Some(B)),
            (None, &[refers, (SERVICE, "silent"), (B, "101")], Some(B), Some(B)),
            (None, &[mute, mute, garbles, garbles], None, None),
            (None, &[(SERVICE, "closed")], None, None),
            (Some(A), &[(SERVICE, "closed"), (A, "101")], Some(A), Some(A)),
            (Some(A), &[(SERVICE, "closed"), (A, "reset")], None, Some(A)),
            (Some(A), &[(SERVICE, "closed"), (A, "421")], None, Some(A)),
            (Some(A), &[(SERVICE, "closed"), (A, &*to_b)], None, Some(B)),
            (Some(A), &[(SERVICE, "401")], None, Some(A)),
        ] {
            let mut finder = known.map(|address| LeaderFinder::to(address.parse().unwrap())).unwrap_or_default();
            assert_eq!(attempt(&mut finder, calls).await.ok().as_deref(), links_at, "{calls:?}");
            assert_eq!(finder.leader.map(|address| address.to_string()).as_deref(), then_known, "{calls:?}");
        }
    }

    #[tokio::test]
    async fn an_address_that_nobody_names_again_is_given_up() {
        let mut finder = LeaderFinder::to(A.parse().unwrap());
        for _ in 0..POD_CALLS {
            let cause = attempt(&mut finder, &[(SERVICE, "closed"), (A, "silent")]).await.unwrap_err();
            assert_eq!(cause.to_string(), "closed; at its last leader, 10.0.0.1:9443: silent");
        }
        attempt(&mut finder, &[(SERVICE, "closed")]).await.unwrap_err();
        let named = format!("421 {A}");
        attempt(&mut finder, &[(SERVICE, &named), (SERVICE, "closed"), (A, "101")]).await.unwrap();
    }

    #[tokio::test]
    async fn an_address_where_an_operator_answers_is_kept() {
        let mut finder = LeaderFinder::to(A.parse().unwrap());
        for _ in 0..2 * POD_CALLS {
            attempt(&mut finder, &[(SERVICE, "closed"), (A, "421")]).await.unwrap_err();
        }
        attempt(&mut finder, &[(SERVICE, "closed"), (A, "101")]).await.unwrap();
    }
}
