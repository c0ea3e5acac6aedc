"""The bundles, and the state that each checker is brought into. A checker has operations of its own, named after it."""

from typing import Any

Json = dict[str, Any]

SYSTEM = "telltale-system"
STAGING = "staging"
PRODUCTION = "production"
NAMESPACES = (STAGING, PRODUCTION)

# An alert that fires already says nothing of a later violation, so each kind has a checker for each sidecar.
SIDECARS = ("old", "new")
KINDS = ("register", "unreached", "incumbent", "shared")
UNVIOLATED = tuple(f"{kind}-{sidecar}" for kind in KINDS for sidecar in SIDECARS)
INCUMBENTS = tuple(f"incumbent-{sidecar}" for sidecar in SIDECARS)
# The API server refuses the operator's writes to their Findings, so their CheckerRollouts alone have some samples.
HELD_BACK = ("lagging", "unfiled")
QUARANTINED = ("noisy", "stopped")

BUNDLES = {
    "paging": ("firing", "judged", *HELD_BACK, *QUARANTINED, *UNVIOLATED),
    "soaking": ("busy", "idle"),
    "brief": ("unreviewed",),
    "manual": ("approved", "awaiting"),
}
BUNDLE_OF = {checker: bundle for bundle, checkers in BUNDLES.items() for checker in checkers}
# The others get only a few checks before the upgrade, so their counts must stay exactly as they are.
FLOWING = (*BUNDLES["paging"], "busy", *BUNDLES["manual"])

GATES: dict[str, Json] = {
    "paging": {"maxFalsePositiveRate": 0.1, "minDuration": "0s", "quietPeriod": "1h", "quarantineAfter": 2},
    "soaking": {"quietPeriod": "1h"},
    "brief": {"quietPeriod": "2s"},
    "manual": {"maxFalsePositiveRate": 0.1, "minDuration": "0s"},
}


def has_state(name: str) -> bool:
    return name.startswith(("firing", "register", "shared"))


def checker(name: str, edit: int = 0) -> Json:
    """An edit makes a revision that reads other operations, and so stays in staging."""
    ops = f"{name}-{edit}" if edit else name
    expected = "state.value" if has_state(name) else "args.expected"
    rules: list[Json] = [{"ops": [f"{ops}.get"], "assert": f"result.value == {expected}"}]
    fields: Json = {"name": name, "severity": "Critical", "rules": rules}
    if has_state(name):
        rules.append({"ops": [f"{ops}.put"], "update": ["state.value = args.value"]})
        fields |= {"key": "args.key", "scope": "Workload" if name.startswith("shared") else "Pod"}
    if name.startswith("unreached"):
        rules.append({"ops": [f"{ops}-rare.get"], "assert": "result.value == args.expected"})
    if name == "awaiting":
        events = '{"op":"awaiting.get","args":{"expected":1},"result":{"value":2}}'
        fields["examples"] = [{"name": "wrong", "expect": "Violation", "events": events}]
    return fields


def bundle(name: str, edit: int = 0) -> Json:
    production = {"name": PRODUCTION, "namespace": PRODUCTION, "mode": "Alerting"}
    if name == "manual":
        production["approval"] = "Manual"
    return {
        "apiVersion": "telltale.dev/v1alpha1",
        "kind": "CheckerBundle",
        "metadata": {"name": name, "namespace": STAGING},
        "spec": {
            "workload": {"selector": {"matchLabels": {"app": "app"}}},
            "events": {"maxDelay": "1s", "maxDuration": "3s"},
            "checkers": [checker(it, edit if it in INCUMBENTS else 0) for it in BUNDLES[name]],
            "rollout": {"gate": GATES[name], "stages": [{"name": STAGING, "mode": "Shadow"}, production]},
        },
    }
