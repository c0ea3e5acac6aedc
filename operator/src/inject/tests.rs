use clap::Parser;

use super::sidecar::USER;
use super::*;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    sidecar: SidecarConfig,
}

pub fn pod(annotations: Json, spec: &Json) -> Json {
    json!({"metadata": {"annotations": annotations}, "spec": spec})
}

/// Gives the pod as the webhook's patch leaves it.
pub fn admit(flags: &[&str], surroundings: &Surroundings, mut pod: Json) -> (Json, Injection) {
    let flags = if flags.is_empty() { &["--sidecar-image=i", "--sidecar-pull-secret=ours"] } else { flags };
    let config = Flags::parse_from(["operator"].iter().chain(flags));
    let injector = Injector { sidecar: config.sidecar, operator: "t.n.svc:443".into(), operator_ca: "PEM".into() };
    let injection = injector.inject(&serde_json::from_value(pod.clone()).unwrap(), surroundings);
    json_patch::patch(&mut pod, &injection.patch).unwrap();
    (pod, injection)
}

fn inject(annotations: Json, spec: &Json) -> (Json, Injection) {
    let (mut pod, injection) = admit(&[], &Surroundings::default(), pod(annotations, spec));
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

    let (admitted, _) = admit(&[], &Surroundings::default(), pod(json!({}), &spec));
    for second in [admitted, pod(json!({}), &injected)] {
        let (_, again) = admit(&[], &Surroundings::default(), second);
        assert!(again.patch.is_empty() && again.warnings.is_empty());
    }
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
        let (admitted, injection) = admit(&[], &Surroundings::default(), pod(json!({}), &spec));
        assert!(admitted["spec"] == spec && injection.warnings[0].contains(reason), "{spec}");
        assert!(admitted["metadata"]["annotations"][SKIPPED].as_str().unwrap().contains(reason));
    }
    let (_, injection) = inject(json!({"large": "x".repeat(MAX_ANNOTATION_BYTES - 10)}), &with_resources(json!({})));
    assert!(injection.patch.is_empty() && injection.warnings[0].contains("no room"));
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
        ("forward", json!([{"name": "OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT", "value": "http://c"}]), "cannot take"),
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
    assert!(["readinessProbe", "startupProbe", "livenessProbe"].iter().all(|probe| sidecar[probe].is_null()));
    assert_eq!(sidecar["lifecycle"]["postStart"]["exec"]["command"][1], "--wait");
    let folders: Vec<_> = items(&injected, "volumes").filter_map(|volume| volume.get("emptyDir")).collect();
    assert_eq!(folders, [&json!({"medium": "Memory", "sizeLimit": "1Mi"})]);
}

/// OpenShift's `anyuid` refuses a pod that names a profile anywhere, and Pod Security `restricted` one that has a
/// container with none.
#[test]
fn the_sidecar_names_a_seccomp_profile_only_if_the_pod_does() {
    let context = json!({"seccompProfile": {"type": "RuntimeDefault"}});
    let (anyuid, _) = inject(json!({}), &json!({"securityContext": {"runAsUser": 0}, "containers": [{"name": "app"}]}));
    assert!(!anyuid.to_string().contains("seccomp"));
    for restricted in [
        json!({"securityContext": context, "containers": [{"name": "app"}]}),
        json!({"containers": [{"name": "app", "securityContext": context}]}),
    ] {
        let (injected, _) = inject(json!({}), &restricted);
        assert_eq!(injected["initContainers"][0]["securityContext"]["seccompProfile"], context["seccompProfile"]);
    }
}

#[test]
fn an_sdk_is_redirected_only_if_the_sidecar_is_sure_to_reach_its_collector() {
    let insecure = json!([{"name": "OTEL_EXPORTER_OTLP_INSECURE", "value": "true"}]);
    let secret = json!([{"name": "S", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]);
    let set = |name, value| json!([{"name": name, "value": value}]);
    let proxied = |exempt| json!([{"name": "HTTP_PROXY", "value": "http://p"}, {"name": "no_proxy", "value": exempt}]);
    for (endpoint, others, expected) in [
        ("https://otlp.example.com/v1", json!([]), Ok("https://otlp.example.com/v1")),
        ("http://[fd00::1]:4318", json!([]), Ok("http://[fd00::1]:4318")),
        ("http://$(S):4318", secret.clone(), Ok("http://$(S):4318")),
        ("c:4317", insecure.clone(), Ok("c:4317")),
        ("grpc://c:4317", insecure.clone(), Ok("c:4317")),
        ("dns:///c:4317", insecure.clone(), Ok("c:4317")),
        ("http://c.ns.svc", proxied("127.0.0.1, .svc"), Ok("http://c.ns.svc")),
        ("c:4317", json!([]), Err("whether to use TLS")),
        ("grpc://c:4317", json!([]), Err("whether to use TLS")),
        ("dns:///c:4317", json!([]), Err("whether to use TLS")),
        ("dns://10.0.0.2/c:4317", insecure.clone(), Err("neither")),
        ("dns:c:4317", insecure.clone(), Err("neither")),
        ("unix:///run/otlp.sock", insecure.clone(), Err("neither")),
        ("unix:/run/otlp.sock", insecure.clone(), Err("neither")),
        ("xds:///c:4317", insecure.clone(), Err("neither")),
        ("c", insecure, Err("neither")),
        ("http://", json!([]), Err("neither")),
        ("$(S)", secret, Err("not known")),
        ("$(E)", set("E", "grpc://c:4317"), Err("whether to use TLS")),
        ("https://u:p@otlp.example.com", json!([]), Err("password")),
        ("http://localhost:24770", json!([]), Err("the sidecar's own")),
        ("https://c.ns.svc:4318", json!([]), Err("private authority")),
        ("https://otlp.example.com", set("SSL_CERT_FILE", "/ca"), Err("private authority")),
        ("http://otlp.example.com", proxied("127.0.0.1"), Err("reached through a proxy")),
        ("http://c.ns.svc", proxied(".svc"), Err("add 127.0.0.1")),
    ] {
        for name in ["ENDPOINT", "TRACES_ENDPOINT"] {
            let sdk = format!("OTEL_EXPORTER_OTLP_{name}");
            let env = others.as_array().unwrap().iter().cloned().chain([variable((&sdk, endpoint))]).collect();
            let given = pod(json!({"telltale.dev/otlp": "forward"}), &exporting(env));
            let (admitted, _) = admit(&[], &Surroundings::default(), given);
            let sent_to = value_in(&admitted["spec"]["containers"][0], &sdk).as_str().unwrap();
            let forwarded_to = value_in(&admitted["spec"]["initContainers"][0], &format!("TELLTALE_FORWARD_{name}"));
            let warnings = admitted["metadata"]["annotations"][WARNINGS].as_str().unwrap_or_default();
            let is_right = match expected {
                Ok(collector) => sent_to.starts_with("http://127.0.0.1:24770") && forwarded_to == collector,
                Err(why) => sent_to == endpoint && forwarded_to.is_null() && warnings.contains(why),
            };
            assert!(is_right, "{endpoint}: {sent_to} {forwarded_to} {warnings}");
        }
    }
}

#[test]
fn a_url_in_the_annotation_stands_in_for_an_endpoint_that_is_not_known() {
    let from = json!({"configMapKeyRef": {"name": "c", "key": "k"}});
    let spec = exporting(json!([{"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "valueFrom": from}]));
    for (choice, forwarded_to) in
        [("forward", json!(null)), ("http://c d", json!(null)), ("http://c", json!("http://c"))]
    {
        let (injected, injection) = inject(json!({"telltale.dev/otlp": choice}), &spec);
        assert_eq!(*value_in(&injected["initContainers"][0], "TELLTALE_FORWARD_ENDPOINT"), forwarded_to);
        assert_eq!(injection.warnings.is_empty(), forwarded_to.is_string());
    }
}

#[test]
fn a_container_with_variables_that_cannot_be_seen_is_redirected_only_to_a_url() {
    let mut spec = exporting(json!([{"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "http://c"}]));
    spec["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "proxy"}}]);
    for (choice, sent_to) in [("forward", "http://c"), ("http://c", "http://127.0.0.1:24770")] {
        let (injected, injection) = inject(json!({"telltale.dev/otlp": choice}), &spec);
        assert_eq!(value_in(&injected["containers"][0], "OTEL_EXPORTER_OTLP_ENDPOINT"), sent_to);
        assert_eq!(injection.warnings.iter().any(|it| it.contains("`envFrom`")), choice == "forward");
    }
}

#[test]
fn only_an_annotation_that_is_understood_gives_up_the_room_for_an_autoscaler() {
    for (value, reserves, warns) in [("replicas", false, false), ("maxReplicas", true, false), ("none", true, true)] {
        let given = pod(json!({"telltale.dev/quota-reserve": value}), &with_resources(json!({})));
        assert_eq!(Workload::reserves_for_autoscaler(&serde_json::from_value(given.clone()).unwrap()), reserves);
        assert_eq!(!admit(&[], &Surroundings::default(), given).1.warnings.is_empty(), warns, "{value}");
    }
}
