//! Canaries, verdicts, edits and blindness.

use serde_json::{Value as Json, json};

use crate::harness::*;

fn phase(here: Namespace, checker: &str) -> Json {
    here.get(&format!("checkerrollout/test.{checker}"))["status"]["phase"].take()
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_canary_pages_from_its_own_pods_only_and_then_widens() {
    let _operator = shared();
    let here = Namespace::opted_in("canary");
    let mut bundle = here.bundle(&[checker("a")], here);
    let canary = json!({"name": "canary", "mode": "Alerting", "percent": 10, "gate": {"minDuration": "24h"}});
    bundle["spec"]["rollout"]["stages"].as_array_mut().unwrap().insert(1, canary);
    here.start(&bundle);
    let pods = ["app", "b", "c"];
    pods[1..].iter().for_each(|name| here.start_pod(&pod(name)));
    eventually("every pod is covered", || here.get("checkerbundle/test")["status"]["stages"][0]["coveredPods"] == 3);
    here.send("a", true, PLENTY);
    here.await_stage("a", "canary");
    let pages = |pod: &&str| {
        here.shell_in(pod, "busybox wget -qO- $TELLTALE_ENDPOINT/metrics", "").unwrap().contains(r#"mode="alerting""#)
    };
    let picked = until("one pod is told to page", || pods.into_iter().find(pages));

    pods.iter().for_each(|pod| here.send_from(pod, "a", false, 1));
    let with = |mode: &str, violations: u64| {
        until(&format!("{violations} in {mode}"), || {
            Some(here.await_finding(mode, "Open")).filter(|it| it["status"]["violations"] == violations)
        })
    };
    let (paging, others) = (with("Alerting", 1), with("Shadow", 2));
    assert_eq!(
        [&paging["status"]["pods"], &paging["spec"]["stage"], &others["spec"]["stage"]],
        [&json!([picked]), &json!("canary"), &json!("trial")]
    );

    [paging, others].iter().for_each(|finding| here.judge(finding, "TruePositive"));
    bundle["spec"]["rollout"]["stages"][1]["gate"]["minDuration"] = "0s".into();
    here.serve(&bundle);
    here.await_stage("a", "live");
    eventually("every pod pages", || pods.iter().all(pages));
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_true_finding_unblocks_a_checker_and_three_false_ones_quarantine_it() {
    let _operator = shared();
    let here = Namespace::opted_in("verdicts");
    here.start(&here.bundle(&[checker("a")], here));
    here.send("a", false, 100);
    here.send("a", true, PLENTY);
    eventually("it is held", || here.newest("a")["waiting"]["reason"] == "TooManyFalsePositives");
    here.judge(&here.await_finding("Shadow", "Open"), "TruePositive");
    here.await_stage("a", "live");
    assert!(here.await_event("Promoted").contains("0 false positives in 300 checks"));
    here.await_metric(r#"mode="alerting""#);

    for _ in 0..3 {
        assert_eq!(phase(here, "a"), "Promoted");
        here.send("a", false, 1);
        here.judge(&here.await_finding("Alerting", "Open"), "FalsePositive");
        eventually("the finding is closed", || {
            here.list("findings").iter().all(|finding| finding["status"]["phase"] == "Closed")
        });
    }
    here.run("wait --for=condition=Quarantined --timeout=1m checkerbundle/test");
    assert!(here.await_event("Quarantined").contains("3 findings marked false"));
    here.await_metric(r#"mode="shadow""#);
    here.send("a", false, 1);
    here.await_finding("Shadow", "Open");

    here.run("annotate checkerbundle/test retry.telltale.dev/a=now");
    here.await_metric(r#"mode="alerting""#);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn an_edit_restarts_one_checker_of_twenty_and_a_revert_or_a_new_bundle_resumes() {
    let _operator = shared();
    let here = Namespace::opted_in("twenty");
    let checker = |number: usize| json!({"name": format!("c{number}"), "rules": [{"assert": format!("args.fine || op == '{number}'")}]});
    let bundle = here.bundle(&(0..20).map(checker).collect::<Vec<_>>(), here);
    here.start(&bundle);
    here.send("any", true, PLENTY);
    here.run("wait --for=condition=Promoted --timeout=2m checkerbundle/test");
    let places = || -> Vec<Json> {
        let newest = here.list("checkerrollouts").into_iter().map(|mut rollout| rollout["status"]["newest"].take());
        newest
            .map(|newest| {
                json!([newest["assignment"], newest["stage"]["name"], newest["evidence"][0]["checks"]["passed"]])
            })
            .collect()
    };
    let before = places();

    let mut edited = bundle.clone();
    edited["spec"]["checkers"][7]["rules"][0]["assert"] = "args.fine".into();
    here.apply(&edited);
    // The status still says Promoted, of the generation before.
    assert!(here.try_run("wait --for=condition=Promoted --timeout=5s checkerbundle/test", "").is_err());
    here.serve(&edited);
    let restarted: Vec<_> = places().into_iter().filter(|place| !before.contains(place)).collect();
    assert!(
        restarted.len() == 1 && restarted[0][1] == "trial" && here.newest("c7")["stage"]["name"] == "trial",
        "{restarted:?}"
    );

    here.serve(&bundle);
    assert_eq!(places(), before);
    here.run("delete checkerbundle/test");
    here.await_metric("telltale_checkers_loaded 0");
    here.serve(&bundle);
    assert_eq!((places(), &condition(&here.get("checkerbundle/test"), "Promoted")["status"]), (before, &json!("True")));
    here.await_metric("telltale_checkers_loaded 20");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn renaming_an_operation_makes_its_checker_blind() {
    let _operator = shared();
    let here = Namespace::opted_in("blind");
    let mut bundle = here.bundle(&[checker("a")], here);
    bundle["spec"]["rollout"]["gate"]["quietPeriod"] = "1m".into();
    here.start(&bundle);
    here.send("a", true, PLENTY);
    here.await_stage("a", "live");
    eventually("it is blind, though events keep coming", || {
        here.send("renamed", true, 1);
        condition(&here.get("checkerbundle/test"), "Blind")["status"] == "True"
    });
    assert!(here.await_event("Blind").contains("no check has come since"));
    eventually("Prometheus knows", || {
        has_series(r#"telltale_checker_blind{bundle_namespace="blind",mode="alerting"} == 1"#)
    });
    here.send("a", true, 1);
    here.run("wait --for=condition=Blind=false --timeout=2m checkerbundle/test");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_checker_with_no_scope_is_blind_among_other_pods_until_it_is_given_one() {
    let _operator = shared();
    let here = Namespace::opted_in("unscoped");
    let rules = json!([
        {"ops": ["put"], "update": ["state.value = args.value"]},
        {"ops": ["get"], "assert": "args.value == state.value"},
    ]);
    let mut bundle = here.bundle(&[json!({"name": "a", "key": "args.key", "rules": rules})], here);
    bundle["spec"]["events"] = json!({"maxDuration": "1s"});
    here.start(&bundle);
    // It has no sidecar, and could write to the same store all the same.
    let mut other = pod("other");
    other["metadata"]["annotations"] = json!({"telltale.dev/inject": "disabled"});
    here.start_pod(&other);
    let blindness = || here.get("checkerrollout/test.a")["status"]["blind"].take();
    eventually("it is blind", || blindness() == "NoScope");

    // Again and again, since a busy machine may leave a gap around one.
    let mut keys = 0..;
    let mut misread_until = |series: &str| {
        eventually(&format!("the sidecar shows {series}"), || {
            let key = keys.next();
            let event = |op: &str, value: u32| json!({"op": op, "args": {"key": key, "value": value}});
            let script = r#"busybox wget -qO- --post-data "$(busybox cat)" $TELLTALE_ENDPOINT/v1/events &&
                            busybox wget -qO- $TELLTALE_ENDPOINT/metrics"#;
            let metrics = here.shell(script, &format!("{}\n{}", event("put", 1), event("get", 2))).unwrap();
            metrics.lines().any(|line| line.contains(series) && !line.ends_with(" 0"))
        });
    };
    misread_until(r#"op="get",reason="no_scope""#);
    assert_eq!(here.list("findings").len(), 0);

    let assignment = here.newest("a")["assignment"].take();
    bundle["spec"]["checkers"][0]["scope"] = "Pod".into();
    here.serve(&bundle);
    misread_until("telltale_violations_total{");
    eventually("it no longer lacks a scope", || blindness() != "NoScope");
    assert_eq!(here.newest("a")["assignment"], assignment, "it must keep its evidence");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn helm_does_not_wait_for_a_bundle_to_soak() {
    let _operator = shared();
    let here = Namespace::opted_in("helm");
    let chart = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("bundle-chart");
    std::fs::create_dir_all(chart.join("templates")).unwrap();
    std::fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: bundle, version: 1.0.0}").unwrap();
    std::fs::write(chart.join("templates/bundle.yaml"), format!("{:#}", here.bundle(&[checker("a")], here))).unwrap();
    let mut helm = std::process::Command::new("helm");
    let output =
        helm.args(["install", "bundle", "--namespace=helm", "--wait", "--timeout=1m"]).arg(chart).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let bundle = here.get("checkerbundle/test");
    assert_eq!([&condition(&bundle, "Ready")["status"], &condition(&bundle, "Promoted")["status"]], ["True", "False"]);
}
