//! Elects the one replica that takes links and writes, with a Lease.
//!
//! Each claim names the version that it replaces, and a lease is taken to have run out when it has not changed for its
//! whole duration by our own clock. So neither a race nor clock skew makes two leaders. A leader's term lapses before
//! that unless it renews, so one that was frozen and wakes up does no more work.

use std::task::Poll;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client};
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
pub enum Standing {
    Leader(Term),
    Standby,
    /// The Lease cannot be renewed or read, so there may be no leader at all.
    Adrift,
}

/// This replica's standing as the Lease last showed it, and when that lapses.
pub struct Office(watch::Receiver<(Standing, Instant)>);

impl Office {
    pub fn standing(&self) -> Standing {
        let (standing, lapses) = *self.0.borrow();
        if Instant::now() < lapses { standing } else { Standing::Adrift }
    }

    /// Drops `work` when `term` ends. The clock is read before each step, since timers are late after a freeze.
    pub async fn during<T>(&self, term: Term, work: impl Future<Output = T>) -> Option<T> {
        let (mut work, mut news) = (std::pin::pin!(work), self.0.clone());
        let mut guarded = std::future::poll_fn(|context| match self.standing() == Standing::Leader(term) {
            true => work.as_mut().poll(context).map(Some),
            false => Poll::Ready(None),
        });
        loop {
            let (_, lapses) = *news.borrow_and_update();
            tokio::select! {
                done = &mut guarded => return done,
                Ok(()) = news.changed() => {}
                () = sleep_until(lapses) => {}
            }
        }
    }
}

/// Who holds the Lease, if this replica has lately been able to read it.
pub type Holder = watch::Receiver<Option<String>>;

#[derive(Clone)]
pub struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
    holder: watch::Sender<Option<String>>,
}

impl Election {
    pub fn new(client: &Client, namespace: &str, name: &str, identity: String) -> Election {
        let leases = Api::namespaced(client.clone(), namespace);
        Election { leases, name: name.into(), identity, holder: watch::Sender::default() }
    }

    pub fn holder(&self) -> Holder {
        self.holder.subscribe()
    }

    /// Also gives the work of claiming and renewing, which never ends.
    pub fn campaign(self) -> (Office, impl Future<Output = ()>) {
        let (results, office) = watch::channel((Standing::Adrift, Instant::now()));
        (Office(office), self.run(results))
    }

    async fn run(self, results: watch::Sender<(Standing, Instant)>) {
        let (office, mut seen, mut logged) = (Office(results.subscribe()), None, Standing::Adrift);
        loop {
            let began = Instant::now();
            match timeout(CALL_TIMEOUT, self.claim(&mut seen)).await.map_err(anyhow::Error::from).flatten() {
                Ok(standing) => results.send_modify(|last| *last = (standing, began + RENEW_WITHIN)),
                Err(cause) => warn!("cannot renew or take Lease {}: {cause}", self.name),
            }
            let standing = office.standing();
            if standing == Standing::Adrift {
                self.holder.send_replace(None);
            }
            if std::mem::replace(&mut logged, standing) != standing {
                info!("this replica's standing is {standing:?}");
            }
            sleep(INTERVAL).await;
        }
    }

    /// `seen` is the lease as it last changed, and when.
    async fn claim(&self, seen: &mut Option<(LeaseSpec, Instant)>) -> anyhow::Result<Standing> {
        let lease = match self.leases.get_opt(&self.name).await? {
            Some(lease) => lease,
            None => self.create(seen.as_ref().map(|(spec, _)| spec)).await?,
        };
        let spec = lease.spec.clone().unwrap_or_default();
        seen.take_if(|(known, _)| *known != spec);
        let (_, changed) = seen.get_or_insert((spec.clone(), Instant::now()));
        let Some(claim) = claimed(&spec, &self.identity, changed.elapsed(), Timestamp::now()) else {
            self.holder.send_replace(spec.holder_identity);
            return Ok(Standing::Standby);
        };
        let term = Term(claim.lease_transitions.unwrap_or_default());
        self.leases.replace(&self.name, &PostParams::default(), &Lease { spec: Some(claim), ..lease }).await?;
        self.holder.send_replace(Some(self.identity.clone()));
        Ok(Standing::Leader(term))
    }

    /// The chart does not make it, since Argo CD would leave it out. One that was deleted keeps its holder.
    async fn create(&self, last: Option<&LeaseSpec>) -> anyhow::Result<Lease> {
        let labels = json!({"app.kubernetes.io/name": "telltale"});
        let lease = serde_json::from_value(json!({"metadata": {"name": self.name, "labels": labels}, "spec": last}))?;
        Ok(self.leases.create(&PostParams::default(), &lease).await?)
    }

    /// So that the next leader need not wait. The campaign must have stopped.
    pub async fn resign(&self) {
        self.holder.send_replace(None);
        let resign = async {
            loop {
                match self.vacate().await {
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

    async fn vacate(&self) -> kube::Result<()> {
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
    use crate::stand_in::{client, refusal};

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
        let (now, ours) = (Instant::now(), Standing::Leader(Term(1)));
        let later = now + Duration::from_secs(3600);
        for (meanwhile, goes_on) in [
            ((ours, later), true),
            ((ours, now), false),
            ((Standing::Leader(Term(3)), later), false),
            ((Standing::Standby, later), false),
        ] {
            let (results, office) = watch::channel((ours, later));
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
            let done = Office(office).during(Term(1), work).await;
            assert_eq!((done.is_some(), went_on), (goes_on, goes_on), "{meanwhile:?}");
        }
    }

    #[tokio::test]
    async fn resigning_gets_past_a_renewal_that_was_under_way() {
        let (written, writes) = std::sync::mpsc::channel();
        let mut conflict = Some(refusal(409));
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
