//! What a checker must have met before it pages.

use serde_json::{Value as Json, json};

use crate::harness::*;

fn post(here: Namespace, events: impl IntoIterator<Item = Json>) {
    let lines: String = events.into_iter().map(|event| format!("{event}\n")).collect();
    let script = r#"busybox wget -qO- --post-data "$(busybox cat)" $TELLTALE_ENDPOINT/v1/events"#;
    here.shell(script, &lines).unwrap();
}

fn await_waiting(here: Namespace, checker: &str, words: &str) {
    eventually(&format!("{checker} waits with {words:?}"), || {
        here.newest(checker)["waiting"]["message"].as_str().is_some_and(|message| message.contains(words))
    });
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_long_list_and_a_checker_that_cannot_fail_are_not_promoted() {
    let _operator = shared();
    let here = Namespace::opted_in("unearned");
    let list = json!({"name": "list", "rules": [{"ops": ["scan"], "each": "result.items", "assert": "item > 0"}]});
    let typo = json!({"name": "typo", "rules": [{"ops": ["a"], "assert": "!has(args.fien) || args.fine"}]});
    here.start(&here.bundle(&[list, typo, checker("a")], here));
    post(here, [json!({"op": "scan", "result": {"items": vec![1; 46_000]}})]);
    here.send("a", true, PLENTY);
    // Their twin shows that nothing else holds them back.
    here.await_stage("a", "live");
    await_waiting(here, "typo", "it caught none of");
    eventually("the list is one check", || here.newest("list")["experience"]["ruleEvents"] == json!([1]));
    await_waiting(here, "list", "needs about 90 more checks");
    assert_eq!(["list", "typo"].map(|name| here.newest(name)["stage"]["name"].take()), ["trial", "trial"]);
}

/// Sends pairs of a write and a read until `is_done`, since a busy machine may leave a gap around some.
fn write_and_read(here: Namespace, [write, read]: [&str; 2], is_right: bool, pairs: u32, is_done: impl Fn() -> bool) {
    let mut keys = 0..;
    eventually(&format!("{write} and {read} have had their effect in {}", here.0), || {
        let pair = |key: u32| {
            let args = json!({"key": format!("{write}-{read}-{key}"), "value": 1});
            let result = json!({"value": if is_right { 1 } else { 2 }});
            let first = json!({"op": "put", "args": args});
            [first, json!({"op": write, "args": args}), json!({"op": read, "args": args, "result": result})]
        };
        is_done() || (post(here, keys.by_ref().take(pairs as usize).flat_map(pair)), false).1
    });
}

fn pages_only_for_what_it_has_met(scope: &str, [staging, production]: [Namespace; 2]) {
    production.run(&format!(
        "annotate namespace/{} telltale.dev/allow-bundles-from={1} telltale.dev/allow-alerting-from={1}",
        production.0, staging.0
    ));
    let rules = json!([
        {"ops": ["put"], "update": ["state.value = args.value"]},
        {"name": "reads", "ops": ["get"], "assert": "result.value == state.value"},
        {"name": "peeks", "ops": ["peek"], "assert": "result.value == state.value"},
    ]);
    let mut bundle =
        staging.bundle(&[json!({"name": "a", "scope": scope, "key": "args.key", "rules": rules})], production);
    bundle["spec"]["events"] = json!({"maxDuration": "1s"});
    staging.serve(&bundle);
    [staging, production].iter().for_each(|here| here.start_pod(&pod("app")));
    let status = || staging.get("checkerrollout/test.a")["status"].take();
    write_and_read(staging, ["put", "get"], true, 100, || status()["newest"]["stage"]["name"] == "live");
    await_waiting(staging, "a", "it runs in Shadow until it passes the bound in");
    assert_eq!([&status()["phase"], &status()["mode"]], ["Climbing", "Shadow"]);
    write_and_read(production, ["put", "get"], true, 100, || status()["phase"] == "Promoted");
    await_waiting(staging, "a", "rule `peeks` has had 0");

    // A true loss pages, which also shows that the pod and the shard have heard of the promotion.
    let findings =
        |mode: &'static str| production.list("findings").into_iter().filter(move |it| it["spec"]["mode"] == mode);
    write_and_read(production, ["put", "get"], false, 1, || findings("Alerting").count() > 0);
    for finding in production.list("findings") {
        production.judge(&finding, "TruePositive");
    }
    for (ops, words) in [(["put", "peek"], "operation `peek` is new"), (["set", "get"], "operation `set` is new")] {
        let key = format!("{}-{}-", ops[0], ops[1]);
        let has_key = |finding: &Json| finding["status"]["samples"].to_string().contains(&key);
        write_and_read(production, ops, false, 1, || production.list("findings").iter().any(has_key));
        assert_eq!(findings("Alerting").filter(has_key).count(), 0, "{ops:?} has paged");
        await_waiting(staging, "a", words);
        findings("Shadow").for_each(|finding| production.judge(&finding, "TruePositive"));
    }
    assert!(!status().to_string().contains("set-get-"), "production's samples are in staging");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_checker_in_a_pod_pages_only_for_what_it_has_met() {
    let _operator = shared();
    pages_only_for_what_it_has_met("Pod", ["met-staging", "met-production"].map(Namespace::opted_in));
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_checker_across_pods_pages_only_for_what_it_has_met() {
    let _operator = shared();
    pages_only_for_what_it_has_met("Workload", ["all-staging", "all-production"].map(Namespace::opted_in));
}
