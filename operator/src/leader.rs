//! Runs the controller for as long as this replica leads.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;

use crate::announcer::Announcer;
use crate::controller::{Controller, Store};
use crate::leadership::{Office, Standing, Term};
use crate::link::Hub;
use crate::metrics::Exposition;
use crate::watch::{Caches, ShardAccount};

const TICK: Duration = Duration::from_secs(1);
/// A change to a bundle, such as a quarantine, cuts the wait down to this.
const SHORTEST_TICK: Duration = Duration::from_millis(200);

pub struct Leader {
    pub client: Client,
    pub announcer: Announcer,
    pub caches: Caches,
    pub hub: Arc<Hub>,
    pub exposition: Arc<Exposition>,
    pub shards: ShardAccount,
    pub office: Office,
}

impl Leader {
    /// Goes on until `stop` ends, which it heeds between ticks. Gives the controller, if there is one, and its term.
    pub async fn run<T>(&self, stop: impl Future<Output = T>) -> (T, Option<(Term, Controller)>) {
        let mut stop = std::pin::pin!(stop);
        let (mut leading, mut last_term) = (None::<(Term, Controller)>, None);
        loop {
            let (standing, edit) = (self.office.standing(), self.caches.bundles.next_change());
            // A replica that leads again starts from what is stored, since another may have led meanwhile.
            if leading.take_if(|(term, _)| standing != Standing::Leader(*term)).is_some() {
                self.hub.close();
            }
            match standing {
                Standing::Leader(term) => {
                    if last_term.replace(term) != Some(term) {
                        self.hub.forget();
                    }
                    let (_, controller) = leading.get_or_insert_with(|| (term, self.controller()));
                    if self.office.during(term, controller.tick(false)).await.is_none() {
                        leading = None;
                        self.hub.close();
                    }
                }
                Standing::Standby => {
                    self.hub.forget();
                    self.exposition.replace(Vec::new());
                }
                // While nobody leads, the last readings stay, so that an outage of the API server ends no page.
                Standing::Adrift => {}
            }
            self.exposition.set_leading(leading.is_some());
            tokio::select! {
                () = tokio::time::sleep(TICK) => {}
                _ = futures::future::join(edit, tokio::time::sleep(SHORTEST_TICK)) => {}
                why = &mut stop => return (why, leading),
            }
        }
    }

    /// Stores what could otherwise wait, unless the term ends first.
    pub async fn hand_over(self, leading: Option<(Term, Controller)>) {
        // First, so that no report is taken that will not be stored.
        self.hub.close();
        if let Some((term, mut controller)) = leading {
            self.office.during(term, controller.tick(true)).await;
        }
    }

    fn controller(&self) -> Controller {
        let store = Store::new(self.client.clone(), self.announcer.clone());
        Controller::new(store, self.caches.clone(), self.hub.clone(), self.exposition.clone(), self.shards.clone())
    }
}
