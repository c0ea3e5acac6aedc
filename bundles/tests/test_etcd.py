"""The etcd bundle and its wrapper, against a real etcd."""

import contextlib
import copy

import grpc
import pyetcd
import pytest
import telltale_etcd
from etcd_cluster import HORIZON, Cluster, watch
from etcd_workload import Watcher, Worker, faults
from harness import run_healthy, until, version
from harness.process import PATIENCE
from harness.workload import LONGEST_FAULT
from pyetcd import etcdrpc


@pytest.fixture
def sidecar(start_sidecar):
    return start_sidecar("etcd")


@pytest.fixture
def start_cluster(start_server, start_proxy, cleanup):
    return lambda size: Cluster(size, start_server, start_proxy, cleanup)


def test_18089_a_watch_that_resumes_at_a_compacted_delete_misses_it(start_checking, start_cluster):
    cluster = start_cluster(1)
    sidecar = start_checking("etcd", cluster.members)
    client = cluster.connect(0)

    def resume_at_a_delete(key, compact_earlier_by):
        client.put(key, "1")
        deleted_at = client.delete(key, return_response=True).header.revision
        client.compact(deleted_at - compact_earlier_by, physical=True)
        wait_for = watch(client, key, start_revision=deleted_at)
        wait_for(client.put(key, "2").header.revision)

    resume_at_a_delete("control", 1)
    sidecar.assert_silent(HORIZON, passing="watches-miss-nothing")
    resume_at_a_delete("trigger", 0)
    if version("etcd") < (3, 5, 16):
        sidecar.catches_only("watches-miss-nothing")
    else:
        sidecar.assert_silent(HORIZON)


def test_18667_two_members_apply_a_transaction_that_was_refused(start_checking, start_cluster):
    cluster = start_cluster(3)
    sidecar = start_checking("etcd", cluster.members)
    clients = [cluster.connect(member) for member in range(3)]

    def write_and_read(key, is_compacted):
        old, live = (clients[0].put(key, value).header.revision for value in ("old", "before"))
        clients[0].compact(live, physical=True)
        put = etcdrpc.RequestOp(request_put=etcdrpc.PutRequest(key=key, value=b"from-the-txn"))
        read = etcdrpc.RequestOp(request_range=etcdrpc.RangeRequest(key=key, revision=old if is_compacted else live))
        with pytest.raises(grpc.RpcError, match="compacted") if is_compacted else contextlib.nullcontext():
            clients[0].kvstub.Txn(etcdrpc.TxnRequest(success=[put, read]))
        return [clients[member].get(key)[0] for member in (1, 2, 0)]

    assert write_and_read(b"control", False) == 3 * [b"from-the-txn"]
    sidecar.assert_silent(HORIZON)
    assert write_and_read(b"trigger", True) == [b"from-the-txn", b"from-the-txn", b"before"]
    clients[0].put("trigger", "after")
    for checker in ("revisions-follow-real-time", "refused-writes-have-no-effect", "members-agree"):
        sidecar.catches(checker)


def test_each_checker_catches_its_fault_in_the_wrappers_events(sidecar, start_cluster):
    cluster = start_cluster(1)
    client, outsider = cluster.connect(0), cluster.connect(0, wrap=False)
    wait_for = watch(client, "/w/", range_end="/w0")
    for key in ("/w/a", "/w/b", "/w/a"):
        wait_for(client.put(key, "1").header.revision)
    client.get("/w/a")
    lease = client.lease(600)
    client.put("leased", "1", lease=lease)
    lease.refresh()
    lease.refresh()
    client.get("leased")
    events = sidecar.events()
    assert sidecar.accusers(events) == set()

    def edited(op, call, edit):
        """Edits the result of the last such event."""
        copies = copy.deepcopy(events)
        edit([e for e in copies if e["op"] == op and call(e)][-1]["result"])
        return sidecar.accusers(copies)

    def is_read(event):
        return event["args"]["key"] == "/w/a"

    older = {"mod": 2, "version": 1}
    assert edited("etcd.read", is_read, lambda r: r["facts"][0].update(older)) == {"reads-see-the-latest-write"}
    assert edited("etcd.read", is_read, lambda r: r["facts"][0].update(value="other")) == {"members-agree"}
    assert edited("etcd.read", is_read, lambda r: r.update(revision=3, facts=[])) == {"revisions-follow-real-time"}
    assert edited("etcd.notify", bool, lambda r: r["facts"].extend(r["facts"])) == {"watches-are-ordered"}
    assert edited("etcd.notify", bool, lambda r: r.update(after=2)) == {"watches-miss-nothing"}
    assert edited("etcd.lease", bool, lambda r: r.update(ttl=0)) == {"leases-last-their-ttl"}
    lease.revoke()
    events = sidecar.events()
    *_, read = (e for e in events if e["op"] == "etcd.read" and e["args"]["key"] == "leased")
    late_read = copy.deepcopy({**read, "start": events[-1]["end"], "end": events[-1]["end"]})
    late_read["result"]["revision"] += 1
    late_read["result"]["facts"][0]["at"] += 1
    assert sidecar.accusers([*events, late_read]) == {"keys-end-with-their-lease"}

    client.delete_prefix("/w/b")
    client.get_prefix("/w/")
    assert sidecar.accusers(sidecar.events()) == set()
    outsider.delete("/w/a")
    client.get_prefix("/w/")
    assert sidecar.accusers(sidecar.events()) == {"keys-do-not-vanish"}


def test_the_wrapper_passes_errors_on_and_survives_its_own(sidecar, start_cluster, monkeypatch):
    cluster = start_cluster(1)
    client = cluster.connect(0, wrap=False)
    client.put("a", "0")
    assert telltale_etcd.wrap(telltale_etcd.wrap(client)) is client
    with client.lock("recipe"):
        assert client.replace("a", "0", b"\xff secret")
    with pytest.raises(grpc.RpcError, match="lease not found"):
        client.put("a", "1", lease=1)
    cluster.client_proxies[0].partition()
    client.timeout = 0.05
    with pytest.raises(pyetcd.exceptions.ConnectionTimeoutError):
        client.put("b", "1")
    cluster.client_proxies[0].heal()
    client.timeout = PATIENCE
    monkeypatch.setattr("telltale_etcd_events.describe_response", None)
    client.put("c", "1")
    monkeypatch.setattr("telltale_etcd_events.describe_request", None)
    assert client.get("a")[0] == b"\xff secret"

    events = sidecar.events()
    outcomes = [event["outcome"] for event in events if event["op"] == "etcd.write" and event["outcome"] != "started"]
    assert outcomes == ["ok", "ok", "ok", "fail", "unknown", "unknown"]
    assert "secret" not in str(events)
    until(lambda: sidecar.gaps().get("seq"), "a gap")


def test_a_healthy_cluster_is_never_accused(start_checking, start_cluster):
    cluster = start_cluster(3)
    with contextlib.closing(cluster.connect(0, wrap=False)) as earlier:
        for index in range(4):
            earlier.put(f"/app/a/{index}", "from before")
    sidecar = start_checking("etcd", cluster.members)
    cluster.connect(0).compact(1)
    steps = [Worker(cluster.connect(index % 3, timeout=1)) for index in range(5)]
    steps += [Watcher(cluster.connect(index, timeout=1)) for index in range(3)]
    run_healthy(sidecar, steps, faults(cluster, LONGEST_FAULT), horizon=HORIZON)
