use clap::Parser;

use super::*;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    sidecar: SidecarConfig,
}

fn inject(annotations: Json, spec: &Json) -> (Json, Injection) {
    let config = Flags::parse_from(["operator", "--sidecar-image=i", "--sidecar-pull-secret=ours"]);
    let injector = Injector { sidecar: config.sidecar, operator: "t.n.svc:443".into(), operator_ca: "PEM".into() };
    let injection = injector.inject(&PodSpec {
        labels: &Default::default(),
        annotations: &serde_json::from_value(annotations).unwrap(),
        spec,
    });
    let mut pod = json!({"spec": spec});
    json_patch::patch(&mut pod, &injection.patch).unwrap();
    (pod["spec"].take(), injection)
}

fn with_resources(resources: Json) -> Json {
    json!({"containers": [{"name": "app", "resources": resources}]})
}

#[test]
fn the_patch_only_adds_and_a_second_one_is_empty() {
    let own = json!({"name": "TELLTALE_SOCKET", "value": "mine"});
    let spec = json!({
        "fromTheFuture": 1,
        "initContainers": [{"name": "migrate"}],
        "containers": [{"name": "app", "env": [own], "alsoNew": true}],
    });
    let (injected, injection) = inject(json!({}), &spec);
    assert!(injection.patch.iter().all(|operation| matches!(operation, PatchOperation::Add(_))));
    assert_eq!((&injected["fromTheFuture"], &injected["containers"][0]["alsoNew"]), (&json!(1), &json!(true)));
    assert_eq!(
        injected["containers"][0]["env"],
        json!([own, {"name": "TELLTALE_ENDPOINT", "value": "http://127.0.0.1:24770"}])
    );
    assert_eq!(injected["initContainers"][0]["name"], "telltale");
    assert_eq!(injected["initContainers"][1]["volumeMounts"][0]["name"], SOCKET_VOLUME);
    assert!(injected["initContainers"][0]["readinessProbe"].is_null());

    let (_, again) = inject(json!({}), &injected);
    assert!(again.patch.is_empty() && again.warnings.is_empty());
}

#[test]
fn the_pod_keeps_its_class_of_service() {
    let fixed = json!({"cpu": "1", "memory": "1Gi"});
    let mut pod_level = with_resources(json!({"requests": {"cpu": "1"}}));
    pod_level["resources"] = json!({"limits": fixed});
    let limits = json!({"cpu": "200m", "memory": "128Mi"});
    for (spec, expected) in [
        (with_resources(json!({"requests": fixed, "limits": fixed})), json!({"requests": limits, "limits": limits})),
        (
            with_resources(json!({"requests": fixed})),
            json!({"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": limits}),
        ),
        (with_resources(json!({})), json!({})),
        (pod_level, json!({})),
    ] {
        assert_eq!(inject(json!({}), &spec).0["initContainers"][0]["resources"], expected, "{spec}");
    }
}

#[test]
fn no_annotation_can_make_the_pod_invalid() {
    for (name, value, cpu, memory, warnings) in [
        ("sidecar-memory-limit", "1Gi", ["50m", "200m"], ["64Mi", "1024Mi"], 0),
        ("sidecar-cpu-request", "0.5", ["500m", "500m"], ["64Mi", "128Mi"], 0),
        ("sidecar-memory-limit", "1Mi", ["50m", "200m"], ["1Mi", "64Mi"], 0),
        ("sidecar-cpu-limit", "lots", ["50m", "200m"], ["64Mi", "128Mi"], 1),
        ("events-prot", "2000", ["50m", "200m"], ["64Mi", "128Mi"], 1),
        ("events-port", "80", ["50m", "200m"], ["64Mi", "128Mi"], 1),
    ] {
        let spec = with_resources(json!({"requests": {"cpu": "1"}}));
        let (injected, injection) = inject(json!({format!("telltale.dev/{name}"): value}), &spec);
        let amounts = |i: usize| json!({"cpu": cpu[i], "memory": memory[i]});
        assert_eq!(injected["initContainers"][0]["resources"], json!({"requests": amounts(0), "limits": amounts(1)}));
        assert_eq!(injection.warnings.len(), warnings, "{name}");
    }
}

#[test]
fn the_ports_of_the_application_are_avoided() {
    let spec = json!({"containers": [{"name": "app", "ports": [{"containerPort": 24770}]}]});
    let (injected, _) = inject(json!({}), &spec);
    assert_eq!(injected["containers"][0]["env"][0]["value"], "http://127.0.0.1:24771");
    assert_eq!(injected["initContainers"][0]["ports"][0]["containerPort"], 24772);
}

#[test]
fn a_user_is_fixed_only_to_keep_from_inheriting_root() {
    for (pod_user, sidecar_user) in [(json!(null), json!(null)), (json!(1000), json!(null)), (json!(0), json!(USER))] {
        let spec = json!({"securityContext": {"runAsUser": pod_user}, "containers": [{"name": "app"}]});
        assert_eq!(inject(json!({}), &spec).0["initContainers"][0]["securityContext"]["runAsUser"], sidecar_user);
    }
}

#[test]
fn a_pod_that_the_sidecar_could_harm_is_left_alone_with_a_reason() {
    let mounting = |mount: Json| json!({"containers": [{"name": "app", "volumeMounts": [mount]}]});
    for (spec, reason) in [
        (json!({"hostNetwork": true}), "hostNetwork"),
        (json!({"os": {"name": "windows"}}), "Windows"),
        (json!({"containers": [{"name": "telltale"}]}), "Telltale's names"),
        (mounting(json!({"mountPath": "/var/run/telltale/"})), "a mount at"),
        (mounting(json!({"mountPath": "/var/run", "readOnly": true})), "a mount at"),
    ] {
        let (_, injection) = inject(json!({}), &spec);
        assert!(injection.patch.is_empty() && injection.warnings[0].contains(reason), "{spec}");
    }
}

/// The last value of a variable, which is the one that counts.
fn value_in<'a>(container: &'a Json, name: &str) -> &'a Json {
    items(container, "env")
        .filter(|variable| variable["name"] == name)
        .last()
        .map_or(&Json::Null, |variable| &variable["value"])
}

fn exporting(env: Json) -> Json {
    let mounts = json!([{"name": "tls", "mountPath": "/etc/tls"}]);
    json!({"containers": [{"name": "app", "env": env, "volumeMounts": mounts}, {"name": "other"}], "volumes": [{"name": "tls"}]})
}

#[test]
fn the_sidecar_takes_the_applications_place_with_its_collector() {
    let node = json!({"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}});
    let spec = exporting(json!([
        node,
        {"name": "PASSWORD", "value": "secret"},
        {"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "https://$(NODE):4318"},
        {"name": "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", "value": "https://logs.example/otlp/v1/logs"},
        {"name": "OTEL_EXPORTER_OTLP_CERTIFICATE", "value": "/etc/tls/ca.crt"},
    ]));
    let (injected, injection) = inject(json!({"telltale.dev/otlp": "forward"}), &spec);
    let (sidecar, app) = (&injected["initContainers"][0], &injected["containers"][0]);
    let sent_to =
        ["ENDPOINT", "LOGS_ENDPOINT", "CERTIFICATE"].map(|name| value_in(app, &format!("OTEL_EXPORTER_OTLP_{name}")));
    assert_eq!(sent_to, ["http://127.0.0.1:24770", "http://127.0.0.1:24770/v1/logs", ""]);
    assert_eq!(value_in(sidecar, "TELLTALE_FORWARD_ENDPOINT"), "https://$(NODE):4318");
    assert!(items(sidecar, "env").any(|variable| *variable == node) && value_in(sidecar, "PASSWORD").is_null());
    let folder =
        items(sidecar, "volumeMounts").find(|mount| mount["name"] == "tls").unwrap()["mountPath"].as_str().unwrap();
    assert_eq!(value_in(sidecar, "TELLTALE_FORWARD_CERTIFICATE"), &format!("{folder}/ca.crt"));
    assert!(
        value_in(&injected["containers"][1], "OTEL_EXPORTER_OTLP_ENDPOINT").is_null() && injection.warnings.is_empty()
    );
}

#[test]
fn telemetry_that_the_sidecar_could_not_forward_is_left_as_it_is() {
    let endpoint = |value| json!({"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": value});
    for (choice, env, why) in [
        ("yes", json!([endpoint("http://c")]), "it must be"),
        ("forward", json!([]), "no container has"),
        ("forward", json!([endpoint("http://$(FROM_A_CONFIGMAP)")]), "FROM_A_CONFIGMAP"),
        (
            "forward",
            json!([endpoint("https://c"), {"name": "OTEL_EXPORTER_OTLP_CERTIFICATE", "value": "/in/image"}]),
            "not a path on a volume",
        ),
    ] {
        let (injected, injection) = inject(json!({"telltale.dev/otlp": choice}), &exporting(env));
        assert_ne!(value_in(&injected["containers"][0], "OTEL_EXPORTER_OTLP_ENDPOINT"), "http://127.0.0.1:24770");
        assert!(
            injection.warnings[0].contains(why) && !injected.to_string().contains("FORWARD"),
            "{:?}",
            injection.warnings
        );
    }
}

#[test]
fn only_the_volumes_that_a_pod_names_are_mounted_and_only_to_read() {
    let (injected, injection) = inject(json!({"telltale.dev/log-volumes": "tls, absent"}), &exporting(json!([])));
    let mounts: Vec<_> = items(&injected["initContainers"][0], "volumeMounts").skip(2).collect();
    assert_eq!(mounts, [&json!({"name": "tls", "mountPath": "/var/log/telltale/tls", "readOnly": true})]);
    assert!(injection.warnings[0].contains("no volume \"absent\""));
}

#[test]
fn variables_are_read_as_an_sdk_reads_them() {
    let set = |name: &str, value| json!({"name": format!("OTEL_EXPORTER_OTLP_{name}"), "value": value});
    let spec = exporting(json!([
        set("PROTOCOL", "http/protobuf"),
        set("TRACES_ENDPOINT", "https://c"),
        set("LOGS_ENDPOINT", ""),
        set("CERTIFICATE", "/etc/tls/old.crt"),
        set("CERTIFICATE", "/etc/tls/ca.crt"),
    ]));
    let (injected, _) = inject(json!({"telltale.dev/otlp": "forward"}), &spec);
    let (sidecar, app) = (&injected["initContainers"][0], &injected["containers"][0]);
    let sent_to = ["TRACES", "LOGS"].map(|signal| value_in(app, &format!("OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")));
    assert_eq!(sent_to, ["http://127.0.0.1:24770/v1/traces", ""]);
    assert_eq!(items(sidecar, "volumeMounts").filter(|mount| mount["name"] == "tls").count(), 1);
}

#[test]
fn the_sidecars_pull_secret_joins_those_of_the_pod() {
    let [own, ours] = ["own", "ours"].map(|name| json!({"name": name}));
    for (before, after) in
        [(json!(null), json!([ours])), (json!([own]), json!([own, ours])), (json!([ours]), json!([ours]))]
    {
        let (injected, _) = inject(json!({}), &json!({"containers": [{"name": "app"}], "imagePullSecrets": before}));
        assert_eq!(injected["imagePullSecrets"], after);
    }
}

#[test]
fn nothing_that_is_added_can_hold_up_the_pod_or_its_node() {
    let (injected, _) = inject(json!({}), &with_resources(json!({})));
    let sidecar = &injected["initContainers"][0];
    assert!(sidecar["readinessProbe"].is_null() && sidecar["startupProbe"]["exec"].is_object());
    let folders: Vec<_> = items(&injected, "volumes").filter_map(|volume| volume.get("emptyDir")).collect();
    assert_eq!(folders, [&json!({"medium": "Memory", "sizeLimit": "1Mi"})]);
}
