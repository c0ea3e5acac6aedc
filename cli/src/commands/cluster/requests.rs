//! `quarantine` and `retry`: annotations on the bundle, and the wait for the operator to act on them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value as Json, json};
use telltale_core::text::shorten;
use telltale_crds::requests::{QUARANTINE, RETRY};
use telltale_crds::{CheckerBundle, CheckerRollout};

use crate::cluster::json::{items, key};
use crate::cluster::lookup::Stored;
use crate::cluster::{Session, connect, lookup};
use crate::output::document::{Page, Tone};
use crate::output::remark;

/// The operator reads 256 bytes of a value, and the time must be among them.
const REASON_BYTES: usize = 200;
const LOOK_EVERY: Duration = Duration::from_millis(250);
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
enum Request {
    Quarantine(String),
    Retry(String),
}

impl Request {
    /// The operator acts only on a value that is new, which the time makes it.
    fn quarantine(reason: Option<&str>, now: Timestamp) -> Request {
        Request::Quarantine(format!("{} ({now:.3})", shorten(reason.unwrap_or("no reason given").into(), REASON_BYTES)))
    }

    fn patch(&self, checker: &str) -> Json {
        let (quarantine, retry) = (format!("{QUARANTINE}{checker}"), format!("{RETRY}{checker}"));
        let annotations = match self {
            Request::Quarantine(value) => json!({quarantine: value}),
            Request::Retry(value) => json!({retry: value, quarantine: null}),
        };
        json!({"metadata": {"annotations": annotations}})
    }

    /// It reads no more of the status than this, so that the kill switch works with an operator of any version.
    fn is_handled(&self, rollout: &Json) -> bool {
        let handled = &rollout["status"]["handled"];
        match self {
            Request::Quarantine(value) => handled["quarantine"] == **value,
            Request::Retry(value) => handled["retry"] == **value,
        }
    }
}

pub fn quarantine(args: &QuarantineArgs, session: &Session) -> Result<u8> {
    send(&args.target, session, &Request::quarantine(args.reason.as_deref(), Timestamp::now()))
}

pub fn retry(args: &Args, session: &Session) -> Result<u8> {
    send(args, session, &Request::Retry(format!("{:.3}", Timestamp::now())))
}

fn send(args: &Args, session: &Session, request: &Request) -> Result<u8> {
    let (api, voice) = (&session.api, &session.voice);
    let (name, checker) = match &args.checker {
        Some(checker) => (lookup::bare(&args.bundle), checker.as_str()),
        None => lookup::bare(&args.bundle).rsplit_once('.').context("name a checker too: BUNDLE CHECKER")?,
    };
    let stored = Stored::of(api, lookup::find::<CheckerBundle>(api, session.scope(), name)?)?;
    // One may run that an invalid spec has lost, and one may be in the spec that does not run yet.
    let mut known = stored.checkers();
    known.extend(items(&stored.bundle["spec"]["checkers"]).filter_map(|checker| checker["name"].as_str()));
    lookup::ensure_checker(name, checker, &known)?;
    let (namespace, full_name) = (key(&stored.bundle).0, format!("{name}.{checker}"));
    let bundle = api.merge::<CheckerBundle>(namespace, name, &request.patch(checker))?;

    let acted = await_operator(session, namespace, &full_name, request, args.timeout);
    let was_quarantined = stored.rollouts.iter().any(|it| key(it).1 == full_name && is_quarantined(it));
    let mut page = Page::default();
    match (request, &acted) {
        (_, None) => page.say(format!("The request for {full_name} is recorded.")),
        (Request::Quarantine(_), Some(_)) => {
            page.push(Tone::Good.of(format!("{full_name} is quarantined: it runs in Shadow only, and does not page.")));
            page.say(format!("To release it: {}", voice.telltale(namespace, &format!("retry {name} {checker}"))));
        }
        (Request::Retry(_), Some(rollout)) => {
            let outcome = if was_quarantined { "is released" } else { "was not quarantined" };
            let stage = rollout["status"]["newest"]["stage"]["name"].as_str().unwrap_or_default();
            page.say(format!("{full_name} {outcome}, and is at stage {stage}."));
            page.say("Findings that are marked false by now no longer count toward quarantine.");
        }
    }
    session.format().show(&page, &bundle)?;
    if acted.is_some() || args.timeout.is_zero() {
        return Ok(0);
    }
    let risk = if matches!(request, Request::Quarantine(_)) { "IT MAY STILL PAGE" } else { "nothing has changed yet" };
    remark(&format!("warning: the operator has not acted within {:?}, so {risk}. The request stands.", args.timeout));
    remark(&format!("To see why: {}", voice.telltale(namespace, &format!("doctor {name}"))));
    Ok(UNCONFIRMED)
}

fn is_quarantined(rollout: &Json) -> bool {
    ["newest", "incumbent"].iter().any(|role| rollout["status"][role]["quarantine"].is_object())
}

/// The request is made by now, so a look that fails is only a look that saw nothing.
fn await_operator(session: &Session, namespace: &str, name: &str, request: &Request, most: Duration) -> Option<Json> {
    let began = Instant::now();
    while began.elapsed() < most {
        match session.api.get::<CheckerRollout>(Some(namespace), name) {
            Ok(Some(rollout)) if request.is_handled(&rollout) => return Some(rollout),
            _ => std::thread::sleep(LOOK_EVERY),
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
                Request::quarantine(Some(&"é".repeat(300)), Timestamp::from_millisecond(millisecond).unwrap());
            request.patch("a")["metadata"]["annotations"]["quarantine.telltale.dev/a"].as_str().unwrap().to_owned()
        };
        assert_ne!(value(1), value(2));
        assert!(value(1).len() <= 256);
    }

    #[test]
    fn a_retry_removes_the_quarantine_and_only_its_own_value_confirms_it() {
        let request = Request::Retry("now".into());
        let annotations = json!({"retry.telltale.dev/a": "now", "quarantine.telltale.dev/a": null});
        assert_eq!(request.patch("a"), json!({"metadata": {"annotations": annotations}}));
        let confirms = |value| request.is_handled(&json!({"status": {"handled": {"retry": value}}}));
        assert_eq!(["now", "earlier"].map(confirms), [true, false]);
    }
}
