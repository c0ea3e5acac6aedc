//! What a release has stored or sent must open whole in every later one. Files under `released/` are only ever added.
#![cfg(test)]

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use telltale_admission::ValidBundle;
use telltale_crds::{Approval, CheckerBundle, CheckerRollout, Finding};
use telltale_engine::Batch;
use telltale_protocol::{ToOperator, ToSidecar};

/// The JSON values in every release's file of this name.
fn released(name: &str) -> Vec<Json> {
    let releases = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released")).unwrap();
    let texts = releases.map(|release| std::fs::read_to_string(release.unwrap().path().join(name)).unwrap());
    let values: Vec<Json> = texts.flat_map(|text| serde_json::from_str::<Vec<Json>>(&text).unwrap()).collect();
    assert!(!values.is_empty(), "{name}");
    values
}

fn assert_kept(old: &Json, new: &Json, path: &str) {
    match old {
        Json::Object(fields) => {
            fields.iter().for_each(|(name, old)| assert_kept(old, &new[name], &format!("{path}.{name}")))
        }
        Json::Array(items) => {
            (0..).zip(items).for_each(|(at, old)| assert_kept(old, &new[at], &format!("{path}[{at}]")))
        }
        Json::Number(number) => assert_eq!(number.as_f64(), new.as_f64(), "{path}"),
        _ => assert_eq!(old, new, "{path}"),
    }
}

fn assert_opens_whole<T: DeserializeOwned + Serialize>(old: &Json) {
    assert_kept(old, &json!(serde_json::from_str::<T>(&old.to_string()).unwrap()), std::any::type_name::<T>());
}

#[test]
fn stored_objects_open_whole() {
    for object in released("objects.json") {
        match object["kind"].as_str().unwrap() {
            "Approval" => assert_opens_whole::<Approval>(&object),
            "CheckerBundle" => assert_opens_whole::<CheckerBundle>(&object),
            "CheckerRollout" => assert_opens_whole::<CheckerRollout>(&object),
            _ => assert_opens_whole::<Finding>(&object),
        }
    }
}

#[test]
fn a_checker_keeps_the_revision_that_its_evidence_is_stored_under() {
    let objects = released("objects.json");
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    let bundles = of_kind("CheckerBundle").map(|bundle| ValidBundle::new("b", &bundle["spec"]).unwrap().compiled);
    let revisions: Vec<String> =
        bundles.flat_map(|bundle| bundle.checkers.iter().map(|it| bundle.revision(it)).collect::<Vec<_>>()).collect();
    let stored: Vec<_> =
        of_kind("CheckerRollout").map(|rollout| rollout["spec"]["revision"].as_str().unwrap()).collect();
    assert!(!stored.is_empty() && stored.iter().all(|old| revisions.iter().any(|new| new == old)), "{stored:?}");
}

#[test]
fn messages_are_still_understood() {
    released("orders.json").iter().for_each(assert_opens_whole::<ToSidecar>);
    released("reports.json").iter().for_each(assert_opens_whole::<ToOperator>);
    released("batches.json").iter().for_each(assert_opens_whole::<Batch>);
}
