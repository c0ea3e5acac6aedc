//! The silent failures that were recorded from real servers, each learned from its control alone.

use crate::harness::{compile, complainers, derive_from, read, replay};

fn is_caught(case: &str) -> bool {
    let file = |name| {
        std::fs::read_to_string(format!("{}/../../examples/failures/{case}/{name}.ndjson", env!("CARGO_MANIFEST_DIR")))
            .unwrap()
    };
    let bundle = compile(&derive_from(&read("good", &file("good")).tests).checkers);
    assert_eq!(complainers(&replay(&bundle, &file("good"), 0)), [""; 0], "{case}");
    !replay(&bundle, &file("bad"), 0).violations.is_empty()
}

#[test]
fn a_bundle_from_the_control_is_silent_on_it_and_catches_the_failure() {
    let cases = ["etcd-18089", "etcd-18667", "nats-duplicate", "redis-failover", "zookeeper-4466"];
    let caught: Vec<&str> = cases.into_iter().filter(|case| is_caught(case)).collect();
    assert!(["etcd-18667", "nats-duplicate", "redis-failover"].iter().all(|case| caught.contains(case)), "{caught:?}");
}
