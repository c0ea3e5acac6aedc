//! Which pods get a tap, and in which form.

use std::sync::Arc;

use serde_json::from_value;
use telltale_core::spec::WireProtocol;

use super::tests::{admit, pod};
use super::*;

fn under(level: Option<&str>) -> Surroundings {
    let tap = TapRequest { ports: [(6379, WireProtocol::Redis)].into(), pod_security: level.map(String::from) };
    Surroundings { tap, ..Default::default() }
}

fn application(capabilities: Json) -> Json {
    let resources = json!({"limits": {"cpu": "1", "memory": "100Mi"}});
    let container = json!({"name": "app", "resources": resources, "securityContext": {"capabilities": capabilities}});
    pod(json!({}), &json!({"initContainers": [], "containers": [container]}))
}

fn names(pod: &Json) -> Vec<&str> {
    items(&pod["spec"], "initContainers").map(|container| container["name"].as_str().unwrap()).collect()
}

fn refusal(pod: &Json) -> Option<SkipCause> {
    Some(Skipped::of_tap(&from_value(pod["metadata"]["annotations"].clone()).unwrap())?.cause)
}

#[test]
fn the_tap_asks_for_its_capability_only_in_a_form_that_is_known_to_be_allowed() {
    let hardened = json!({"drop": ["ALL"]});
    for (level, own, form) in [
        (Some("privileged"), &hardened, "added"),
        (Some("baseline"), &hardened, "kept"),
        (Some("restricted"), &hardened, "none"),
        (Some("misspelt"), &hardened, "none"),
        (None, &hardened, "none"),
        (None, &json!({"drop": ["net_raw"]}), "none"),
        (None, &json!({}), "kept"),
        (None, &json!({"drop": ["ALL"], "add": ["NET_RAW"]}), "added"),
    ] {
        let (pod, _) = admit(&[], &under(level), application(own.clone()));
        let capabilities = &pod["spec"]["initContainers"][1]["securityContext"]["capabilities"];
        match form {
            "added" => assert_eq!(*capabilities, json!({"add": ["NET_RAW"], "drop": ["ALL"]})),
            "kept" => assert!(capabilities["add"].is_null() && items(capabilities, "drop").count() == 13),
            _ => assert_eq!((names(&pod), refusal(&pod)), (vec![CONTAINER], Some(SkipCause::PodSecurity))),
        }
        assert!(admit(&[], &under(level), pod).1.patch.is_empty(), "a second call changes nothing");
    }
}

#[test]
fn the_tap_starts_before_the_application_and_has_no_token_or_probe() {
    let mut given = application(json!({}));
    given["spec"]["initContainers"] =
        json!([{"name": "restore", "resources": given["spec"]["containers"][0]["resources"]}]);
    let (pod, _) = admit(&[], &under(None), given.clone());
    assert_eq!(names(&pod), [CONTAINER, TAP, "restore"]);
    let tap = &pod["spec"]["initContainers"][1];
    assert!(items(tap, "env").any(|variable| variable["value"] == "6379=Redis"));
    assert!(items(tap, "volumeMounts").all(|mount| mount["name"] == SOCKET_VOLUME));
    assert!(items(tap, "volumeMounts").any(|mount| mount["mountPath"] == sidecar::TOKEN_FOLDER));
    assert!(!tap.to_string().contains("Probe"));
    assert_eq!(tap["resources"]["requests"], tap["resources"]["limits"], "the pod stays Guaranteed");

    let without_consent = Surroundings::default();
    assert_eq!(admit(&[], &without_consent, pod.clone()).0, admit(&[], &without_consent, given).0);
    let mut on_the_node = pod;
    on_the_node["spec"]["hostNetwork"] = true.into();
    assert_eq!(names(&admit(&[], &under(None), on_the_node).0), ["restore"]);
}

#[test]
fn a_pod_whose_tap_would_not_fit_or_start_keeps_its_sidecar() {
    let object = |spec: Json| from_value(json!({"metadata": {"name": "tight"}, "spec": spec})).unwrap();
    let quota = Quota::new(object(json!({"hard": {"limits.memory": "300Mi"}}))).unwrap();
    let range = LimitRange::new(object(json!({"limits": [{"type": "Pod", "max": {"memory": "300Mi"}}]}))).unwrap();
    let room = QuotaRoom::Known { quotas: vec![Arc::new(quota)], pods_to_come: 1 };
    let failure = json!({"pod": "p", "created": "2026-01-01T10:00:00Z", "image": "i", "reason": "r", "isTap": true});
    for (surroundings, cause) in [
        (Surroundings { room, ..under(None) }, SkipCause::Quota),
        (Surroundings { limit_ranges: vec![Arc::new(range)], ..under(None) }, SkipCause::LimitRange),
        (Surroundings { failures: vec![from_value(failure).unwrap()], ..under(None) }, SkipCause::StartFailure),
    ] {
        let (pod, injection) = admit(&[], &surroundings, application(json!({})));
        assert_eq!((names(&pod), refusal(&pod)), (vec![CONTAINER], Some(cause)));
        assert!(injection.warnings[0].contains("no tap"));
    }
}
