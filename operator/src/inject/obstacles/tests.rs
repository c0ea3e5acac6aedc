use kube::api::DynamicObject;
use serde_json::{from_value, json};

use super::*;
use crate::inject::tests::{admit, pod};

fn object(name: &str, mut fields: Json) -> DynamicObject {
    fields["metadata"]["name"] = name.into();
    from_value(fields).unwrap()
}

/// With a sidecar it requests 150m and 192Mi, and its limits are 400m and 256Mi.
fn spec(changes: Json) -> Json {
    let resources =
        json!({"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "200m", "memory": "128Mi"}});
    let mut spec = json!({"containers": [{"name": "app", "image": "app", "resources": resources}]});
    json_patch::merge(&mut spec, &changes);
    spec
}

/// An empty `why` is for a pod that gets its sidecar.
fn expect(flags: &[&str], surroundings: &Surroundings, spec: Json, why: &str) {
    let (admitted, _) = admit(flags, surroundings, pod(json!({}), &spec));
    match Skipped::of(&from_value(admitted["metadata"]["annotations"].clone()).unwrap()) {
        Some(Skipped { message, .. }) => {
            assert!(!why.is_empty() && message.contains(why), "{message}: {spec}");
            assert_eq!(admitted["spec"], spec);
        }
        None => assert!(why.is_empty() && admitted["spec"] != spec, "not skipped for {why}: {spec}"),
    }
}

#[test]
fn a_sidecar_that_a_limit_range_would_refuse_is_left_out() {
    let shared = json!({"resources": {"requests": {"memory": "200Mi"}, "limits": {"memory": "1Gi"}}});
    let memory = |amount| json!({"default": {"memory": amount}, "defaultRequest": {"memory": amount}});
    for (kind, mut limit, changes, why) in [
        ("Container", json!({"min": {"cpu": "50m"}, "max": {"cpu": "0.2"}}), json!({}), ""),
        ("Container", json!({"min": {"cpu": "51m"}}), json!({}), "cpu request is under the minimum of 51m"),
        ("Container", json!({"max": {"memory": "127Mi"}}), json!({}), "memory limit is over the maximum of 127Mi"),
        ("Container", json!({"maxLimitRequestRatio": {"cpu": "4"}}), json!({}), ""),
        ("Container", json!({"maxLimitRequestRatio": {"cpu": "3.9"}}), json!({}), "ratio of 3.9"),
        (
            "Container",
            json!({"max": {"ephemeral-storage": "1Gi"}, "default": {"ephemeral-storage": "1Gi"}}),
            json!({}),
            "",
        ),
        ("Container", json!({"default": {"example.com/gpu": "1"}}), json!({}), "example.com/gpu"),
        ("Container", memory("72Mi"), shared.clone(), ""),
        ("Container", memory("73Mi"), shared.clone(), "more memory than the pod's own"),
        ("Container", memory("16Mi"), shared, "too little memory"),
        ("Pod", json!({"max": {"cpu": "400m"}}), json!({}), ""),
        ("Pod", json!({"max": {"cpu": "399m"}}), json!({}), "the pod's cpu limit"),
        ("Pod", json!({"maxLimitRequestRatio": {"cpu": "2"}}), json!({}), "ratio of 2"),
        ("PersistentVolumeClaim", json!({"min": {"storage": "1Gi"}}), json!({}), ""),
    ] {
        limit["type"] = kind.into();
        let range = LimitRange::new(object("l", json!({"spec": {"limits": [limit]}}))).unwrap();
        expect(&[], &Surroundings { limit_ranges: vec![Arc::new(range)], ..Default::default() }, spec(changes), why);
    }
}

fn under_quota(spec: Json, used: Json, pods_to_come: u64) -> Surroundings {
    let quota = Quota::new(object("q", json!({"spec": spec, "status": {"used": used}}))).unwrap();
    Surroundings { room: QuotaRoom::Known { quotas: vec![Arc::new(quota)], pods_to_come }, ..Default::default() }
}

#[test]
fn sidecars_take_no_room_in_a_quota_that_the_workload_needs() {
    for (hard, used, pods_to_come, why) in [
        (json!({"cpu": "1"}), json!({"cpu": "850m"}), 1, ""),
        (json!({"cpu": "1"}), json!({"cpu": "851m"}), 1, "had 149m of cpu left, and with sidecars this pod needs 150m"),
        (json!({"limits.memory": "1Gi"}), json!({}), 4, ""),
        (json!({"limits.memory": "1Gi"}), json!({}), 5, "5 more pods of this workload need 1280Mi"),
        (json!({"limits.memory": "1Gi"}), json!({}), 50, "8 more pods"),
        (json!({"limits.memory": "1Gi"}), json!({}), 50, "maxReplicas, unless the pod is annotated"),
        (json!({"limits.memory": "1Gi", "pods": "4"}), json!({}), 50, ""),
        (json!({"pods": "1", "requests.storage": "1"}), json!({"pods": "1"}), 1, ""),
    ] {
        expect(&[], &under_quota(json!({"hard": hard}), used, pods_to_come), spec(json!({})), why);
    }
    let quota = under_quota(json!({"hard": {"requests.cpu": "150m"}}), json!({}), 1);
    expect(&[], &quota, spec(json!({"overhead": {"cpu": "1m"}})), "needs 151m");
    expect(&[], &quota, json!({"containers": [{"name": "a", "resources": {"requests": {"cpu": "0"}}}]}), "demands");
    expect(&[], &quota, spec(json!({"resources": {"requests": {"cpu": "150m"}}})), "");
    let unknown = Surroundings { room: QuotaRoom::Unknown("timed out".into()), ..Default::default() };
    expect(&[], &unknown, spec(json!({})), "timed out");
}

#[test]
fn a_quota_counts_only_for_the_pods_in_its_scopes() {
    let class = |operator| json!({"scopeName": "PriorityClass", "operator": operator, "values": ["high"]});
    let named = |name| json!({"scopeName": name, "operator": "Exists"});
    let high = json!({"priorityClassName": "high"});
    let term = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"namespaceSelector": {}}]});
    for (scope, changes, applies) in [
        (named("Terminating"), json!({}), false),
        (named("Terminating"), json!({"activeDeadlineSeconds": 5}), true),
        (named("NotTerminating"), json!({}), true),
        (named("BestEffort"), json!({}), false),
        (named("NotBestEffort"), json!({}), true),
        (named("PriorityClass"), json!({}), false),
        (named("CrossNamespacePodAffinity"), json!({}), false),
        (named("CrossNamespacePodAffinity"), json!({"affinity": {"podAntiAffinity": term}}), true),
        (class("In"), high.clone(), true),
        (class("In"), json!({"priorityClassName": "low"}), false),
        (class("NotIn"), json!({}), true),
        (class("NotIn"), high, false),
    ] {
        let quota = json!({"hard": {"cpu": "100m"}, "scopeSelector": {"matchExpressions": [scope]}});
        expect(&[], &under_quota(quota, json!({}), 1), spec(changes), if applies { "ResourceQuota q" } else { "" });
    }
    let quota = json!({"hard": {"cpu": "100m"}, "scopes": ["Terminating"]});
    expect(&[], &under_quota(quota, json!({}), 1), spec(json!({})), "");
}

/// The image has run on the node `first`, which is amd64. The node `second` differs from it by `changes`.
fn cluster(changes: Json) -> Surroundings {
    let labels = json!({"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux", "pool": "a"});
    let status = json!({"nodeInfo": {"kubeletVersion": "v1.29.0-eks"}, "allocatable": {"cpu": "4"}});
    let first = json!({"metadata": {"labels": labels}, "status": status});
    let mut second = first.clone();
    second["metadata"]["labels"]["pool"] = "b".into();
    json_patch::merge(&mut second, &changes);
    let nodes =
        [("first", first), ("second", second)].map(|(name, node)| Arc::new(Node::new(object(name, node)).unwrap()));
    let proof = ImageProof { nodes: ["first".into()].into(), architectures: ["amd64".into()].into() };
    Surroundings { nodes: nodes.into(), proof, ..Default::default() }
}

#[test]
fn a_pod_that_may_go_to_a_node_which_cannot_run_the_sidecar_gets_none() {
    let arm = json!({"metadata": {"labels": {"kubernetes.io/arch": "arm64"}}});
    let tainted = |key| json!({"metadata": arm["metadata"], "spec": {"taints": [{"key": key, "value": "v", "effect": "NoSchedule"}]}});
    let windows = json!({"metadata": {"labels": {"kubernetes.io/os": "windows"}}});
    let requiring = |terms: Json| json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}});
    let arch = |operator, values: Json| {
        requiring(
            json!([{"matchExpressions": [{"key": "kubernetes.io/arch", "operator": operator, "values": values}]}]),
        )
    };
    let on = |name| requiring(json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}]));
    let pool = |name| json!({"nodeSelector": {"pool": name}});
    for (second, changes, why) in [
        (json!({}), json!({}), ""),
        (arm.clone(), json!({}), "arm64"),
        (arm.clone(), pool("a"), ""),
        (arm.clone(), json!({"nodeName": "first"}), ""),
        (arm.clone(), arch("NotIn", json!(["arm64"])), ""),
        (arm.clone(), on("first"), ""),
        (arm.clone(), on("second"), "arm64"),
        (tainted("arm"), json!({}), ""),
        (tainted("arm"), json!({"tolerations": [{"key": "arm", "value": "other"}]}), ""),
        (tainted("arm"), json!({"tolerations": [{"operator": "Exists"}]}), "arm64"),
        (tainted("node.kubernetes.io/unschedulable"), json!({}), "arm64"),
        (json!({}), arch("In", json!(["amd64", "s390x"])), ""),
        (json!({}), arch("In", json!(["s390x"])), "s390x"),
        (json!({}), json!({"nodeSelector": {"kubernetes.io/arch": "arm64"}}), "arm64"),
        (json!({}), pool("scaled-to-zero"), ""),
        (windows.clone(), json!({}), ""),
        (windows, pool("b"), "Windows"),
        (json!({"status": {"nodeInfo": {"kubeletVersion": "v1.28.9"}}}), json!({}), "too old"),
        (json!({"status": {"allocatable": {"cpu": "149m"}}}), pool("b"), "more than any of its nodes"),
    ] {
        expect(&[], &cluster(second), spec(changes), why);
    }
    expect(&["--sidecar-image=i", "--sidecar-architecture=arm64"], &cluster(arm), spec(json!({})), "");
}

#[test]
fn an_image_is_injected_only_where_it_is_known_to_be_had() {
    expect(
        &[],
        &Surroundings { proof: ImageProof::default(), ..cluster(json!({})) },
        spec(json!({})),
        "not been seen to run",
    );
    let listing = |name| json!({"status": {"images": [{"names": [name]}]}});
    let local = ["--sidecar-image=localhost/t:1"];
    let never = ["--sidecar-image=t:1", "--sidecar-pull-policy=Never"];
    let private = ["--sidecar-image=r.example/t:1", "--operator-pull-secret=key"];
    let with_secret = |name| json!({"imagePullSecrets": [{"name": name}]});
    let neighbour =
        json!({"imagePullSecrets": [{"name": "own"}], "containers": [{"name": "a", "image": "r.example/a"}]});
    let cases: [(&[&str], Json, Json, &str); 11] = [
        (&local, json!({"status": {"images": vec![json!({"names": ["large"]}); 50]}}), json!({}), "lists too few"),
        (&local, json!({}), json!({}), "node second lacks it"),
        (&local, json!({}), json!({"nodeName": "first"}), ""),
        (&local, listing("localhost/t:1"), json!({}), ""),
        (&["--sidecar-image=localhost:5001/t:1"], json!({}), json!({}), ""),
        (&never, json!({}), json!({}), "node second lacks it"),
        (&never, listing("docker.io/library/t:1"), json!({}), ""),
        (&private, json!({}), with_secret("own"), "sidecar.imagePullSecrets"),
        (&private, json!({}), with_secret("key"), ""),
        (&private, json!({}), neighbour, ""),
        (&[private[0], private[1], "--sidecar-pull-secret=key"], json!({}), json!({}), ""),
    ];
    for (flags, second, changes, why) in cases {
        expect(flags, &cluster(second), spec(changes), why);
    }
}
