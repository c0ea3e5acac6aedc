"""What the test asks of the cluster."""

import json
from pathlib import Path
from typing import Any

from cluster import TELLTALE, Cluster, run, wait_for
from scenario import BUNDLE_OF, HELD_BACK, PRODUCTION, STAGING, SYSTEM, Json
from stored import Stored

POLICIES = "/apis/admissionregistration.k8s.io/v1"
HOLD = "hold-findings"


def helm(verb: str, chart: Path, *options: str) -> None:
    run("helm", verb, "telltale", chart, f"--namespace={SYSTEM}", "--timeout=5m", *options)


def apply(*objects: Json) -> None:
    run("kubectl", "apply", "--filename=-", stdin="\n".join(map(json.dumps, objects)))


class Api(Cluster):
    def stored(self) -> Stored:
        rollouts = self.call("GET", f"{TELLTALE}/checkerrollouts")["items"]
        findings = self.call("GET", f"{TELLTALE}/findings")["items"]
        return Stored({it["spec"]["checker"]: it for it in rollouts}, {it["metadata"]["name"]: it for it in findings})

    def pods(self, namespace: str) -> list[Any]:
        return list(self.call("GET", f"/api/v1/namespaces/{namespace}/pods")["items"])

    def tags(self, namespace: str) -> set[str]:
        """Of Telltale's image, in the pods there. A pod without it gives an empty one."""

        def tag(spec: Json) -> str:
            images = (it["image"].rpartition(":") for it in spec.get("initContainers", []) + spec["containers"])
            return next((tag for name, _, tag in images if name == "localhost/telltale"), "")

        return {tag(pod["spec"]) for pod in self.pods(namespace)}

    def would_inject(self, namespace: str) -> bool:
        pod = {
            "metadata": {"name": "probe", "labels": {"app": "app"}},
            "spec": {"containers": [{"name": "app", "image": "none"}]},
        }
        return "initContainers" in self.call("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)["spec"]

    def judge(self, record: Json, verdict: str) -> None:
        path = f"{TELLTALE}/namespaces/{record['stage']['namespace']}/findings/{record['name']}"
        self.call("PATCH", path, {"spec": {"verdict": verdict, "note": f"It is a {verdict}."}})

    def annotate(self, bundle: str, annotations: dict[str, str]) -> None:
        path = f"{TELLTALE}/namespaces/{STAGING}/checkerbundles/{bundle}"
        self.call("PATCH", path, {"metadata": {"annotations": annotations}})

    def approve(self, checker: str) -> None:
        revision = self.stored().newest(checker)["revision"]
        spec = {"bundle": BUNDLE_OF[checker], "bundleNamespace": STAGING, "stage": PRODUCTION, "revisions": [revision]}
        metadata = {"name": checker, "namespace": PRODUCTION}
        apply({"apiVersion": "telltale.dev/v1alpha1", "kind": "Approval", "metadata": metadata, "spec": spec})

    def hold_findings(self, lagging: str) -> None:
        """Has the API server refuse writes to the Findings of HELD_BACK. `lagging` names one that exists."""
        rule = {
            "apiGroups": ["telltale.dev"],
            "apiVersions": ["*"],
            "operations": ["CREATE", "UPDATE"],
            "resources": ["findings", "findings/status"],
        }
        refusal = {"expression": f"!(object.spec.checker in {list(HELD_BACK)})"}
        policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [refusal]}
        binding = {"policyName": HOLD, "validationActions": ["Deny"]}
        for kind, spec in ("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding):
            self.call("POST", f"{POLICIES}/{kind}", {"metadata": {"name": HOLD}, "spec": spec})

        def is_refused() -> bool:
            path = f"{TELLTALE}/namespaces/{PRODUCTION}/findings/{lagging}?dryRun=All"
            try:
                self.call("PATCH", path, {"spec": {"note": "a probe"}})
            except OSError as error:
                return HOLD in str(error)
            return False

        wait_for("the policy to take effect", is_refused)

    def release_findings(self) -> None:
        self.call("DELETE", f"{POLICIES}/validatingadmissionpolicybindings/{HOLD}")
