//! kube's watcher, made to get over what it would not by itself: a list that never answers, and a version that the API
//! server can no longer watch from. kube's `StreamBackoff` starts again with each list, even one that
//! fails, so the back-off is applied here.

use std::time::Duration;

use futures::StreamExt;
use kube::Api;
use kube::api::DynamicObject;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use telltale_net::Backoff;
use tokio::time::{Instant, timeout};

const PAGE_SIZE: u32 = 100;
/// Each watch is begun again this often, from where it was. A watch whose connection died in silence lags no longer
/// than this.
const WATCH_SECONDS: u32 = 30;
/// After this long with no failure, the back-off starts again.
const BACKOFF_RESET: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct WatchTimeouts {
    page: Duration,
    /// A watch from a version that is too new, as after etcd is restored, is accepted and says nothing.
    silence: Duration,
    first_retry_delay: Duration,
    longest_retry_delay: Duration,
}

impl WatchTimeouts {
    pub const DEFAULT: WatchTimeouts = WatchTimeouts {
        // The API server gives up on a request after a minute.
        page: Duration::from_secs(65),
        silence: Duration::from_secs(600),
        first_retry_delay: Duration::from_millis(500),
        longest_retry_delay: Duration::from_secs(8),
    };
}

#[derive(Debug, thiserror::Error)]
pub enum WatchFailure {
    #[error("a page of the list did not come in time")]
    ListTimedOut,
    #[error(transparent)]
    Watcher(#[from] watcher::Error),
}

impl WatchFailure {
    /// 410 is for a version that is too old, and 504 for one that the API server has not reached.
    fn needs_new_list(&self) -> bool {
        use watcher::Error::{WatchError, WatchFailed, WatchStartFailed};
        match self {
            WatchFailure::ListTimedOut => true,
            WatchFailure::Watcher(
                WatchError(status) | WatchStartFailed(kube::Error::Api(status)) | WatchFailed(kube::Error::Api(status)),
            ) => matches!(status.code, 410 | 504),
            WatchFailure::Watcher(_) => false,
        }
    }
}

/// Lists and watches for ever.
pub async fn watch_forever(
    api: Api<DynamicObject>,
    timeouts: WatchTimeouts,
    mut on_event: impl FnMut(Result<Event<DynamicObject>, WatchFailure>),
) {
    let config = watcher::Config::default().page_size(PAGE_SIZE).timeout(WATCH_SECONDS);
    let begin = || watcher(api.clone(), config.clone()).modify(|object| object.metadata.managed_fields = None).boxed();
    let mut events = begin();
    let mut is_listing = true;
    let mut backoff = Backoff::new(timeouts.first_retry_delay, timeouts.longest_retry_delay);
    let mut failed_at = Instant::now();
    loop {
        let next = timeout(if is_listing { timeouts.page } else { timeouts.silence }, events.next()).await;
        if next.is_err() && !is_listing {
            events = begin();
            is_listing = true;
            continue;
        }
        match next.ok().flatten().ok_or(WatchFailure::ListTimedOut).and_then(|event| Ok(event?)) {
            Ok(event) => {
                is_listing = matches!(event, Event::Init | Event::InitApply(_));
                on_event(Ok(event));
            }
            Err(error) => {
                if error.needs_new_list() {
                    events = begin();
                    is_listing = true;
                }
                on_event(Err(error));
                if failed_at.elapsed() >= BACKOFF_RESET {
                    backoff.reset();
                }
                backoff.wait().await;
                failed_at = Instant::now();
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
    use crate::k8s::mock::{client, error_status};

    fn page(name: &str, next: Option<&str>) -> Option<(u16, Json)> {
        let metadata = json!({"resourceVersion": "7", "continue": next});
        Some((200, json!({"metadata": metadata, "items": [{"metadata": {"name": name}}]})))
    }

    #[tokio::test]
    async fn a_whole_new_list_follows_whatever_leaves_the_watch_with_no_way_on() {
        let in_stream = |code| Some((200, json!({"type": "ERROR", "object": error_status(code).1})));
        for (case, replies) in [
            ("a watch is refused as too old", vec![page("old", None), Some(error_status(410))]),
            ("a watch is ended as too old", vec![page("old", None), in_stream(410)]),
            ("a watch is ended as too new", vec![page("old", None), in_stream(504)]),
            ("a watch stays silent", vec![page("old", None), None]),
            ("a list expires between pages", vec![page("old", Some("more")), Some(error_status(410))]),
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
            let timeouts = WatchTimeouts {
                page: Duration::from_millis(500),
                // Where a reply is enough, silence must not come to the rescue.
                silence: if case.ends_with("silent") { Duration::from_millis(100) } else { Duration::MAX },
                first_retry_delay: Duration::ZERO,
                longest_retry_delay: Duration::ZERO,
            };
            let (lists, mut listed) = tokio::sync::watch::channel(Vec::new());
            let mut names = Vec::new();
            let watching = tokio::spawn(watch_forever(api, timeouts, move |event| match event {
                Ok(Event::Init) => names.clear(),
                Ok(Event::InitApply(object)) => names.push(object.name_any()),
                Ok(Event::InitDone) => drop(lists.send_replace(names.clone())),
                _ => {}
            }));
            let relisted = timeout(Duration::from_secs(20), listed.wait_for(|names| *names == ["a", "b"])).await;
            assert!(relisted.is_ok_and(|names| names.is_ok()), "{case}");
            watching.abort();
        }
    }
}
