use serde_json::{Value as Json, json};

use crate::harness::*;

#[test]
#[ignore = "needs a cluster: make test"]
fn a_pod_is_injected_under_pod_security_restricted() {
    let _operator = shared();
    let here = Namespace::opted_in("restricted");
    here.start(&here.bundle(&[checker("a")], here));

    let running = here.get("pod/app");
    let sidecar = &running["spec"]["initContainers"][0];
    assert!(has_sidecar(&running) && sidecar["securityContext"]["runAsUser"].is_null());
    let mounts: Vec<_> = sidecar["volumeMounts"].as_array().unwrap().iter().map(|mount| &mount["name"]).collect();
    assert_eq!(mounts, ["telltale-socket", "telltale-token"], "it must not be given the pod's API token");
    here.shell("test -S $TELLTALE_SOCKET && test -w $TELLTALE_SOCKET", "").unwrap();
    here.send("a", true, 2);
    here.await_metric(r#"mode="shadow",verdict="passed"} 2"#);

    let address = running["status"]["podIP"].as_str().unwrap();
    let reaches = |port: u16| std::net::TcpStream::connect((address, port)).is_ok();
    assert_eq!([reaches(24770), reaches(24771)], [false, true], "only metrics are open outside the pod");

    for (resources, class) in
        [(json!({"limits": {"cpu": "1", "memory": "1Gi"}}), "Guaranteed"), (json!({}), "BestEffort")]
    {
        let mut other = pod("other");
        other["spec"]["containers"][0]["resources"] = resources;
        let admitted = here.dry_run(&other);
        assert!(has_sidecar(&admitted) && admitted["status"]["qosClass"] == class, "{admitted}");
    }
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_pod_gets_a_sidecar_by_its_bundle_or_its_own_choice() {
    let _operator = shared();
    let here = Namespace::opted_in("choices");
    here.serve(&here.bundle(&[checker("a")], here));
    for (app, choice, injected) in [
        ("test", None, true),
        ("test", Some("disabled"), false),
        ("other", None, false),
        ("other", Some("enabled"), true),
    ] {
        let mut pod = pod("app");
        pod["metadata"]["labels"]["app"] = app.into();
        pod["metadata"]["annotations"] = choice.map_or(json!({}), |choice| json!({"telltale.dev/inject": choice}));
        assert_eq!(has_sidecar(&here.dry_run(&pod)), injected, "{app}, {choice:?}");
    }
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_job_with_a_sidecar_completes_and_its_last_violation_is_filed() {
    let _operator = shared();
    let here = Namespace::opted_in("job");
    here.serve(&here.bundle(&[checker("a")], here));
    here.apply(&job_that_violates());

    here.run("wait --for=condition=Complete --timeout=2m job/job");
    let pod = &here.list("pods")[0];
    assert_eq!(pod["status"]["initContainerStatuses"][0]["state"]["terminated"]["exitCode"], 0);
    assert_eq!(here.await_finding("Shadow", "Open")["status"]["pods"][0], pod["metadata"]["name"]);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_namespace_without_consent_is_left_alone() {
    let _operator = shared();
    let (home, other) = (Namespace::opted_in("consent-home"), Namespace::plain("consent-other"));
    let annotate = |annotation: &str| other.run(&format!("annotate namespace consent-other telltale.dev/{annotation}"));
    let await_objection = |words: &str| {
        let held = || home.get("checkerbundle/test")["status"]["held"][0].take();
        let names_it = |held: Json| held["reason"] == "NoConsent" && held["message"].as_str().unwrap().contains(words);
        eventually(&format!("the status asks for {words}"), || names_it(held()));
    };
    home.start(&home.bundle(&[checker("a")], other));
    home.send("a", true, PLENTY);
    let mut willing = pod("app");
    willing["metadata"]["annotations"] = json!({"telltale.dev/inject": "enabled"});

    await_objection("telltale.dev/inject=enabled");
    assert!(!has_sidecar(&other.dry_run(&willing)));

    other.run("label namespace consent-other telltale.dev/inject=enabled");
    await_objection("allow-bundles-from=consent-home");
    assert!(!has_sidecar(&other.dry_run(&pod("app"))));
    other.start_pod(&willing);
    other.await_metric("telltale_checkers_current 1");
    other.await_metric("telltale_checkers_loaded 0");

    annotate("allow-bundles-from=consent-home");
    await_objection("allow-alerting-from=consent-home");
    assert_eq!(home.newest("a")["stage"]["name"], "trial");

    annotate("allow-alerting-from=consent-home");
    other.await_metric(r#"checker="a",mode="shadow""#);
    other.send("a", true, PLENTY);
    other.await_metric(r#"checker="a",mode="alerting""#);

    annotate("allow-bundles-from-");
    other.await_metric("telltale_checkers_loaded 0");
    await_objection("allow-bundles-from=consent-home");
    let warning = r#"telltale_checker_blind{bundle_namespace="consent-home",mode="alerting"} == 1"#;
    eventually("its silence is known", || has_series(warning));
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_restart_of_the_application_is_a_gap() {
    let _operator = shared();
    let here = Namespace::opted_in("crash");
    here.start(&here.bundle(&[checker("a")], here));
    kill(&here.get("pod/app"), "app");
    here.await_metric(r#"telltale_gaps_total{cause="restart"} 1"#);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_pod_with_a_sidecar_fits_a_quota_that_demands_requests_and_limits() {
    let _operator = shared();
    let here = Namespace::opted_in("quota");
    here.serve(&here.bundle(&[checker("a")], here));
    here.run("create quota all --hard=requests.cpu=1,limits.cpu=1,requests.memory=1Gi,limits.memory=1Gi");
    eventually("the quota is in force", || here.get("quota/all")["status"]["used"].is_object());
    assert!(has_sidecar(&here.dry_run(&pod("app"))));
}
