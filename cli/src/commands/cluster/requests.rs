//! `quarantine` and `retry`: annotations on the bundle, and the wait for the operator to act on them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value as Json, json};
use telltale_core::text::shorten;
use telltale_crds::requests::{QUARANTINE, RETRY};
use telltale_crds::{CheckerBundle, CheckerRollout};

use crate::cluster::json::{items, key};
use crate::cluster::lookup::BundleObjects;
use crate::cluster::{ClusterContext, connect, lookup};
use crate::output::document::{Document, Style};
use crate::output::warn_escaped;

/// The operator reads 256 bytes of a value, and the time must be among them.
const REASON_BYTES: usize = 200;
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const UNCONFIRMED: u8 = 1;

#[derive(clap::Args)]
pub struct Args {
    /// A CheckerBundle's name, or BUNDLE.CHECKER
    bundle: String,
    /// One of its checkers
    checker: Option<String>,
    /// How long to wait for the operator to act; 0 does not wait
    #[arg(long, value_name = "DURATION", value_parser = connect::duration, default_value = "15s")]
    timeout: Duration,
}

#[derive(clap::Args)]
pub struct QuarantineArgs {
    #[command(flatten)]
    target: Args,
    /// Why, for whoever finds it quarantined
    #[arg(long)]
    reason: Option<String>,
}

#[derive(Debug)]
enum OperatorRequest {
    Quarantine(String),
    Retry(String),
}

impl OperatorRequest {
    /// The operator acts only on a new value, so the value includes the time.
    fn quarantine(reason: Option<&str>, now: Timestamp) -> OperatorRequest {
        OperatorRequest::Quarantine(format!(
            "{} ({now:.3})",
            shorten(reason.unwrap_or("no reason given").into(), REASON_BYTES)
        ))
    }

    fn patch(&self, checker: &str) -> Json {
        let quarantine = format!("{QUARANTINE}{checker}");
        let retry = format!("{RETRY}{checker}");
        let annotations = match self {
            OperatorRequest::Quarantine(value) => json!({quarantine: value}),
            OperatorRequest::Retry(value) => json!({retry: value, quarantine: null}),
        };
        json!({"metadata": {"annotations": annotations}})
    }

    /// Reads only `status.handled`, so that the kill switch works with an operator of any version.
    fn is_handled(&self, rollout: &Json) -> bool {
        let handled = &rollout["status"]["handled"];
        match self {
            OperatorRequest::Quarantine(value) => handled["quarantine"] == **value,
            OperatorRequest::Retry(value) => handled["retry"] == **value,
        }
    }
}

pub fn quarantine(args: &QuarantineArgs, cluster: &ClusterContext) -> Result<u8> {
    send(&args.target, cluster, &OperatorRequest::quarantine(args.reason.as_deref(), Timestamp::now()))
}

pub fn retry(args: &Args, cluster: &ClusterContext) -> Result<u8> {
    send(args, cluster, &OperatorRequest::Retry(format!("{:.3}", Timestamp::now())))
}

fn send(args: &Args, cluster: &ClusterContext, request: &OperatorRequest) -> Result<u8> {
    let api = &cluster.api;
    let hints = &cluster.hints;
    let (name, checker) = match &args.checker {
        Some(checker) => (lookup::strip_kind(&args.bundle), checker.as_str()),
        None => lookup::strip_kind(&args.bundle).rsplit_once('.').context("name a checker too: BUNDLE CHECKER")?,
    };
    let stored = BundleObjects::of(api, lookup::find::<CheckerBundle>(api, cluster.scope(), name)?)?;
    // A checker may run though an invalid spec lacks it, or be in the spec and not run yet.
    let mut known = stored.checkers();
    known.extend(items(&stored.bundle["spec"]["checkers"]).filter_map(|checker| checker["name"].as_str()));
    lookup::ensure_checker(name, checker, &known)?;
    let namespace = key(&stored.bundle).0;
    let full_name = format!("{name}.{checker}");
    let bundle = api.merge::<CheckerBundle>(namespace, name, &request.patch(checker))?;

    let acted = await_operator(cluster, namespace, &full_name, request, args.timeout);
    let was_quarantined = stored.rollouts.iter().any(|it| key(it).1 == full_name && is_quarantined(it));
    let mut document = Document::default();
    match (request, &acted) {
        (_, None) => document.push_plain(format!("The request for {full_name} is recorded.")),
        (OperatorRequest::Quarantine(_), Some(_)) => {
            document.push(
                Style::Success.of(format!("{full_name} is quarantined: it runs in Shadow only, and does not page.")),
            );
            document.push_plain(format!(
                "To release it: {}",
                hints.telltale(namespace, &format!("retry {name} {checker}"))
            ));
        }
        (OperatorRequest::Retry(_), Some(rollout)) => {
            let outcome = if was_quarantined { "is released" } else { "was not quarantined" };
            let stage = rollout["status"]["newest"]["stage"]["name"].as_str().unwrap_or_default();
            document.push_plain(format!("{full_name} {outcome}, and is at stage {stage}."));
            document.push_plain("Findings that are marked false by now no longer count toward quarantine.");
            if !was_quarantined {
                document.push_plain("Any operations that were new to it are now taken as harmless.");
                document
                    .push_plain("If one of them writes, it can now page falsely: give it a rule, or quarantine it.");
            }
        }
    }
    cluster.format().show(&document, &bundle)?;
    if acted.is_some() || args.timeout.is_zero() {
        return Ok(0);
    }
    let risk =
        if matches!(request, OperatorRequest::Quarantine(_)) { "IT MAY STILL PAGE" } else { "nothing has changed yet" };
    warn_escaped(&format!(
        "warning: the operator has not acted within {:?}, so {risk}. The request stands.",
        args.timeout
    ));
    warn_escaped(&format!("To see why: {}", hints.telltale(namespace, &format!("doctor {name}"))));
    Ok(UNCONFIRMED)
}

fn is_quarantined(rollout: &Json) -> bool {
    ["newest", "incumbent"].iter().any(|role| rollout["status"][role]["quarantine"].is_object())
}

/// Polls until the operator has handled the request. The request is stored by now, so a failed poll is ignored.
fn await_operator(
    cluster: &ClusterContext,
    namespace: &str,
    name: &str,
    request: &OperatorRequest,
    most: Duration,
) -> Option<Json> {
    let began = Instant::now();
    while began.elapsed() < most {
        match cluster.api.get::<CheckerRollout>(Some(namespace), name) {
            Ok(Some(rollout)) if request.is_handled(&rollout) => return Some(rollout),
            _ => std::thread::sleep(POLL_INTERVAL),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quarantine_is_new_each_time_within_what_the_operator_reads() {
        let value = |millisecond| {
            let request =
                OperatorRequest::quarantine(Some(&"é".repeat(300)), Timestamp::from_millisecond(millisecond).unwrap());
            request.patch("a")["metadata"]["annotations"]["quarantine.telltale.dev/a"].as_str().unwrap().to_owned()
        };
        assert_ne!(value(1), value(2));
        assert!(value(1).len() <= 256);
    }

    #[test]
    fn a_retry_removes_the_quarantine_and_only_its_own_value_confirms_it() {
        let request = OperatorRequest::Retry("now".into());
        let annotations = json!({"retry.telltale.dev/a": "now", "quarantine.telltale.dev/a": null});
        assert_eq!(request.patch("a"), json!({"metadata": {"annotations": annotations}}));
        let confirms = |value| request.is_handled(&json!({"status": {"handled": {"retry": value}}}));
        assert_eq!(["now", "earlier"].map(confirms), [true, false]);
    }
}
