"""The audit must pass a sound run, and catch each way to break a promise."""

from dataclasses import replace
from itertools import pairwise

import pytest
from audit import MIB, audit
from cast import ADMISSION, APPS, BUNDLES, CALM, MORTALS, POD_CHECKERS, SERVICE, SHARDS, STRAINED, VETERAN, namespace_of
from ledger import Fault, Ledger, Reading, Request, Start, Stored, Violation
from schedule import CONTROL_REST, KINDS, plan

OPERATOR = "telltale-system/operator"
VICTIM = MORTALS[0]
PLANT, PLAIN = 1000, 1001


def values_of(pod, time):
    """Its counts rise, and never come to a whole check."""
    values = {"resident": 10 * MIB, "peak": 10 * MIB, "linked": 1}
    if pod == OPERATOR:
        values |= {"leader": 1} | {f"coverage {it}": 1 for it in BUNDLES}
        values |= {f"evidence {it}": time / 1000 for it in BUNDLES}
    elif pod in APPS:
        values |= {"gap eviction": 1} if pod == STRAINED else {}
        values |= {f"passed {namespace_of(pod)}-{checker}": time / 1000 for checker in POD_CHECKERS}
    return values


@pytest.fixture
def run():
    """Ten minutes with one plant, which is reported, and one frozen sidecar."""
    pods = (*APPS, *SHARDS, OPERATOR)
    return Ledger(
        start=0,
        end=600,
        span_requests=1,
        faults=[Fault("freeze-sidecar", VICTIM, 100, 110)],
        requests=[Request(PLANT, VETERAN, 50, 50.1, "register"), Request(PLAIN, VETERAN, 60, 60.1)],
        readings=[Reading(time, pod, pod, values_of(pod, time)) for time in range(0, 620, 5) for pod in pods],
        violations=[Violation(51, VETERAN, "busy-register", PLANT)],
        stored=[Stored(it, 0, 0, int(it == "busy-register")) for it in BUNDLES],
    )


def show(run, pod, name, value, since, until=1000):
    for reading in run.readings:
        if reading.pod == pod and since <= reading.time < until:
            reading.values[name] = value


def store(run, bundle, **counts):
    run.stored = [replace(it, **counts) if it.bundle == bundle else it for it in run.stored]


def accuse(run, checker, request):
    run.violations.append(Violation(61, VETERAN, f"busy-{checker}", request))
    store(run, f"busy-{checker}", violations=1)


def miss(run, pod, time, checker="register"):
    show(run, VICTIM, "gap stall", 1, 110)
    run.requests.append(Request(1, pod, time, time, checker))


def fail(run, target, kind):
    run.faults.append(Fault(kind, VICTIM, 200, 200))
    run.requests.append(Request(1, target, 201, 202, error="refused"))


def kill(run, time, starts=0):
    run.faults.append(Fault("kill-sidecar", VETERAN, time, time))
    run.starts += [Start(time + 1 + start, VETERAN, "telltale") for start in range(starts)]


def lose_violation(run, killed_at, *outages):
    kill(run, killed_at)
    run.faults += outages
    store(run, "busy-register", violations=0)


def hide_double_count(run):
    run.requests += [Request(id, SERVICE, 105, 105, served_by=VICTIM) for id in range(9)]
    show(run, VETERAN, "checks busy-reply", 4, 70)
    store(run, "busy-reply", checks=4)


def take(run, *terms):
    """A leader takes a pass of busy-reply at the start of each term."""
    for start, end in terms:
        for reading in run.readings:
            if reading.pod == OPERATOR and start <= reading.time <= end:
                reading.values["evidence busy-reply"] += 1


def take_at_the_end(run, **stored):
    take(run, (590, 1000))
    store(run, "busy-reply", checks=1, **stored)


def add_standby(run, mebibytes, leads):
    run.readings += [Reading(time, "standby", "standby", {"resident": 6 * MIB}) for time in range(0, 620, 5)]
    show(run, "standby", "resident", mebibytes * MIB, 500)
    show(run, "standby", "leader", leads, 500)


def accuse_in_a_gap(run):
    show(run, VICTIM, "gap stall", 1, 110)
    run.requests.append(Request(1, VICTIM, 105, 105))
    run.violations.append(Violation(109, VICTIM, "busy-register", 1))
    store(run, "busy-register", violations=2)


def wait_into_a_gap(run, frozen):
    miss(run, VICTIM, 85)
    run.faults.append(Fault("freeze-app", frozen, 86, 98))


def give_up(run, bundle, kind="freeze-app", counted="unanswered", at=210):
    run.requests.append(Request(1, VETERAN, 199, 199, "shared"))
    run.faults.append(Fault(kind, VICTIM, 200, 212))
    show(run, SHARDS[0], f"{counted} {bundle}", 1, at)


def flood(run, events):
    run.faults.append(Fault("flood", STRAINED, 200, 210))
    show(run, STRAINED, "received", events, 205)


def be_slow_beside_a_dead_app(run):
    run.faults.append(Fault("kill-app", VICTIM, 200, 200))
    run.requests.append(Request(1, SERVICE, 201, 205, served_by=VETERAN))


def admit_bare(run, kind):
    run.faults.append(Fault(kind, "", 200, 200))
    run.requests.append(Request(1, ADMISSION, 201, 204))


def leak_steadily(run):
    for reading in run.readings:
        reading.values["resident"] += reading.time / 600 * 7 * MIB


def be_slow_to_reply(run):
    run.faults.append(Fault("freeze-app", VETERAN, 55, 58))
    run.requests.append(Request(1, VETERAN, 55, 58))
    accuse(run, "reply", 1)


CASES = {
    "nothing amiss": (lambda run: None, None),
    "a request to a dead app": (lambda run: fail(run, VICTIM, "kill-app"), None),
    "a request to its neighbour": (lambda run: fail(run, VETERAN, "kill-app"), "failed"),
    "a request beside a dead sidecar": (lambda run: fail(run, SERVICE, "kill-sidecar"), "failed"),
    "a pod refused with no operator": (lambda run: fail(run, ADMISSION, "kill-operators"), "failed"),
    "a crash": (lambda run: run.starts.append(Start(105, VICTIM, "telltale")), "restarted"),
    "a restart after a kill": (lambda run: kill(run, 200, starts=1), None),
    "a crash loop after a kill": (lambda run: kill(run, 200, starts=2), "restarted"),
    "a request held up by a sidecar": (lambda run: run.requests.append(Request(1, VICTIM, 101, 105)), "held up"),
    "no sidecar with no operator": (lambda run: admit_bare(run, "kill-operators"), None),
    "no sidecar after a renewal": (lambda run: admit_bare(run, "renew-authority"), "no sidecar"),
    "a violation lost with its sidecar": (lambda run: lose_violation(run, 53), None),
    "a violation lost long before its sidecar": (lambda run: lose_violation(run, 80), "no Finding"),
    "a violation lost with no link": (lambda run: lose_violation(run, 80, Fault("cut-link", VETERAN, 50, 70)), None),
    "a double count behind a loss": (hide_double_count, "counted 4"),
    "a pass lost with its leader": (lambda run: take(run, (100, 160)), None),
    "a pass lost long before its leader": (lambda run: take(run, (100, 200)), "stored only"),
    "a pass taken by two leaders": (lambda run: take(run, (100, 110), (200, 210), (300, 310)), "took 3"),
    "a last pass that is stored": (lambda run: take_at_the_end(run, passed=1), None),
    "a last pass lost behind another verdict": (take_at_the_end, "stored only"),
    "passes that reach no leader": (lambda run: show(run, SHARDS[0], "passed busy-shared", 2, 70), "took only"),
    "a standby that comes to lead": (lambda run: add_standby(run, 10, leads=True), None),
    "a standby that grows": (lambda run: add_standby(run, 10, leads=False), "grew"),
    "a new leader that outgrows the old": (lambda run: add_standby(run, 12, leads=True), "grew"),
    "a steady leak": (leak_steadily, "grew"),
    "keys that did not grow": (lambda run: show(run, STRAINED, "gap eviction", 0, 0), "never outgrew"),
    "a costly checker that idled": (lambda run: run.faults.append(Fault("costly", STRAINED, 9, 19)), "never ran"),
    "a violation lost after an edit": (
        lambda run: lose_violation(run, 80, Fault("edit", "busy-reply", 50, 50)),
        "no F",
    ),
    "a plant that waited into a gap": (lambda run: wait_into_a_gap(run, VICTIM), None),
    "a plant that had no need to wait": (lambda run: wait_into_a_gap(run, VETERAN), "in silence"),
    "a plant given up for a frozen sender": (lambda run: give_up(run, "busy-shared"), None),
    "a plant given up with no operator": (lambda run: give_up(run, "busy-shared", "freeze-operators"), None),
    "a plant given up for no cause": (lambda run: give_up(run, "busy-shared", "stall-otlp"), "in silence"),
    "a plant skipped in a suspension": (lambda run: give_up(run, "busy-shared", "reword", "skipped", 200), None),
    "a plant before a suspension": (lambda run: give_up(run, "busy-shared", "reword", "skipped"), "in silence"),
    "a plant beside another checker's doubt": (lambda run: give_up(run, "calm-shared"), "in silence"),
    "a flood": (lambda run: flood(run, 1_000_000), None),
    "a flood that never began": (lambda run: flood(run, 2000), "ten times"),
    "a slow reply from a healthy pod": (be_slow_beside_a_dead_app, "held up"),
    "a burst of memory": (lambda run: show(run, OPERATOR, "resident", 50 * MIB, 450, 560), None),
    "a shard that is not seen to the end": (
        lambda run: run.readings.append(Reading(9, "x", "x", {"resident": 1})),
        "half",
    ),
    "a false violation": (lambda run: accuse(run, "shared", PLAIN), "falsely"),
    "the wrong checker": (lambda run: accuse(run, "shared", PLANT), "falsely"),
    "a false violation in a gap": (accuse_in_a_gap, "falsely"),
    "a reply that was overdue": (be_slow_to_reply, None),
    "a violation raised twice": (lambda run: accuse(run, "register", PLANT), "2 times"),
    "a violation stored twice": (lambda run: store(run, "busy-register", violations=2), "stored 2"),
    "a violation not stored": (lambda run: store(run, "busy-register", violations=0), "no Finding"),
    "a violation not logged": (lambda run: show(run, CALM, "violations calm-reply", 1, 9), "logs"),
    "a check counted twice": (lambda run: show(run, VETERAN, "checks busy-reply", 3, 70), "counted 3"),
    "a check stored twice": (lambda run: store(run, "busy-reply", checks=3), "stored 3"),
    "a bystander's check lost": (lambda run: run.requests.append(Request(1, CALM, 9, 9)), "counted 0"),
    "a plant in a gap": (lambda run: miss(run, VICTIM, 105), None),
    "a plant in a neighbour's gap": (lambda run: miss(run, VETERAN, 105, "shared"), None),
    "a plant before a gap": (lambda run: miss(run, VICTIM, 90), "in silence"),
    "a plant after a gap": (lambda run: miss(run, VICTIM, 120), "in silence"),
    "a plant in another pod": (lambda run: miss(run, VETERAN, 105), "in silence"),
    "a plant in a fault with no gap": (
        lambda run: run.requests.append(Request(1, VICTIM, 105, 105, "reply")),
        "silence",
    ),
    "most plants in gaps": (lambda run: [miss(run, VICTIM, 105) for _ in range(2)], "under half"),
    "a gap in a bystander": (lambda run: show(run, CALM, "gap stall", 1, 110), "no fault explains"),
    "a gap of another cause": (lambda run: show(run, VICTIM, "gap bug", 1, 110), "no fault explains"),
    "a gap long after": (lambda run: show(run, VICTIM, "gap stall", 1, 145), "no fault explains"),
    "a recovery in time": (lambda run: show(run, VICTIM, "linked", 0, 100, 130), None),
    "a slow recovery": (lambda run: show(run, VICTIM, "linked", 0, 100, 145), "come back"),
    "evidence that stops": (lambda run: show(run, OPERATOR, "evidence calm-shared", 0, 500), "come back"),
    "a leak": (lambda run: show(run, OPERATOR, "resident", 13 * MIB, 450), "grew"),
    "a full sidecar": (lambda run: show(run, VICTIM, "peak", 128 * MIB, 450), "limit"),
    "a fault that missed": (lambda run: run.mishaps.append("no leader"), "not injected"),
}


@pytest.mark.parametrize(("spoil", "breach"), CASES.values(), ids=CASES)
def test_the_audit_judges(run, spoil, breach):
    spoil(run)
    breaches = audit(run).breaches
    assert any(breach in text for text in breaches) if breach else not breaches, breaches


def test_a_saved_ledger_opens_whole(run, tmp_path):
    run.save(tmp_path / "ledger.json")
    assert Ledger.open(tmp_path / "ledger.json") == run


@pytest.mark.parametrize("seed", range(20))
def test_a_full_plan_has_every_kind_and_lets_the_control_plane_recover(seed):
    planned = plan(seed, 1200, 110)
    assert planned == plan(seed, 1200, 110) != plan(seed + 1, 1200, 110)
    assert {fault.kind for fault in planned} == set(KINDS)
    control = [fault for fault in planned if KINDS[fault.kind].control]
    assert all(later.at >= one.at + one.seconds + CONTROL_REST for one, later in pairwise(control))
