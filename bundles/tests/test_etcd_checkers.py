"""Faults that no server at hand can be made to show, as events. Each differs from its control in one thing."""

import collections
import itertools
import json
import subprocess

import pytest
from harness.sidecar import BUNDLES, CLI

ALL = {"key": "a", "end": "z"}
WATCH = {**ALL, "puts": True, "deletes": True, "start": 0, "watch": 1}
PAUSE = {"op": "tick"}


def event(op, args, revision, **result):
    return {"op": f"etcd.{op}", "args": args, "result": {"cluster": "c", "member": "m", "revision": revision, **result}}


def refused(call, reason):
    return {**call, "outcome": "fail", "result": {"cluster": "c", "reason": reason}}


def kv(mod, at, key="a", **details):
    return {"key": key, "exists": True, "mod": mod, "at": at, "value": "x", "lease": 0, **details}


def gone(mod, at):
    return {"key": "a", "exists": False, "mod": mod, "at": at}


def write(call, revision, facts=(), changed=True, result=(), **args):
    args = {"call": call, "puts": [], "removes": [], "ranges": [], **args}
    return event("write", args, revision, changed=changed, linearizable=True, facts=list(facts), **dict(result))


def put(revision, lease=0):
    leased = {"removes": ["a"], "leases": [lease]} if lease else {}
    return write("Put", revision, [kv(revision, revision, lease=lease)], puts=[{"key": "a", "value": "x"}], **leased)


def read(revision, *facts, args=(), **result):
    args = {"call": "Range", **ALL, **dict(args)}
    return event("read", args, revision, changed=False, linearizable=True, facts=list(facts), **result)


def notify(after, through, *facts, watch=WATCH, **result):
    return event("notify", watch, through, after=after, through=through, facts=list(facts), **result)


def lease(call, ttl, revision=1, asked=5, **result):
    return event("lease", {"call": f"Lease{call}", "lease": asked}, revision, lease=5, ttl=ttl, **result)


def revoke(revision):
    return event("revoke", {"call": "LeaseRevoke", "lease": 5}, revision)


def leases(*ids):
    return event("leases", {"call": "LeaseLeases"}, 1, leases=ids, count=len(ids))


def compared(field, operand, held):
    condition = {"key": "a", "field": field, "relation": "==", "operand": operand, "held": held, "at": 2}
    return event("read", {"call": "Txn"}, 2, changed=False, linearizable=True, facts=[], conditions=[condition])


def hashed(member, value, compacted):
    return event("hash", {"call": "HashKV", "revision": 0}, 9, member=member, hash=value, compacted=compacted)


def keys_only(mod, at):
    """As release 0.1.0's wrapper reports it on etcd 3.7."""
    return {"key": "a", "exists": True, "mod": mod, "at": at, "lease": 0}


GRANT = lease("Grant", 600, asked=0)
OPENED = event("watch", WATCH, 1, open=True, through=1)
OTHER_RANGE = {"key": "b", "end": "c"}
# Release 0.1.0 reports a transaction's put even if a later step deletes the key, and both of a watch's events.
REWRITE = write("Txn", 3, [kv(3, 3)], puts=[{"key": "a", "value": "x"}], ranges=[ALL])

# Each gives the checker that must accuse, and a function of whether the fault is there.
CASES = {
    "future-revision": (
        "revisions-follow-real-time",
        lambda bad: [put(7), refused(read(0, args={"revision": 7 if bad else 8}), "future revision")],
    ),
    "status": ("revisions-follow-real-time", lambda bad: [put(7), event("status", {}, 3, member="m" if bad else "n")]),
    "stale-grant": ("revisions-follow-real-time", lambda bad: [put(7), lease("Grant" if bad else "KeepAlive", 60, 3)]),
    "failed-condition": ("reads-see-the-latest-write", lambda bad: [put(2), compared("mod", 2 if bad else 1, False)]),
    "held-condition": (
        "reads-see-the-latest-write",
        lambda bad: [put(2), compared("value", "y" if bad else "x", True)],
    ),
    "deleted-and-put": (
        "reads-see-the-latest-write",
        lambda bad: [put(2), REWRITE, notify(2, 3, gone(3, 3), kv(3, 3)), read(3, kv(2 if bad else 3, 3))],
    ),
    "put-and-deleted": (
        "reads-see-the-latest-write",
        lambda bad: [put(2), REWRITE, notify(2, 3, kv(3, 3), gone(3, 3)), read(3, kv(3, 3) if bad else gone(0, 3))],
    ),
    "previous-value": (
        "members-agree",
        lambda bad: [put(2), notify(2, 3, kv(3, 3), previous=[kv(2, 2, value="y" if bad else "x")])],
    ),
    "version": (
        "members-agree",
        lambda bad: [read(5, kv(5, 5, created=2, version=3)), read(7, kv(7, 7, created=2, version=3 if bad else 4))],
    ),
    "hash": ("members-agree", lambda bad: [put(9), hashed("m", 1, 3), hashed("n", 2, 3 if bad else 4)]),
    "hash-of-no-keys": ("members-agree", lambda bad: [put(9 if bad else 8), hashed("m", 1, 3), hashed("n", 2, 3)]),
    "wrong-count": ("reads-match-their-request", lambda bad: [read(2, kv(2, 2), listedAt=2, count=2 if bad else 1)]),
    "put-past-the-last-fact": (
        "refused-writes-have-no-effect",
        lambda bad: [
            read(2, kv(2, 2, value="old")),
            write("Txn", 3, puts=[{"key": "b" if bad else "a", "value": "x"}], result={"partial": True}),
            refused(put(0), "compacted"),
            read(3, kv(3, 3)),
        ],
    ),
    "count": ("keys-do-not-vanish", lambda bad: [put(2), read(3, count=0 if bad else 1)]),
    "nothing-to-delete": (
        "keys-do-not-vanish",
        lambda bad: [put(2), write("DeleteRange", 3, changed=not bad, ranges=[ALL])],
    ),
    "branch-not-taken": (
        "keys-do-not-vanish",
        lambda bad: [
            put(2),
            write("Txn", 3, ranges=[ALL, OTHER_RANGE], result={"removes": [], "ranges": [OTHER_RANGE if bad else ALL]}),
            read(4, gone(0, 4)),
        ],
    ),
    "keys-only": (
        "keys-do-not-vanish",
        lambda bad: [put(2, lease=0 if bad else 5), read(2, keys_only(2, 2)), read(3, gone(0, 3))],
    ),
    "resurrected-key": (
        "deleted-ranges-stay-empty",
        lambda bad: [write("DeleteRange", 5, ranges=[ALL if bad else OTHER_RANGE]), read(6, kv(2, 6))],
    ),
    "compacted-present": (
        "history-starts-at-the-compaction",
        lambda bad: [refused(read(0, args={} if bad else {"revision": 3}), "compacted")],
    ),
    "compacted-watch": (
        "history-starts-at-the-compaction",
        lambda bad: [event("watch", {**WATCH, "start": 5}, 0, open=False, compacted=5 if bad else 6)],
    ),
    "filtered-event": ("watches-are-ordered", lambda bad: [notify(1, 2, kv(2, 2), watch={**WATCH, "puts": not bad})]),
    "one-key-twice": ("watches-are-ordered", lambda bad: [notify(1, 2, kv(2, 2) if bad else gone(2, 2), kv(2, 2))]),
    "unseen-writer": (
        "watches-miss-nothing",
        lambda bad: [notify(1 if bad else 2, 3, kv(3, 3), previous=[kv(2, 2)])],
    ),
    "read-after-notice": ("watches-miss-nothing", lambda bad: [notify(1 if bad else 2, 2), read(3, kv(2, 3))]),
    "silent-watch": (
        "watches-keep-up",
        lambda bad: [OPENED, put(2), PAUSE, read(2), PAUSE if bad else event("watch", WATCH, 2, open=False)],
    ),
    "lagging-member": (
        "watches-keep-up",
        lambda bad: [OPENED, put(2), PAUSE, event("status", {}, 2, member="m" if bad else "n")],
    ),
    "lease-not-found": (
        "leases-last-their-ttl",
        lambda bad: [GRANT, GRANT if bad else revoke(1), refused(put(0, lease=5), "lease not found")],
    ),
    "nothing-to-revoke": (
        "leases-last-their-ttl",
        lambda bad: [
            GRANT,
            GRANT if bad else {**revoke(1), "outcome": "unknown"},
            refused(revoke(0), "lease not found"),
        ],
    ),
    "unlisted-lease": ("leases-last-their-ttl", lambda bad: [GRANT, leases(6 if bad else 5)]),
    "lease-reused": (
        "revoked-leases-stay-gone",
        lambda bad: [GRANT, revoke(1), PAUSE if bad else lease("Grant", 600), put(2, lease=5)],
    ),
    "lease-listed": ("revoked-leases-stay-gone", lambda bad: [GRANT, revoke(1), leases(5 if bad else 6)]),
    "orphan": (
        "keys-end-with-their-lease",
        lambda bad: [put(2, lease=5), lease("TimeToLive", -1, granted=0 if bad else 9), read(2, kv(2, 2, lease=5))],
    ),
}


@pytest.fixture(scope="module")
def accusers():
    """By case and by whether it has its fault. One replay has them all, a day apart so that state expires."""
    lines = []
    for day, (case, bad) in enumerate(itertools.product(CASES, (True, False))):
        now = day * 86400
        for one in [*CASES[case][1](bad), PAUSE]:
            now += 100 if one is PAUSE else 2
            lines.append(json.dumps({**one, "session": f"{case} {bad}", "time": now}) + "\n")
            lines[-1] = lines[-1].replace('"cluster": "c"', f'"cluster": "c{day}"')
    command = [CLI, "check", BUNDLES / "etcd/bundle.yaml", "-", "-o", "json"]
    report = json.loads(subprocess.run(command, input="".join(lines), capture_output=True, text=True).stdout)
    assert not report["rejected"] and not any(row["errors"] for row in report["checkers"]), report["checkers"]
    assert len(report["violations"]) == sum(row["violations"] for row in report["checkers"])
    found = collections.defaultdict(set)
    for violation in report["violations"]:
        found[violation["evidence"][violation["checked"]]["session"]].add(violation["checker"])
    return found


@pytest.mark.parametrize("case", CASES)
def test_a_fault_is_caught_and_its_control_is_not(case, accusers):
    assert accusers[f"{case} True"] == {CASES[case][0]}
    assert accusers[f"{case} False"] == set()
