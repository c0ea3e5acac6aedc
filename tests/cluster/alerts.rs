//! The alerts, under promtool, and on their way through a real Prometheus and Alertmanager to a team's pager.

use serde_json::{Value as Json, json};

use crate::harness::*;
use crate::helm::*;
use crate::pager::{Pace, Pager};

const RUNBOOK: &str = "https://wiki.example/pay?page=a#b";

/// The bundle `test`, whose checker `a` is in Shadow and then Alerting in `there`. `changes` are to the checker.
fn bundle(there: Namespace, changes: Json) -> Json {
    let mut checker = checker("a");
    let events = json!({"op": "a", "args": {"fine": false}}).to_string();
    checker["examples"] = json!([{"name": "not fine", "expect": "Violation", "events": events}]);
    checker.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let mut bundle = there.bundle(&[checker], there);
    bundle["spec"]["rollout"]["stages"][0]["namespace"] = there.0.into();
    bundle
}

fn with_labels(mut bundle: Json) -> Json {
    bundle["spec"]["alerts"] = json!({"labels": {"team": "pay"}, "runbookUrl": RUNBOOK});
    bundle
}

/// Sends healthy events until `reporter` has the series of a checker that pages.
fn promote(there: Namespace, reporter: impl Fn() -> Option<String>) {
    eventually(&format!("the checker pages in {}", there.0), || {
        there.send("a", true, PLENTY);
        let metrics = reporter().unwrap_or_default();
        metrics.lines().any(|line| line.contains(r#"checker="a",mode="alerting""#) && line.contains(there.0))
    });
}

fn sidecar_metrics(there: Namespace) -> Option<String> {
    there.shell("busybox wget -qO- $TELLTALE_ENDPOINT/metrics", "").ok()
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_page_reaches_its_own_team_under_the_stacks_defaults_and_silences_no_other() {
    let (_tidy, operator) = shared();
    let [pay, shop, home] = ["team-pay", "team-shop", "team-home"].map(Namespace::opted_in);
    let pager = Pager::start(&[(pay, &["team=\"pay\""]), (shop, &[]), (home, &[]), (SYSTEM, &[])], Pace::Default);
    // Two bundles of one name. The second lives apart from its pods, and its checker runs in the aggregator.
    shop.run("annotate namespace team-shop telltale.dev/allow-bundles-from=team-home telltale.dev/allow-alerting-from=team-home");
    home.serve(&bundle(shop, json!({"severity": "Warning", "scope": "Workload"})));
    shop.start_pod(&pod("app"));
    pay.start(&with_labels(bundle(pay, json!({"severity": "Critical"}))));
    promote(pay, || sidecar_metrics(pay));
    let shard = format!("/api/v1/namespaces/{}/pods/telltale-aggregator-0:8080/proxy/metrics", SYSTEM.0);
    promote(shop, || kubectl(&["get", "--raw", &shard], "").ok());
    for there in [pay, shop] {
        there.send("a", false, 1);
        there.await_finding("Alerting", "Open");
    }
    let commands = [(pay, pay), (shop, home)].map(|(there, home)| {
        let selector =
            format!("telltale.dev/bundle-namespace={},telltale.dev/bundle=test,telltale.dev/checker=a", home.0);
        let command = format!("get findings --namespace {} --output wide --selector {selector}", there.0);
        assert!(there.run(&command).contains("Alerting"), "{command}");
        format!("For the evidence, run: kubectl {command}")
    });
    for series in [
        r#"telltale_findings_open{workload_namespace="team-pay",mode="alerting"} > 0"#,
        r#"telltale_findings_open{workload_namespace="team-shop",mode="alerting"} > 0"#,
        r#"telltale_violations_total{namespace="team-pay",mode="alerting"} > 0"#,
        r#"telltale_violations_total{workload_namespace="team-shop",mode="alerting"} > 0"#,
    ] {
        eventually(series, || pager.sees(series));
    }
    // The rest only waits, and holds whether or not another test stops the operator.
    drop(operator);

    let labels = [
        json!({
            "alertname": "TelltaleViolation", "namespace": "team-pay", "severity": "critical",
            "bundle_namespace": "team-pay", "bundle": "test", "checker": "a", "team": "pay", "runbook_url": RUNBOOK,
        }),
        json!({
            "alertname": "TelltaleViolation", "namespace": "team-shop", "severity": "warning",
            "bundle_namespace": "team-home", "bundle": "test", "checker": "a",
        }),
    ];
    let runbooks = [RUNBOOK, "docs/runbooks.md#telltaleviolation"];
    for (index, there) in [pay, shop].into_iter().enumerate() {
        let [alert] = &pager.await_page(there)[..] else { panic!("{} got more than its one alert", there.0) };
        assert_eq!(alert["labels"], labels[index]);
        let annotations = &alert["annotations"];
        assert_eq!([&annotations["runbook_url"], &annotations["description"]], [runbooks[index], &commands[index]]);
    }
    // Both fire now, so an inhibition would show. So would an alert for the bundle's or Telltale's namespace.
    let mut held = pager.alerts();
    held.retain(|alert| alert["labels"]["bundle_namespace"].as_str().is_some_and(|it| it.starts_with("team-")));
    assert_eq!(held.len(), 2, "{held:?}");
    for alert in held {
        let receiver = format!("{}/team/pager", alert["labels"]["namespace"].as_str().unwrap());
        assert_eq!([&alert["status"]["state"], &alert["receivers"]], [&json!("active"), &json!([{"name": receiver}])]);
    }
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_page_arrives_when_the_pod_dies_before_a_scrape_and_when_the_operator_is_down() {
    let operator = alone();
    let [brief, lasting] = ["page-brief", "page-lasting"].map(Namespace::opted_in);
    let pager = Pager::start(&[(brief, &["team=\"pay\""]), (lasting, &["team=\"pay\""])], Pace::Fast);
    let await_page = |here: Namespace| {
        let alert = pager.await_page(here).remove(0);
        let (labels, annotations) = (&alert["labels"], &alert["annotations"]);
        assert_eq!(
            [&alert["status"], &labels["alertname"], &labels["severity"]],
            ["firing", "TelltaleViolation", "warning"]
        );
        assert_eq!(annotations["summary"], format!("Checker a of {}/test is violated", here.0));
        assert_eq!(annotations["runbook_url"], RUNBOOK);
    };
    for here in [brief, lasting] {
        here.start(&with_labels(bundle(here, json!({}))));
        promote(here, || sidecar_metrics(here));
    }
    brief.apply(&job_that_violates());
    await_page(brief);
    assert!(!pager.sees(r#"telltale_violations_total{bundle_namespace="page-brief"} > 0"#));
    brief.run("wait --for=condition=Complete --timeout=2m job/job");

    let series = r#"telltale_violations_total{bundle_namespace="page-lasting",mode="alerting"}"#;
    eventually("the sidecar is scraped", || pager.sees(series));
    operator.stop_operator();
    eventually("the operator's series have gone", || !pager.sees("telltale_alert_labels_timestamp_seconds"));
    lasting.send("a", false, 1);
    await_page(lasting);
    assert!(lasting.list("findings").is_empty());
}

#[test]
#[ignore = "needs promtool: make test"]
fn each_alert_fires_when_it_should_and_is_otherwise_silent() {
    let cases = format!("{ROOT}/tests/alert-cases.yaml");
    run("promtool", &["test", "rules", &cases], "").unwrap();
    let [rules, cases] =
        [format!("{CHART}/files/alerts.yaml"), cases].map(|path| std::fs::read_to_string(path).unwrap());
    for name in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(cases.contains(name), "{name} has no case");
    }

    // The chart rewrites the queries, so the same cases run on those.
    let objects = render("monitoring.prometheusRule.enabled=true,crds.install=false");
    let folder = tempfile::tempdir().unwrap();
    let rendered = find(&objects, "PrometheusRule", "telltale-alerts")["spec"].to_string();
    std::fs::write(folder.path().join("alerts.yaml"), rendered).unwrap();
    let path = folder.path().join("cases.yaml");
    std::fs::write(&path, cases.replace("../charts/telltale/files/", "")).unwrap();
    run("promtool", &["test", "rules", path.to_str().unwrap()], "").unwrap();
}
