"""The comparison finds each kind of loss, so that a clean upgrade means something."""

import copy

import pytest
from stored import Stored, finding_losses, rollout_losses, samples_in_rollouts


def state(in_record, in_finding):
    checks = {"passed": 7, "violations": 2}
    newest = {"stage": {"name": "live"}, "visited": [{"passed": True}], "evidence": [{"checks": checks}]}
    record = {"name": "f", "status": {"violations": 2} | ({"samples": in_record} if in_record else {})}
    rollout = {"metadata": {"uid": "r"}, "spec": {}, "status": {"newest": newest, "findings": [record]}}
    finding = {
        "metadata": {"uid": "f", "namespace": "n", "labels": {}},
        "spec": {"verdict": "TruePositive"},
        "status": {"violations": 2, "samples": in_finding},
    }
    return Stored({"c": rollout}, {"f": finding})


BEFORE = state(in_record=["one", "two"], in_finding=["one"])
AFTER = state(in_record=[], in_finding=["one", "two"])


def losses(after, flowing=()):
    return [*rollout_losses(BEFORE, after, flowing), *finding_losses(BEFORE, after), *samples_in_rollouts(after)]


def checks(stored):
    return stored.newest("c")["evidence"][0]["checks"]


def test_moved_samples_new_fields_and_new_passes_are_no_loss():
    after = copy.deepcopy(AFTER)
    after.newest("c")["added"] = 1
    checks(after)["passed"] += 1
    assert losses(after, flowing=["c"]) == []
    assert losses(after) == ["c.status.newest.evidence[0].checks.passed was 7, and is 8"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda it: it.rollouts.clear(),
        lambda it: it.findings.clear(),
        lambda it: it.newest("c")["stage"].update(name="trial"),
        lambda it: it.newest("c")["visited"][0].update(passed=False),
        lambda it: checks(it).update(passed=6),
        lambda it: checks(it).update(violations=4),
        lambda it: it.status("c")["findings"].append({}),
        lambda it: it.findings["f"]["spec"].pop("verdict"),
        lambda it: it.finding_status("f")["samples"].pop(),
        lambda it: it.finding_status("f")["samples"].append("two"),
        lambda it: it.records("c")[0]["status"].update(samples=["two"]),
    ],
)
def test_each_loss_is_found(spoil):
    after = copy.deepcopy(AFTER)
    spoil(after)
    assert losses(after, flowing=["c"])
