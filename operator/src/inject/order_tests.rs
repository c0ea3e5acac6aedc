//! The webhook among others, which the API server may call before or after it.

use super::tests::{admit, pod};
use super::*;

type Webhook = fn(&mut Json);

fn push(parent: &mut Json, list: &str, item: Json) {
    parent[list] = items(parent, list).cloned().chain([item]).collect();
}

/// It adds only the variables that a container lacks, and an agent or a copy of the application's container.
fn opentelemetry(pod: &mut Json) {
    let endpoint = variable(("OTEL_EXPORTER_OTLP_ENDPOINT", "http://$(OTEL_NODE_IP):4318"));
    let node = json!({"name": "OTEL_NODE_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}});
    for added in [&node, &endpoint] {
        push(&mut pod["spec"]["containers"][0], "env", added.clone());
    }
    let mut clone = json!({"name": "clone"});
    if let Some(mounts) = pod["spec"]["containers"][0].get("volumeMounts") {
        clone["volumeMounts"] = mounts.clone();
    }
    push(&mut pod["spec"], "initContainers", clone);
    push(
        &mut pod["spec"],
        "containers",
        json!({"name": "agent", "env": [node, endpoint], "ports": [{"containerPort": 24770}]}),
    );
}

fn istio(pod: &mut Json) {
    let own = [json!({"name": "istio-init"}), json!({"name": "istio-proxy", "restartPolicy": "Always"})];
    pod["spec"]["initContainers"] = own.into_iter().chain(items(&pod["spec"], "initContainers").cloned()).collect();
}

fn linkerd_at_the_end(pod: &mut Json) {
    push(&mut pod["spec"], "initContainers", json!({"name": "linkerd-init"}));
    push(&mut pod["spec"], "initContainers", json!({"name": "linkerd-proxy", "restartPolicy": "Always"}));
}

fn application() -> Json {
    let spec = json!({"initContainers": [{"name": "migrate"}], "containers": [{"name": "app"}]});
    pod(json!({"telltale.dev/otlp": "forward"}), &spec)
}

fn telltale(pod: Json) -> Json {
    admit(&[], &Surroundings::default(), pod).0
}

fn changed(mut pod: Json, webhook: Webhook) -> Json {
    webhook(&mut pod);
    pod
}

#[test]
fn the_pod_is_the_same_whichever_webhook_is_first() {
    let others: [Webhook; 7] = [
        opentelemetry,
        istio,
        linkerd_at_the_end,
        |pod| pod["spec"]["hostNetwork"] = true.into(),
        |pod| pod["metadata"]["labels"] = json!({"telltale.dev/inject": "disabled"}),
        |pod| pod["spec"]["securityContext"] = json!({"seccompProfile": {"type": "RuntimeDefault"}}),
        |pod| pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "1"}}),
    ];
    for other in others {
        assert_eq!(telltale(changed(telltale(application()), other)), telltale(changed(application(), other)));
    }
    let both = telltale(changed(telltale(application()), opentelemetry));
    assert!(
        both.to_string().contains("TELLTALE_FORWARD_ENDPOINT") && both["metadata"]["annotations"][WARNINGS].is_null()
    );
}

#[test]
fn the_sidecar_runs_within_the_life_of_a_meshs_native_proxy() {
    let cases: [(Webhook, [&str; 4], bool); 2] = [
        (istio, ["istio-init", "istio-proxy", "telltale", "migrate"], false),
        (linkerd_at_the_end, ["migrate", "linkerd-init", "linkerd-proxy", "telltale"], true),
    ];
    for (mesh, order, starts_late) in cases {
        let pod = telltale(changed(application(), mesh));
        let containers: Vec<_> = items(&pod["spec"], "initContainers").collect();
        assert_eq!(containers.iter().map(|it| it["name"].as_str().unwrap()).collect::<Vec<_>>(), order);
        assert_eq!(pod.to_string().contains("TELLTALE_STARTS_LATE"), starts_late);
        assert!(containers.iter().all(|it| mesh::belongs_to_mesh(it) == it["env"].is_null()));
    }
}

#[test]
fn what_others_have_done_to_the_sidecar_stays() {
    let mut pod = changed(telltale(application()), opentelemetry);
    let sidecar = &mut pod["spec"]["initContainers"][0];
    let changes = json!({"image": "mirror/i", "imagePullPolicy": "Always", "securityContext": {"runAsUser": 1000}});
    json_patch::merge(sidecar, &changes);
    push(sidecar, "env", variable(("AWS_REGION", "r")));
    let sidecar = &telltale(pod)["spec"]["initContainers"][0];
    assert!(sidecar["image"] == "mirror/i" && sidecar["imagePullPolicy"] == "Always");
    assert!(
        sidecar["securityContext"]["runAsUser"] == 1000 && items(sidecar, "env").any(|it| it["name"] == "AWS_REGION")
    );
}

#[test]
fn a_refusal_holds_for_one_creation_and_not_for_a_copy_of_the_pod() {
    let unknown = Surroundings { room: QuotaRoom::Unknown(String::new()), ..Default::default() };
    let (mut skipped, _) = admit(&[], &unknown, application());
    assert_eq!(telltale(skipped.clone()), skipped);
    skipped["status"] = json!({"phase": "Running"});
    let copy = telltale(skipped);
    assert!(
        copy["spec"]["initContainers"][0]["name"] == CONTAINER && copy["metadata"]["annotations"][SKIPPED].is_null()
    );
}
