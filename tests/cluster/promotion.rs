use serde_json::json;

use crate::harness::*;

#[test]
#[ignore = "needs a cluster: make test"]
fn no_traffic_means_no_promotion() {
    let _operator = shared();
    let here = Namespace::opted_in("idle");
    here.start(&here.bundle(&[checker("busy"), checker("idle")], here));
    here.send("busy", true, PLENTY);
    // Its twin shows that time, coverage and consent hold nothing back.
    here.await_stage("busy", "live");

    let bundle = until("the status shows the twin", || {
        Some(here.get("checkerbundle/test")).filter(|bundle| bundle["status"]["stages"][1]["checkers"] == 1)
    });
    let (reason, message) = ("NeedsChecks", "needs about 91 more checks, and none are arriving");
    let causes = json!([{"reason": reason, "message": message}]);
    let held = json!([{"checker": "idle", "stage": "trial", "reason": reason, "message": message, "causes": causes}]);
    assert_eq!(bundle["status"]["held"], held);
    assert_eq!([&condition(&bundle, "Ready")["status"], &condition(&bundle, "Promoted")["status"]], ["True", "False"]);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_shadow_violation_does_not_fire_the_alert_and_an_alerting_one_does() {
    let _operator = shared();
    let here = Namespace::opted_in("paging");
    let is_raised = || has_series(r#"ALERTS{alertname="TelltaleViolation",bundle_namespace="paging"}"#);
    let await_series = |query: &str| eventually(query, || has_series(query));
    here.start(&here.bundle(&[checker("a")], here));
    await_series(r#"telltale_violations_total{bundle_namespace="paging",mode="shadow"} == 0"#);

    here.send("a", false, 1);
    let finding = here.await_finding("Shadow", "Open");
    await_series(r#"increase(telltale_violations_total{bundle_namespace="paging",mode="shadow"}[5m]) > 0"#);
    await_series(r#"telltale_findings_open{bundle_namespace="paging",mode="shadow"} == 1"#);
    for _ in 0..2 {
        let evaluated_at = || prometheus("rules")["groups"][0]["lastEvaluation"].take();
        let last = evaluated_at();
        eventually("the rule is evaluated again", || evaluated_at() != last);
    }
    assert!(!is_raised());

    here.judge(&finding, "TruePositive");
    here.send("a", true, PLENTY);
    here.run("wait --for=condition=Promoted --timeout=2m checkerbundle/test");
    await_series(r#"telltale_violations_total{bundle_namespace="paging",mode="alerting"} == 0"#);
    assert!(!is_raised(), "a promotion must not carry its shadow violations along");

    here.send("a", false, 1);
    here.await_finding("Alerting", "Open");
    await_series(r#"ALERTS{alertname="TelltaleViolation",bundle_namespace="paging",alertstate="firing"}"#);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_finding_gathers_a_burst_and_closes_when_it_ends() {
    let _operator = shared();
    let here = Namespace::opted_in("findings");
    let mut bundle = here.bundle(&[checker("a")], here);
    bundle["spec"]["rollout"]["gate"]["quietPeriod"] = "5s".into();
    here.start(&bundle);
    here.send("a", false, 40);

    let finding = here.await_finding("Shadow", "Closed");
    let (spec, status) = (&finding["spec"], &finding["status"]);
    assert_eq!([&spec["checker"], &spec["stage"], &spec["verdict"]], ["a", "trial", "Unreviewed"]);
    assert_eq!(finding["metadata"]["labels"]["telltale.dev/revision"], here.newest("a")["revision"]);
    assert_eq!((&status["violations"], &status["pods"]), (&json!(40), &json!(["app"])));
    assert_eq!(status["samples"][0]["message"], "`args.fine` is false: args.fine = false");
    let name = finding["metadata"]["name"].as_str().unwrap();
    let forged =
        here.try_run(&format!(r#"patch finding/{name} --type=merge --patch={{"spec":{{"checker":"b"}}}}"#), "");
    assert!(forged.unwrap_err().contains("only verdict and note can be changed"));

    here.send("a", false, 1);
    eventually("a second burst has a finding of its own", || here.list("findings").len() == 2);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn checkers_change_with_no_restart_and_the_incumbent_keeps_paging() {
    let _operator = shared();
    let here = Namespace::opted_in("edits");
    here.start(&here.bundle(&[checker("a"), checker("b")], here));
    here.send("a", true, PLENTY);
    here.await_stage("a", "live");

    let mut edited = checker("a");
    edited["rules"][0]["assert"] = "args.fine == true".into();
    here.serve(&here.bundle(&[edited], here));
    assert_eq!(
        [&here.newest("a")["stage"]["name"], &here.get("checkerrollout/test.b")["status"]["phase"]],
        ["trial", "Removed"]
    );
    here.await_metric(r#"checker="a",mode="shadow""#);
    here.send("a", false, 1);
    let [paging, trying] = ["Alerting", "Shadow"].map(|mode| here.await_finding(mode, "Open"));
    assert_ne!(paging["spec"]["revision"], trying["spec"]["revision"]);

    here.run("delete checkerbundle/test");
    here.await_metric("telltale_checkers_loaded 0");
    here.await_finding("Alerting", "Closed");
    assert_eq!(here.get("pod/app")["status"]["initContainerStatuses"][0]["restartCount"], 0);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_sidecar_that_cannot_reach_the_operator_holds_promotion_back() {
    let _operator = shared();
    let here = Namespace::opted_in("cut-off");
    here.start(&here.bundle(&[checker("a")], here));
    let mut cut_off = pod("cut-off");
    cut_off["spec"]["dnsPolicy"] = "None".into();
    cut_off["spec"]["dnsConfig"] = json!({"nameservers": ["127.0.0.1"]});
    here.start_pod(&cut_off);
    here.send_from("cut-off", "a", true, 1);
    let status = || here.get("checkerbundle/test")["status"].take();
    eventually("the pod is listed", || status()["uncoveredPods"][0]["name"] == "cut-off");
    here.send("a", true, PLENTY);
    eventually("only coverage is lacking", || status()["held"][0]["reason"] == "LowCoverage");
    here.run("delete pod/cut-off");
    here.await_stage("a", "live");
}
