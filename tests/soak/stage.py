"""Installs Telltale, etcd, the bundles and the application."""

import json
from string import Template
from typing import Any

import yaml
from cast import CHECKERS, REPLICAS, STRAINED, SYSTEM, namespace_of
from cluster import NODE_IP, ROOT, TELLTALE, Cluster, run, wait_for

OTLP_PORT = 4318
VALUES = (
    "aggregator.shards=2",
    "operator.extraArgs={--certificate-renewal=20s}",
    f"sidecar.otlp.endpoint=http://{NODE_IP}:{OTLP_PORT}",
)
PROBE_POD = {
    "metadata": {"name": "probe", "labels": {"app": "app"}},
    "spec": {"containers": [{"name": "app", "image": "none"}]},
}


def bundle_path(bundle: str) -> str:
    return f"{TELLTALE}/namespaces/{namespace_of(bundle)}/checkerbundles/{bundle}"


def admit(cluster: Cluster, namespace: str) -> bool:
    """Creates a pod as a dry run, and says whether it would have a sidecar."""
    return (
        "initContainers" in cluster.call("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", PROBE_POD)["spec"]
    )


def bundle(namespace: str, checker: dict[str, Any]) -> dict[str, Any]:
    return {
        "apiVersion": "telltale.dev/v1alpha1",
        "kind": "CheckerBundle",
        "metadata": {"name": f"{namespace}-{checker['name']}"},
        "spec": {
            "workload": {"selector": {"matchLabels": {"app": "app"}}},
            "events": {"maxDelay": "1s", "maxDuration": "3s", "maxUnknown": "10s"},
            "params": {"edit": "0", "hundred": str(list(range(100)))},
            "checkers": [checker],
        },
    }


def apply(namespace: str, manifests: str) -> None:
    run("kubectl", "apply", f"--namespace={namespace}", "--filename=-", stdin=manifests)


def set_up(cluster: Cluster) -> None:
    demo = yaml.safe_load_all((ROOT / "examples/demo/workload.yaml").read_text())
    apply("default", yaml.safe_dump_all(it for it in demo if it["metadata"]["name"] == "etcd"))
    options = (f"--namespace={SYSTEM}", "--create-namespace", "--wait", f"--set={','.join(VALUES)}")
    run("helm", "install", "telltale", ROOT / "charts/telltale", *options)
    run("kubectl", "wait", "--for=condition=Available", "deployment/etcd", "--timeout=2m")
    for namespace in REPLICAS:
        set_up_namespace(cluster, namespace)


def set_up_namespace(cluster: Cluster, namespace: str) -> None:
    metadata = {"name": namespace, "labels": {"telltale.dev/inject": "enabled"}}
    cluster.call("POST", "/api/v1/namespaces", {"metadata": metadata})
    for name, source in ("app", "tests/soak/app.py"), ("client", "clients/python/src/telltale"):
        run("kubectl", "create", "configmap", name, f"--namespace={namespace}", f"--from-file={ROOT / source}")
    checkers = yaml.safe_load((ROOT / "tests/soak/checkers.yaml").read_text())
    wanted = [it for it in checkers if it["name"] in CHECKERS or namespace == namespace_of(STRAINED)]
    apply(namespace, "\n".join(json.dumps(bundle(namespace, checker)) for checker in wanted))
    wait_for("both operators to inject", lambda: all(admit(cluster, namespace) for _ in range(10)))
    template = Template((ROOT / "tests/soak/app.yaml").read_text())
    apply(namespace, template.substitute(namespace=namespace, replicas=REPLICAS[namespace]))
