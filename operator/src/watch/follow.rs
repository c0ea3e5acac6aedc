//! kube's watcher, made to get over what it would not by itself: a list that never answers, and a version that the API
//! server can no longer watch from. Its own back-off starts again with each list, so this has another.

use std::time::Duration;

use futures::StreamExt;
use kube::Api;
use kube::api::DynamicObject;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::time::{Instant, sleep, timeout};

const PAGE_SIZE: u32 = 100;
/// Each watch is begun again this often, from where it was. So one whose connection died in silence lags no longer.
const WATCH_SECONDS: u32 = 30;
/// After this long with no failure, the next one gets the first pause again.
const CALM: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Patience {
    page: Duration,
    /// A watch from a version that is too new, as after etcd is restored, is accepted and says nothing.
    silence: Duration,
    first_pause: Duration,
    longest_pause: Duration,
}

impl Patience {
    pub const USUAL: Patience = Patience {
        // The API server gives up on a request after a minute.
        page: Duration::from_secs(65),
        silence: Duration::from_secs(600),
        first_pause: Duration::from_millis(500),
        longest_pause: Duration::from_secs(8),
    };
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("a page of the list did not come in time")]
    Unanswered,
    #[error(transparent)]
    Watcher(#[from] watcher::Error),
}

impl Failure {
    /// 410 is for a version that is too old, and 504 for one that the API server has not reached.
    fn needs_new_list(&self) -> bool {
        use watcher::Error::{WatchError, WatchFailed, WatchStartFailed};
        match self {
            Failure::Unanswered => true,
            Failure::Watcher(
                WatchError(status) | WatchStartFailed(kube::Error::Api(status)) | WatchFailed(kube::Error::Api(status)),
            ) => matches!(status.code, 410 | 504),
            Failure::Watcher(_) => false,
        }
    }
}

/// Never ends.
pub async fn follow(
    api: Api<DynamicObject>,
    patience: Patience,
    mut take: impl FnMut(Result<Event<DynamicObject>, Failure>),
) {
    let begin = || watcher(api.clone(), watcher::Config::default().page_size(PAGE_SIZE).timeout(WATCH_SECONDS)).boxed();
    let (mut events, mut is_listing) = (begin(), true);
    let (mut pause, mut failed_at) = (patience.first_pause, Instant::now());
    loop {
        let next = timeout(if is_listing { patience.page } else { patience.silence }, events.next()).await;
        if next.is_err() && !is_listing {
            (events, is_listing) = (begin(), true);
            continue;
        }
        match next.ok().flatten().ok_or(Failure::Unanswered).and_then(|event| Ok(event?)) {
            Ok(event) => {
                is_listing = matches!(event, Event::Init | Event::InitApply(_));
                take(Ok(event.modify(|object| object.metadata.managed_fields = None)));
            }
            Err(failure) => {
                if failure.needs_new_list() {
                    (events, is_listing) = (begin(), true);
                }
                take(Err(failure));
                if failed_at.elapsed() >= CALM {
                    pause = patience.first_pause;
                }
                sleep(pause).await;
                (pause, failed_at) = (patience.longest_pause.min(pause * 2), Instant::now());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Namespace;
    use kube::ResourceExt;
    use kube::api::ApiResource;
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::stand_in::{client, refusal};

    fn page(name: &str, next: Option<&str>) -> Option<(u16, Json)> {
        let metadata = json!({"resourceVersion": "7", "continue": next});
        Some((200, json!({"metadata": metadata, "items": [{"metadata": {"name": name}}]})))
    }

    #[tokio::test]
    async fn a_whole_new_list_follows_whatever_leaves_the_watch_with_no_way_on() {
        let in_stream = |code| Some((200, json!({"type": "ERROR", "object": refusal(code).1})));
        for (case, replies) in [
            ("a watch is refused as too old", vec![page("old", None), Some(refusal(410))]),
            ("a watch is ended as too old", vec![page("old", None), in_stream(410)]),
            ("a watch is ended as too new", vec![page("old", None), in_stream(504)]),
            ("a watch stays silent", vec![page("old", None), None]),
            ("a list expires between pages", vec![page("old", Some("more")), Some(refusal(410))]),
            ("a page never comes", vec![page("old", Some("more")), None]),
        ] {
            let mut replies = replies.into_iter();
            let client = client(move |_, url, _| {
                replies.next().unwrap_or_else(|| match url {
                    _ if url.contains("watch=true") => None,
                    _ if url.contains("continue=") => page("b", None),
                    _ => page("a", Some("more")),
                })
            });
            let api = Api::all_with(client, &ApiResource::erase::<Namespace>(&()));
            let patience = Patience {
                page: Duration::from_millis(500),
                // Where a reply is enough, silence must not come to the rescue.
                silence: if case.ends_with("silent") { Duration::from_millis(100) } else { Duration::MAX },
                first_pause: Duration::ZERO,
                longest_pause: Duration::ZERO,
            };
            let (lists, mut listed) = tokio::sync::watch::channel(Vec::new());
            let mut names = Vec::new();
            let following = tokio::spawn(follow(api, patience, move |event| match event {
                Ok(Event::Init) => names.clear(),
                Ok(Event::InitApply(object)) => names.push(object.name_any()),
                Ok(Event::InitDone) => drop(lists.send_replace(names.clone())),
                _ => {}
            }));
            let relisted = timeout(Duration::from_secs(20), listed.wait_for(|names| *names == ["a", "b"])).await;
            assert!(relisted.is_ok_and(|names| names.is_ok()), "{case}");
            following.abort();
        }
    }
}
