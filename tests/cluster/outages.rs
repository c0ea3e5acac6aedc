use serde_json::json;

use crate::harness::*;

#[test]
#[ignore = "needs a cluster: make test"]
fn pods_start_and_checking_goes_on_while_the_operator_is_down() {
    let operator = alone();
    let here = Namespace::opted_in("outage");
    here.start(&here.bundle(&[checker("a")], here));
    let injected = here.dry_run(&pod("injected"));
    assert!(has_sidecar(&injected));
    operator.stop_operator();

    here.start_pod(&pod("bare"));
    assert!(!has_sidecar(&here.get("pod/bare")));
    let mut cut_off = pod("injected");
    cut_off["spec"] = injected["spec"].clone();
    here.start_pod(&cut_off);
    here.send("a", false, 1);
    here.await_metric(r#"mode="shadow",severity="warning"} 1"#);
    here.apply(&here.bundle(&[json!({"name": "a", "rules": [{"assert": "("}]})], here));

    operator.start_operator();
    here.await_finding("Shadow", "Open");
    let is_covered = |bundle: &serde_json::Value| bundle["status"]["stages"][0]["coveredPods"] == 2;
    let bundle = until("both sidecars are linked", || Some(here.get("checkerbundle/test")).filter(is_covered));
    let uncovered = &bundle["status"]["uncoveredPods"][0];
    assert!(uncovered["name"] == "bare" && uncovered["remedy"].is_string(), "{uncovered}");
    assert!(condition(&bundle, "Stalled")["message"].as_str().unwrap().contains("rules[0].assert"));
    // The last valid spec is still served.
    here.await_metric("telltale_checkers_current 1");
    here.await_metric("telltale_checkers_loaded 1");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn restarts_and_the_death_of_the_leader_in_mid_rollout_lose_no_violation_and_count_nothing_twice() {
    let operator = alone();
    let here = Namespace::opted_in("restart");
    let mut bundle = here.bundle(&[checker("a")], here);
    bundle["spec"]["rollout"]["gate"]["minDuration"] = "24h".into();
    here.start(&bundle);
    let stored = || here.newest("a")["evidence"][0]["checks"].take();
    // What this run of the leader has counted.
    let await_counted = |verdict: &str, count: u64| {
        let labels =
            ["telltale_checker_checks_total", r#"bundle_namespace="restart""#, &format!(r#"verdict="{verdict}""#)];
        eventually(&format!("{count} {verdict} are counted"), || metric_of(&leader(), &labels) == Some(count));
    };

    here.send("a", true, 100);
    here.send("a", false, 3);
    await_counted("violation", 3);
    operator.stop_operator();
    assert_eq!([&stored()["passed"], &stored()["violations"]], [100, 3]);

    // The sidecar now sends its total of 5, of which 3 are counted already.
    here.send("a", true, 20);
    here.send("a", false, 2);
    operator.start_operator();
    await_counted("passed", 20);
    await_counted("violation", 2);

    // The leader dies with counts that are only in memory. That may lose the passes, but no violation.
    let (dead, lease) = (leader(), || SYSTEM.get("lease/telltale")["spec"].take());
    kill(&SYSTEM.get(&format!("pod/{dead}")), "operator");
    SYSTEM.run(&format!("delete pod/{dead} --force --grace-period=0"));
    here.send("a", false, 4);
    eventually("the other replica injects, though it does not lead yet", || has_sidecar(&here.dry_run(&pod("new"))));
    eventually("the other replica takes the lease", || lease()["holderIdentity"] != *dead);
    eventually("it has stored every violation", || stored()["violations"] == 9);
    here.send("a", true, 7);
    await_counted("passed", 7);
    // A new sidecar, whose total starts again.
    kill(&here.get("pod/app"), "telltale");
    here.await_metric(r#"mode="shadow",severity="warning"} 0"#);
    here.send("a", false, 1);
    here.send("a", true, 1);
    await_counted("passed", 8);

    operator.stop_operator();
    let checks = stored();
    assert!(checks["violations"] == 10 && (checks["passed"] == 108 || checks["passed"] == 128), "{checks}");
    let findings = here.list("findings");
    assert_eq!((findings.len(), &findings[0]["status"]["violations"]), (1, &json!(10)));
}

/// Keeps pods out of the operator's Service, as late news of their readiness does, until it is dropped.
struct Narrowed;

impl Narrowed {
    fn select(route: Option<&str>) -> Result<String, String> {
        let patch = json!({"spec": {"selector": {"route": route}}});
        SYSTEM.try_run(&format!("patch service/telltale --type=merge --patch={patch}"), "")
    }

    /// Returns once a caller with no token keeps getting `status`.
    fn to(&self, pod: &str, status: Option<&str>) {
        Self::select(Some(pod)).unwrap();
        let address = format!("{}:443", SYSTEM.get("service/telltale")["spec"]["clusterIP"].as_str().unwrap());
        eventually(&format!("the Service leads to {pod}"), || {
            (0..10).all(|_| link_status(&address, "").as_deref() == status)
        });
    }
}

impl Drop for Narrowed {
    fn drop(&mut self) {
        drop(Self::select(None));
    }
}

#[test]
#[ignore = "needs a cluster: make test"]
fn sidecars_reach_a_leader_that_the_service_does_not_route_to() {
    let _operator = alone();
    let (here, service) = (Namespace::opted_in("unrouted"), Narrowed);
    let names: Vec<_> =
        operator_pods().iter().map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned()).collect();
    for name in &names {
        SYSTEM.run(&format!("label pod/{name} route={name} --overwrite"));
    }
    let first = leader();
    service.to(&first, Some("401"));
    here.start(&here.bundle(&[checker("a")], here));

    // The sidecar has to remember where the leader was.
    service.to("nobody", None);
    kill(&SYSTEM.get(&format!("pod/{first}")), "operator");
    here.send("a", false, 1);
    here.await_finding("Shadow", "Open");

    // A new one has to be told by the standby.
    let now = leader();
    service.to(names.iter().find(|name| **name != now).unwrap(), Some("421"));
    here.start_pod(&pod("new"));
    here.await_metric_in("new", "telltale_checkers_loaded 1");
}
