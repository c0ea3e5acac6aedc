//! Elects the one replica that takes links and writes, with a Lease.
//!
//! Each claim names the version that it replaces, and a lease is taken to have run out when it has not changed for its
//! whole duration by our own clock. So neither a race nor clock skew makes two leaders. A leader's term lapses before
//! that unless it renews, so one that was frozen and wakes up does no more work.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

const DURATION: Duration = Duration::from_secs(15);
/// The rest of the duration is for the writes that are under way.
const RENEW_WITHIN: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_secs(2);
const CALL_TIMEOUT: Duration = Duration::from_secs(3);

/// One unbroken hold on the Lease, known by the Lease's count of transitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term(i32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaderState {
    Leader(Term),
    Standby,
    /// The Lease cannot be renewed or read, so there may be no leader at all.
    Unknown,
}

/// This replica's state as the Lease last showed it, and when that lapses.
#[derive(Clone)]
pub struct LeaseHandle(watch::Receiver<(LeaderState, Instant)>);

impl LeaseHandle {
    pub fn state(&self) -> LeaderState {
        let (state, lapses) = *self.0.borrow();
        if Instant::now() < lapses { state } else { LeaderState::Unknown }
    }

    /// Drops `work` when `term` ends. The clock is read before each step, since timers are late after a freeze.
    pub async fn during<T>(&self, term: Term, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        let mut updates = self.0.clone();
        let mut guarded = std::future::poll_fn(|context| {
            if self.state() == LeaderState::Leader(term) {
                work.as_mut().poll(context).map(Some)
            } else {
                Poll::Ready(None)
            }
        });
        loop {
            let (_, lapses) = *updates.borrow_and_update();
            tokio::select! {
                done = &mut guarded => return done,
                Ok(()) = updates.changed() => {}
                () = sleep_until(lapses) => {}
            }
        }
    }
}

/// Who holds the Lease, if this replica has lately been able to read it.
pub type LeaseHolder = watch::Receiver<Option<String>>;

#[derive(Clone)]
pub struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
    holder: watch::Sender<Option<String>>,
    annotations: Arc<Mutex<BTreeMap<String, String>>>,
}

impl Election {
    pub fn new(client: &Client, namespace: &str, name: &str, identity: String) -> Election {
        let leases = Api::namespaced(client.clone(), namespace);
        Election { leases, name: name.into(), identity, holder: watch::Sender::default(), annotations: Arc::default() }
    }

    /// It is written with each renewal, since a write of its own could make one conflict.
    pub fn annotate(&self, key: &str, value: String) {
        self.annotations.lock().insert(key.into(), value);
    }

    /// As the Lease has it now, whichever leader wrote it.
    pub async fn annotation(&self, key: &str) -> anyhow::Result<Option<String>> {
        let lease = timeout(CALL_TIMEOUT, self.leases.get_opt(&self.name)).await??;
        Ok(lease.and_then(|lease| lease.annotations().get(key).cloned()))
    }

    pub fn holder(&self) -> LeaseHolder {
        self.holder.subscribe()
    }

    /// Also returns the task that claims and renews the Lease, which never ends.
    pub fn start(self) -> (LeaseHandle, impl Future<Output = ()>) {
        let (results, receiver) = watch::channel((LeaderState::Unknown, Instant::now()));
        (LeaseHandle(receiver), self.run(results))
    }

    async fn run(self, results: watch::Sender<(LeaderState, Instant)>) {
        let handle = LeaseHandle(results.subscribe());
        let mut seen = None;
        let mut logged = LeaderState::Unknown;
        loop {
            let began = Instant::now();
            match timeout(CALL_TIMEOUT, self.claim(&mut seen)).await.map_err(anyhow::Error::from).flatten() {
                Ok(state) => results.send_modify(|last| *last = (state, began + RENEW_WITHIN)),
                Err(cause) => warn!("cannot renew or take Lease {}: {cause}", self.name),
            }
            let state = handle.state();
            if state == LeaderState::Unknown {
                self.holder.send_replace(None);
            }
            if std::mem::replace(&mut logged, state) != state {
                info!("this replica's leader state is {state:?}");
            }
            sleep(INTERVAL).await;
        }
    }

    /// `seen` is the lease as it last changed, and when.
    async fn claim(&self, seen: &mut Option<(LeaseSpec, Instant)>) -> anyhow::Result<LeaderState> {
        let mut lease = match self.leases.get_opt(&self.name).await? {
            Some(lease) => lease,
            None => self.create(seen.as_ref().map(|(spec, _)| spec)).await?,
        };
        let spec = lease.spec.clone().unwrap_or_default();
        seen.take_if(|(known, _)| *known != spec);
        let (_, changed) = seen.get_or_insert((spec.clone(), Instant::now()));
        let Some(claim) = claimed(&spec, &self.identity, changed.elapsed(), Timestamp::now()) else {
            self.holder.send_replace(spec.holder_identity);
            return Ok(LeaderState::Standby);
        };
        let term = Term(claim.lease_transitions.unwrap_or_default());
        lease.annotations_mut().extend(self.annotations.lock().clone());
        self.leases.replace(&self.name, &PostParams::default(), &Lease { spec: Some(claim), ..lease }).await?;
        self.holder.send_replace(Some(self.identity.clone()));
        Ok(LeaderState::Leader(term))
    }

    /// The chart does not make the Lease, since Argo CD would leave it out. A deleted Lease keeps its holder.
    async fn create(&self, last: Option<&LeaseSpec>) -> anyhow::Result<Lease> {
        let labels = json!({"app.kubernetes.io/name": "telltale"});
        let lease = serde_json::from_value(json!({"metadata": {"name": self.name, "labels": labels}, "spec": last}))?;
        Ok(self.leases.create(&PostParams::default(), &lease).await?)
    }

    /// Gives up the Lease, so that the next leader need not wait. The task from `start` must have stopped.
    pub async fn resign(&self) {
        self.holder.send_replace(None);
        let resign = async {
            loop {
                match self.release().await {
                    // The last renewal was still on its way.
                    Err(kube::Error::Api(status)) if status.code == 409 => {}
                    done => return anyhow::Ok(done?),
                }
            }
        };
        if let Err(cause) = timeout(CALL_TIMEOUT, resign).await.map_err(anyhow::Error::from).flatten() {
            warn!("cannot give up Lease {}: {cause}", self.name);
        }
    }

    async fn release(&self) -> kube::Result<()> {
        let mut lease = self.leases.get(&self.name).await?;
        let holder =
            lease.spec.as_mut().and_then(|spec| spec.holder_identity.take_if(|holder| *holder == self.identity));
        if holder.is_some() {
            self.leases.replace(&self.name, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }
}

/// The lease as `identity` may write it, if it may.
fn claimed(spec: &LeaseSpec, identity: &str, unchanged_for: Duration, now: Timestamp) -> Option<LeaseSpec> {
    let holder = spec.holder_identity.as_deref().filter(|holder| !holder.is_empty());
    let promised = Duration::from_secs(spec.lease_duration_seconds.unwrap_or_default().try_into().unwrap_or_default());
    let renewed = LeaseSpec {
        renew_time: Some(MicroTime(now)),
        lease_duration_seconds: Some(DURATION.as_secs() as i32),
        ..spec.clone()
    };
    match holder {
        Some(holder) if holder == identity => Some(renewed),
        Some(_) if unchanged_for < DURATION.max(promised) => None,
        _ => Some(LeaseSpec {
            holder_identity: Some(identity.into()),
            acquire_time: Some(MicroTime(now)),
            lease_transitions: Some(spec.lease_transitions.map_or(0, |transitions| transitions.saturating_add(1))),
            ..renewed
        }),
    }
}

#[cfg(test)]
mod tests {
    use axum::http::Method;

    use super::*;
    use crate::k8s::mock::{client, error_status};

    #[test]
    fn a_lease_is_taken_only_when_it_is_free_or_has_not_changed_for_its_duration() {
        for (holder, unchanged_for, taken) in
            [(None, 0, true), (Some("me"), 0, true), (Some("other"), 14, false), (Some("other"), 15, true)]
        {
            // The holder's clock says that it ran out long ago.
            let renew_time = Some(MicroTime(Timestamp::UNIX_EPOCH));
            let spec = LeaseSpec { holder_identity: holder.map(Into::into), renew_time, ..LeaseSpec::default() };
            let claim = claimed(&spec, "me", Duration::from_secs(unchanged_for), Timestamp::MAX);
            assert_eq!(claim.and_then(|claim| claim.holder_identity), taken.then(|| "me".into()), "{holder:?}");
        }
    }

    #[test]
    fn a_holder_that_was_promised_longer_gets_it() {
        let spec = LeaseSpec {
            holder_identity: Some("other".into()),
            lease_duration_seconds: Some(60),
            ..LeaseSpec::default()
        };
        let taken =
            [59, 60].map(|seconds| claimed(&spec, "me", Duration::from_secs(seconds), Timestamp::MAX).is_some());
        assert_eq!(taken, [false, true]);
    }

    #[tokio::test]
    async fn work_takes_no_step_after_its_term() {
        let now = Instant::now();
        let ours = LeaderState::Leader(Term(1));
        let later = now + Duration::from_secs(3600);
        for (meanwhile, goes_on) in [
            ((ours, later), true),
            ((ours, now), false),
            ((LeaderState::Leader(Term(3)), later), false),
            ((LeaderState::Standby, later), false),
        ] {
            let (results, receiver) = watch::channel((ours, later));
            let mut went_on = false;
            let work = async {
                // Nobody is told, as when the process is frozen.
                results.send_if_modified(|last| {
                    *last = meanwhile;
                    false
                });
                tokio::task::yield_now().await;
                went_on = true;
            };
            let done = LeaseHandle(receiver).during(Term(1), work).await;
            assert_eq!((done.is_some(), went_on), (goes_on, goes_on), "{meanwhile:?}");
        }
    }

    #[tokio::test]
    async fn resigning_gets_past_a_renewal_that_was_under_way() {
        let (written, writes) = std::sync::mpsc::channel();
        let mut conflict = Some(error_status(409));
        let client = client(move |method, _, body| {
            if method == Method::GET {
                return Some((200, json!({"metadata": {"name": "l"}, "spec": {"holderIdentity": "me"}})));
            }
            written.send(body["spec"]["holderIdentity"].is_null()).unwrap();
            conflict.take().or(Some((200, body)))
        });
        Election::new(&client, "n", "l", "me".into()).resign().await;
        assert_eq!(writes.try_iter().collect::<Vec<_>>(), [true, true]);
    }
}
