//! What the chart renders. No Grafana, Prometheus Operator or network plugin is there to load it.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use crate::harness::*;
use crate::helm::*;

const EVERYTHING: &str = "certManager.enabled=true,networkPolicy.enabled=true,monitoring.podMonitor.enabled=true,\
    monitoring.prometheusRule.enabled=true,monitoring.grafana.alerts.enabled=true,\
    monitoring.grafana.dashboard.enabled=true,monitoring.labels.release=stack,commonLabels.team=sre,\
    monitoring.runbookUrl=https://wiki.example/telltale,sidecar.otlp.endpoint=https://otlp.example/v1,\
    imagePullSecrets[0].name=own,operator.priorityClassName=high,aggregator.extraEnv[0].name=A";

fn pod_of<'a>(objects: &'a [Json], kind: &str, name: &str) -> &'a Json {
    &find(objects, kind, name)["spec"]["template"]
}

#[test]
#[ignore = "needs a cluster: make test"]
fn it_renders_the_same_every_time_and_the_api_server_takes_it() {
    let _operator = shared();
    let objects = render(EVERYTHING);
    assert_eq!(objects, render(EVERYTHING));
    helm(&format!("lint --strict {CHART} --set={EVERYTHING}")).unwrap();
    let is_built_in = |object: &&Json| {
        let group = object["apiVersion"].as_str().unwrap();
        !group.starts_with("cert-manager.io") && !group.starts_with("monitoring.coreos.com") && object["kind"] != "Pod"
    };
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": objects.iter().filter(is_built_in).collect::<Vec<_>>()});
    kubectl(&["apply", "--server-side", "--force-conflicts", "--dry-run=server", "--filename=-"], &list.to_string())
        .unwrap();
    for object in objects.iter().filter(|object| object["kind"] != "CustomResourceDefinition") {
        assert_eq!(object["metadata"]["labels"]["team"], "sre", "{object}");
    }
}

#[test]
#[ignore = "needs Helm: make test"]
fn a_wrong_value_is_refused_by_its_name() {
    for (value, named) in [
        ("operator.replica=3", "replica"),
        ("aggregator.shards=-1", "shards"),
        ("aggregator.memoryBudget=256MB", "memoryBudget"),
        ("sidecar.otlp.endpoint=collector:4318", "endpoint"),
        ("sidecar.resources.limits.cpu=null", "cpu"),
        ("image.pullPolicy=always", "pullPolicy"),
        ("sidecar.image.tag=20261225", "tag"),
        ("aggregator.memoryBudget=null", "memoryBudget"),
        ("monitoring.prometheusRule.enabled=true,monitoring.disabledAlerts={Violation}", "no alert Violation"),
    ] {
        let refusal = helm(&format!("template telltale {CHART} --set={value}")).unwrap_err();
        assert!(refusal.contains(named), "{value}: {refusal}");
    }
}

#[test]
#[ignore = "needs Helm: make test"]
fn the_sidecars_image_follows_the_main_one_where_it_is_not_set() {
    let digest = format!("sha256:{}", "0".repeat(64));
    for (values, expected) in [
        ("image.tag=v7".to_owned(), "localhost/telltale:v7".to_owned()),
        (format!("image.tag=a,image.digest={digest},sidecar.image.repository=near"), format!("near:a@{digest}")),
        (format!("image.digest={digest},sidecar.image.tag=b"), "localhost/telltale:b".into()),
    ] {
        let objects = render(&format!("crds.install=false,{values}"));
        let args = &pod_of(&objects, "Deployment", "telltale")["spec"]["containers"][0]["args"];
        assert!(items(args).any(|arg| *arg == format!("--sidecar-image={expected}")), "{args}");
    }
}

#[test]
#[ignore = "needs Helm: make test"]
fn a_release_names_the_architectures_of_its_own_image_only() {
    let folder = tempfile::tempdir().unwrap();
    let chart = format!("{}/chart", folder.path().display());
    run("cp", &["-rL", CHART, &chart], "").unwrap();
    let file = format!("{chart}/Chart.yaml");
    let added =
        "annotations:\n  telltale.dev/image: localhost/telltale:v7\n  telltale.dev/architectures: amd64,arm64\n";
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace("annotations:\n", added)).unwrap();
    for (values, expected) in [
        ("image.tag=v7", 2),
        ("image.tag=v7,image.repository=mirror", 0),
        ("image.tag=v7,sidecar.architectures={amd64}", 1),
    ] {
        let rendered = helm(&format!("template telltale {chart} --set={values}")).unwrap();
        assert_eq!(rendered.matches("--sidecar-architecture=").count(), expected, "{values}");
    }
}

#[test]
#[ignore = "needs Helm: make test"]
fn budgets_policies_and_monitors_fit_the_pods() {
    let objects = render(EVERYTHING);
    for (kind, name) in [("Deployment", "telltale"), ("StatefulSet", "telltale-aggregator")] {
        let (pod, policy) = (pod_of(&objects, kind, name), &find(&objects, "NetworkPolicy", name)["spec"]);
        let [budget, monitor] = [("PodDisruptionBudget", name), ("PodMonitor", "telltale")]
            .map(|(kind, name)| &find(&objects, kind, name)["spec"]["selector"]);
        for selector in [budget, monitor, &policy["podSelector"]] {
            assert!(
                selector["matchLabels"]
                    .as_object()
                    .unwrap()
                    .iter()
                    .all(|(key, value)| pod["metadata"]["labels"][key] == *value)
            );
        }
        let open: BTreeSet<_> = items(&policy["ingress"])
            .flat_map(|rule| items(&rule["ports"]))
            .map(|port| port["port"].as_u64())
            .collect();
        let served = items(&pod["spec"]["containers"][0]["ports"]).map(|port| port["containerPort"].as_u64());
        assert_eq!(open, served.collect());
    }
    let egress = &find(&objects, "NetworkPolicy", "telltale-aggregator")["spec"]["egress"];
    assert_eq!(egress[2], json!({"ports": [{"port": 443}]}), "spans must get out");
    let sidecars = find(&objects, "PodMonitor", "telltale-sidecars");
    assert_eq!(sidecars["metadata"]["labels"]["release"], "stack");
    assert_eq!(
        [&sidecars["spec"]["namespaceSelector"]["any"], &sidecars["spec"]["podMetricsEndpoints"][0]["port"]],
        [&json!(true), &json!("telltale")]
    );
}

#[test]
#[ignore = "needs Helm: make test"]
fn monitors_and_rules_are_installed_where_their_kinds_are_unless_a_value_says_otherwise() {
    let served = " --api-versions=monitoring.coreos.com/v1/PodMonitor,monitoring.coreos.com/v1/PrometheusRule";
    for (values, flags, expected) in [
        ("logLevel=info", "", [0, 0]),
        ("logLevel=info", served, [2, 1]),
        ("monitoring.grafana.alerts.enabled=true", served, [2, 0]),
        ("monitoring.podMonitor.enabled=false,monitoring.prometheusRule.enabled=false", served, [0, 0]),
        ("monitoring.podMonitor.enabled=true,monitoring.prometheusRule.enabled=true", "", [2, 1]),
    ] {
        let objects = render(&format!("crds.install=false,{values}{flags}"));
        let count = |kind: &str| objects.iter().filter(|object| object["kind"] == kind).count();
        assert_eq!(["PodMonitor", "PrometheusRule"].map(count), expected, "{values}{flags}");
    }
}

#[test]
#[ignore = "needs Helm: make test"]
fn alerts_about_telltale_itself_have_the_releases_namespace() {
    let objects = render("crds.install=false,monitoring.prometheusRule.enabled=true --namespace=elsewhere");
    let rules = &find(&objects, "PrometheusRule", "telltale-alerts")["spec"]["groups"][0]["rules"];
    let fixed = items(rules).filter(|rule| rule["labels"]["namespace"] == "elsewhere").map(|rule| &rule["alert"]);
    assert_eq!(fixed.collect::<Vec<_>>(), ["TelltaleOperatorAbsent", "TelltaleCertificateExpiring"]);
}

/// The test does what AKS's admissions enforcer does to a webhook that has not opted out, as in an earlier release.
#[test]
#[ignore = "needs a cluster: make test"]
fn the_webhooks_opt_out_of_the_aks_enforcer_and_an_upgrade_does_not_conflict_with_what_it_wrote() {
    let rendered = || render_release("telltale-aks", "crds.install=false --dry-run=server --take-ownership");
    let apply = |objects: &[Json]| {
        let mut injector = find(objects, "MutatingWebhookConfiguration", "telltale-aks").clone();
        // So that other tests neither call it nor find it.
        injector["webhooks"][0]["rules"] = json!([]);
        injector["metadata"]["labels"] = json!({});
        kubectl(&["apply", "--server-side", "--field-manager=helm", "--filename=-"], &injector.to_string())
    };
    let first = rendered();
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        assert_eq!(
            find(&first, kind, "telltale-aks")["metadata"]["annotations"]["admissions.enforcer/disabled"],
            "true"
        );
    }
    apply(&first).unwrap();
    let exclusions = [("control-plane", "true"), ("kubernetes.azure.com/managedby", "aks")]
        .map(|(key, value)| json!({"key": key, "operator": "NotIn", "values": [value]}));
    let patch = json!([{"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions", "value": exclusions}]);
    let injector = "mutatingwebhookconfiguration/telltale-aks";
    SYSTEM.run(&format!("patch {injector} --field-manager=admissionsenforcer --type=json --patch={patch}"));
    assert!(apply(&first).unwrap_err().contains("admissionsenforcer"));
    for _ in 0..2 {
        apply(&rendered()).unwrap();
    }
    let selector = SYSTEM.get(injector)["webhooks"][0]["namespaceSelector"].take();
    assert_eq!(selector["matchLabels"]["telltale.dev/inject"], "enabled");
    SYSTEM.run(&format!("delete {injector}"));
}

#[test]
#[ignore = "needs Helm: make test"]
fn grafana_gets_the_same_alerts_in_the_shape_that_it_loads() {
    let objects = render(EVERYTHING);
    let map = find(&objects, "ConfigMap", "telltale-grafana-alerts");
    let file: Json = serde_saphyr::from_str(map["data"]["telltale-alerts.yaml"].as_str().unwrap()).unwrap();
    let (group, sources) =
        (&file["groups"][0], &find(&objects, "PrometheusRule", "telltale-alerts")["spec"]["groups"][0]["rules"]);
    assert_eq!(
        json!([
            map["metadata"]["labels"]["grafana_alert"],
            file["apiVersion"],
            group["name"],
            group["folder"],
            group["interval"]
        ]),
        json!(["1", 1, "telltale", "Telltale", "60s"])
    );
    assert_eq!([items(&group["rules"]).count(), items(sources).count()], [7, 7]);
    let runbooks = std::fs::read_to_string(format!("{ROOT}/docs/runbooks.md")).unwrap();
    let mut uids = BTreeSet::new();
    for (rule, source) in items(&group["rules"]).zip(items(sources)) {
        let (uid, name) = (rule["uid"].as_str().unwrap(), source["alert"].as_str().unwrap());
        assert!(uid.len() <= 40 && uid.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') && uids.insert(uid));
        assert_eq!([&rule["title"], &rule["annotations"]], [&source["alert"], &source["annotations"]]);
        let runbook = rule["annotations"]["runbook_url"].as_str().unwrap();
        assert!(runbook.contains(&format!("https://wiki.example/telltale#{}", name.to_lowercase())), "{runbook}");
        assert!(!rule["annotations"].to_string().contains("docs/runbooks.md"));
        assert!(!source["expr"].as_str().unwrap().contains("telltale:"), "Grafana has no recorded series");
        assert!(runbooks.contains(&format!("\n## {name}\n")), "{name} has no runbook");
        assert_eq!(rule["for"], source["for"].as_str().unwrap_or("0s"));
        assert!(rule["noDataState"] == "OK" && rule["execErrState"] == "Error");
        assert!(!rule["labels"].to_string().contains('$') && rule["notification_settings"].is_null());
        let [query, threshold] = [&rule["data"][0], &rule["data"][1]];
        assert_eq!(query["model"]["expr"], source["expr"].as_str().unwrap().trim());
        assert_eq!([&query["datasourceUid"], &threshold["datasourceUid"]], ["prometheus", "__expr__"]);
        assert_eq!([&rule["condition"], &threshold["model"]["expression"]], [&threshold["refId"], &query["refId"]]);
        assert!(items(&rule["data"]).all(|step| step["relativeTimeRange"]["from"].as_u64() > Some(0)));
    }
    assert!(sources[0]["annotations"]["summary"].as_str().unwrap().contains("{{ $labels.checker }}"));
}

#[test]
#[ignore = "needs Helm: make test"]
fn the_dashboards_panels_lie_apart_and_use_only_its_own_variables() {
    let objects = render(EVERYTHING);
    let map = find(&objects, "ConfigMap", "telltale-dashboard");
    assert_eq!(map["metadata"]["labels"]["grafana_dashboard"], "1");
    let text = map["data"]["telltale.json"].as_str().unwrap();
    let dashboard: Json = serde_json::from_str(text).unwrap();
    let mut cells = BTreeSet::new();
    for panel in items(&dashboard["panels"]) {
        let [x, y, w, h] = ["x", "y", "w", "h"].map(|name| panel["gridPos"][name].as_u64().unwrap());
        assert!(x + w <= 24 && (x..x + w).all(|x| (y..y + h).all(|y| cells.insert((x, y)))), "{}", panel["title"]);
    }
    for used in text.split('$').skip(1).map(|rest| rest.trim_start_matches('{')) {
        let name = used.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
        assert!(
            name.starts_with("__") || items(&dashboard["templating"]["list"]).any(|it| it["name"] == name),
            "{name}"
        );
    }
}
