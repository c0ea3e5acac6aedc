//! `init`.

use serde_json::{Value as Json, json};

use crate::commands::telltale;

fn init(words: &str) -> (i32, String, String) {
    telltale(&["init"].into_iter().chain(words.split(' ')).collect::<Vec<_>>(), "")
}

/// The bundle's text and its spec. It has no warning.
fn bundle(words: &str) -> (String, Json) {
    let (status, yaml, err) = init(words);
    assert_eq!((status, &*err), (0, ""), "{words}");
    let (status, _, err) = telltale(&["lint", "--strict", "-"], &yaml);
    assert_eq!(status, 0, "{words}: {err}");
    let spec = serde_saphyr::from_str::<Json>(&yaml).unwrap()["spec"].take();
    (yaml, spec)
}

#[test]
fn each_bundle_for_the_tap_catches_its_systems_failure() {
    for (words, capture, port) in [
        ("redis --evicts no", "redis-kill-restart", 6379),
        ("etcd", "etcd-18089", 2379),
        ("zookeeper --prefix / --max-session-timeout 40s", "zookeeper-4466", 2181),
        ("nats --duplicate-window 2m", "nats-old-store", 4222),
        ("http --port 8080 --prefix /items/", "http-stale-cache", 8080),
    ] {
        let (yaml, spec) = bundle(&format!("{words} --selector app=store"));
        assert_eq!(spec["events"]["sources"][0]["port"], port);
        assert_eq!(spec["workload"]["selector"], json!({"matchLabels": {"app": "store"}}));
        for (file, expected) in [("good", 0), ("bad", 1)] {
            let (status, _, err) =
                telltale(&["check", "-", &format!("examples/captures/{capture}/{file}.pcap")], &yaml);
            assert_eq!(status, expected, "{words}, {file}: {err}");
        }
    }
}

#[test]
fn the_answers_reach_the_bundle_and_its_checkers_are_the_shipped_ones() {
    for (system, flags, param, value) in [
        ("redis", "--evicts yes --prefix=", "evicts", "true"),
        ("redis", r#"--evicts no --prefix {{o'k\"#, "prefix", r"'\x7b\x7bo\'k\\'"),
        ("etcd", "--prefix /orders/", "prefix", "'/orders/'"),
        ("zookeeper", "--prefix / --max-session-timeout 5m", "cleanup", "duration('600s')"),
        ("nats", "--prefix= --duplicate-window 30s", "duplicateWindow", "duration('30s')"),
        ("nats", "--prefix= --duplicate-window 24h", "duplicateWindow", "duration('120s')"),
    ] {
        let (_, spec) = bundle(&format!("{system} --from client -l on=yes --production live {flags}"));
        assert_eq!(spec["params"][param], value);
        assert!(spec["events"]["sources"].is_null());
        let alerting = json!({"name": "alerting", "namespace": "live", "mode": "Alerting"});
        assert_eq!(spec["rollout"]["stages"], json!([{"name": "shadow", "mode": "Shadow"}, alerting]));
        let shipped = format!("{}/../bundles/{system}/bundle.yaml", env!("CARGO_MANIFEST_DIR"));
        let shipped: Json = serde_saphyr::from_str(&std::fs::read_to_string(shipped).unwrap()).unwrap();
        assert_eq!(spec["checkers"], shipped["spec"]["checkers"]);
    }
    let (_, spec) = bundle("http -l app=a --port 81 --prefix /v1/");
    let source = &spec["events"]["sources"][0];
    assert!(source["port"] == 81 && source["if"].as_str().unwrap().starts_with("request.path.startsWith('/v1/')"));
}

#[test]
fn several_prefixes_and_exclusions_decide_what_is_checked() {
    for (flags, is_caught) in [
        ("--prefix /other/ --prefix /items/ --exclude /items/none", true),
        ("--prefix /other/ --prefix /more/", false),
        ("--prefix / --exclude /items/", false),
        ("--prefix / --exclude /other/ --exclude /items/", false),
    ] {
        let (yaml, _) = bundle(&format!("http -l a=b --port 8080 {flags}"));
        let (status, _, err) = telltale(&["check", "-", "examples/captures/http-stale-cache/bad.pcap"], &yaml);
        assert_eq!(status == 1, is_caught, "{flags}: {err}");
    }
}

#[test]
fn nothing_is_assumed_or_passed_over() {
    for (words, named) in [
        ("redis", &["--selector", "--evicts"][..]),
        ("redis -l a=b --from client --evicts no", &["--prefix"]),
        ("etcd -l a=b --from client", &["--prefix"]),
        ("zookeeper -l a=b", &["--prefix", "--max-session-timeout"]),
        ("nats -l a=b", &["--duplicate-window"]),
        ("http -l a=b", &["--port", "--prefix"]),
        ("http -l a=b --port 80 --prefix items", &["must begin with /"]),
        ("http -l a=b --from client", &["no wrapper"]),
        ("http -l a=b --port 80 --prefix / --exclude items", &["--exclude must begin with /"]),
        ("etcd -l a=b --exclude=", &["leaves nothing"]),
        ("etcd -l a=b --prefix a --prefix bc --exclude b", &[r#"leaves nothing that begins with "bc""#]),
        ("etcd -l a=b --evicts no", &["only for redis"]),
        ("etcd -l a=b --prefix orders:*", &["no pattern"]),
    ] {
        let (status, out, err) = init(words);
        assert!(status == 2 && out.is_empty() && named.iter().all(|name| err.contains(name)), "{words}: {err}");
    }
}
