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

use crate::metrics::Metrics;

/// Room for a decision on every checker of a few of the largest bundles.
const MAX_QUEUED: usize = 2048;
/// Under the API's limit of 1 KiB.
const MAX_NOTE_BYTES: usize = 1000;
/// Long enough for the client to wait out a few 429s.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct EventPublisher {
    queue: mpsc::Sender<(ObjectReference, Event)>,
    metrics: Arc<Metrics>,
}

impl EventPublisher {
    /// Also returns the task that publishes. It ends once every publisher is dropped and the queue is empty.
    pub fn new(client: Client, instance: String, metrics: Arc<Metrics>) -> (EventPublisher, impl Future<Output = ()>) {
        let (queue, mut waiting) = mpsc::channel::<(ObjectReference, Event)>(MAX_QUEUED);
        let reporter = Reporter { controller: "telltale.dev/operator".into(), instance: Some(instance) };
        let publisher = EventPublisher { queue, metrics: metrics.clone() };
        let publish = async move {
            while let Some((regarding, event)) = waiting.recv().await {
                // A recorder that is kept folds an Event into an earlier one with the same reason, and loses its
                // figures.
                let recorder = Recorder::new(client.clone(), reporter.clone());
                let cause = match timeout(TIMEOUT, recorder.publish(&event, &regarding)).await {
                    Ok(Ok(())) => continue,
                    // The client asked again, and the first request had been stored.
                    Ok(Err(kube::Error::Api(status))) if status.code == 409 => continue,
                    Ok(Err(cause)) => cause.to_string(),
                    Err(_) => "timed out".into(),
                };
                metrics.events_dropped.inc();
                warn!("cannot publish an Event: {cause}");
            }
        };
        (publisher, publish)
    }

    /// The Event is about the bundle, which is what users describe, for as long as there is one.
    pub fn publish(&self, bundle: Option<&ObjectReference>, rollout: &ObjectReference, checker: &str, notice: Notice) {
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
            self.metrics.events_dropped.inc();
            warn!("{MAX_QUEUED} Events wait to be published, so that one is only in this log");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::mock::{client, error_status};

    #[tokio::test]
    async fn an_event_that_is_refused_or_finds_no_room_is_counted() {
        let metrics = Arc::new(Metrics::default());
        let mut forbidden = Some(error_status(403));
        let client = client(move |_, _, event| forbidden.take().or(Some((201, event))));
        let (publisher, publish) = EventPublisher::new(client, "me".into(), metrics.clone());
        for _ in 0..MAX_QUEUED + 2 {
            let notice = Notice { reason: "Promoted", message: String::new(), is_warning: false };
            publisher.publish(None, &ObjectReference::default(), "c", notice);
        }
        drop(publisher);
        publish.await;
        assert!(metrics.render().unwrap().contains("\ntelltale_operator_events_dropped_total 3\n"));
    }
}
