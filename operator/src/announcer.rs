//! Publishes decisions as Kubernetes Events, without ever holding the controller up.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use telltale_core::text::{printable, shorten};
use telltale_rollout::Notice;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tracing::{info, warn};

use crate::metrics::{Exposition, Family};

/// Room for a decision on every checker of a few of the largest bundles.
const MAX_WAITING: usize = 2048;
/// Under the API's limit of 1 KiB.
const MAX_NOTE_BYTES: usize = 1000;
/// With room for the client to wait out a few 429s.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Announcer {
    queue: mpsc::Sender<(ObjectReference, Event)>,
    exposition: Arc<Exposition>,
}

impl Announcer {
    /// Also gives the work of publishing, which ends once every announcer is dropped and all is published.
    pub fn new(client: Client, instance: String, exposition: Arc<Exposition>) -> (Announcer, impl Future<Output = ()>) {
        let (queue, mut waiting) = mpsc::channel::<(ObjectReference, Event)>(MAX_WAITING);
        let reporter = Reporter { controller: "telltale.dev/operator".into(), instance: Some(instance) };
        exposition.count(Family::EventsDropped, &[], 0);
        let announcer = Announcer { queue, exposition: exposition.clone() };
        let publish = async move {
            while let Some((regarding, event)) = waiting.recv().await {
                // A recorder that is kept folds an Event into an earlier one with the same reason, and loses its figures.
                let recorder = Recorder::new(client.clone(), reporter.clone());
                let cause = match timeout(TIMEOUT, recorder.publish(&event, &regarding)).await {
                    Ok(Ok(())) => continue,
                    // The client asked again, and the first request had been stored.
                    Ok(Err(kube::Error::Api(status))) if status.code == 409 => continue,
                    Ok(Err(cause)) => cause.to_string(),
                    Err(_) => "timed out".into(),
                };
                exposition.count(Family::EventsDropped, &[], 1);
                warn!("cannot publish an Event: {cause}");
            }
        };
        (announcer, publish)
    }

    /// The Event is about the bundle, which is what users describe, for as long as there is one.
    pub fn announce(&self, bundle: Option<&ObjectReference>, rollout: &ObjectReference, checker: &str, notice: Notice) {
        let note = shorten(printable(&format!("checker {checker}: {}", notice.message)), MAX_NOTE_BYTES);
        info!(namespace = rollout.namespace, rollout = rollout.name, "{}: {note}", notice.reason);
        let event = Event {
            type_: if notice.is_warning { EventType::Warning } else { EventType::Normal },
            reason: notice.reason.into(),
            note: Some(note),
            action: "Decide".into(),
            secondary: bundle.map(|_| rollout.clone()),
        };
        if self.queue.try_send((bundle.unwrap_or(rollout).clone(), event)).is_err() {
            self.exposition.count(Family::EventsDropped, &[], 1);
            warn!("{MAX_WAITING} Events wait to be published, so that one is only in this log");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stand_in::{client, refusal};

    #[tokio::test]
    async fn an_event_that_is_refused_or_finds_no_room_is_counted() {
        let (exposition, mut forbidden) = (Arc::new(Exposition::default()), Some(refusal(403)));
        let client = client(move |_, _, event| forbidden.take().or(Some((201, event))));
        let (announcer, publish) = Announcer::new(client, "me".into(), exposition.clone());
        for _ in 0..MAX_WAITING + 2 {
            let notice = Notice { reason: "Promoted", message: String::new(), is_warning: false };
            announcer.announce(None, &ObjectReference::default(), "c", notice);
        }
        drop(announcer);
        publish.await;
        assert!(exposition.render().unwrap().contains("\ntelltale_operator_events_dropped_total 3\n"));
    }
}
