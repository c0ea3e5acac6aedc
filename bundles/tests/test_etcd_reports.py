"""Failures that people have reported of etcd, on a real server, through the wrapper and through the tap."""

import contextlib
import shutil

import grpc
import pytest
import yaml
from etcd_cluster import ERRORS, HORIZON, Cluster, WatchStream, watch
from harness import shipped, until, version
from pyetcd import etcdrpc

NO_PUT, NO_DELETE = 0, 1
# An AlarmType that pyetcd lacks.
CORRUPT = 2


@pytest.fixture
def cluster(start_server, start_proxy, cleanup):
    return Cluster(1, start_server, start_proxy, cleanup)


@pytest.fixture
def open_watch(cleanup):
    return lambda client, **create: cleanup.enter_context(contextlib.closing(WatchStream(client, **create)))


def put(key):
    return etcdrpc.RequestOp(request_put=etcdrpc.PutRequest(key=key, value=b"new"))


def delete_from(key):
    return etcdrpc.RequestOp(request_delete_range=etcdrpc.DeleteRangeRequest(key=key, range_end=b"\0", prev_kv=True))


def transact(client, *steps):
    return client.kvstub.Txn(etcdrpc.TxnRequest(success=steps)).header.revision


def is_progress(response):
    return not (response.created or response.events)


def test_22445_a_key_that_is_put_and_deleted_in_one_revision_raises_nothing(start_checking, cluster):
    sidecar = start_checking("etcd", cluster.members)
    client = cluster.connect(0)
    client.put("cfg/a", "old")
    filters = ([], [NO_PUT], [NO_DELETE])
    watches = [watch(client, "cfg/", range_end="cfg0", filters=kinds, prev_kv=True) for kinds in filters]
    for steps, left in ([delete_from(b"cfg/"), put(b"cfg/a")], b"new"), ([put(b"cfg/a"), delete_from(b"cfg/")], None):
        revision = transact(client, *steps)
        for wait_for in watches:
            wait_for(revision)
        assert client.get("cfg/a")[0] == left
    sidecar.assert_silent(HORIZON, passing="reads-see-the-latest-write")


def test_20221_and_15220_progress_notices_that_are_behind_a_watch_or_ahead_of_it(start_checking, cluster, open_watch):
    sidecar = start_checking("etcd", cluster.members)
    client = cluster.connect(0)
    revision = client.put("a", "1").header.revision

    def is_notice_first(waits_for_events):
        stream = open_watch(client, key=b"a", start_revision=revision)
        if waits_for_events:
            stream.wait_for(lambda response: response.events)
        stream.ask_for_progress()
        return is_progress(stream.wait_for(lambda response: not response.created))

    with contextlib.closing(WatchStream(client, key=b"a", start_revision=revision + 1, progress_notify=True)) as now:
        now.wait_for(is_progress)
    is_notice_first(waits_for_events=True)
    sidecar.assert_silent(HORIZON, passing="watches-miss-nothing")

    open_watch(client, key=b"a", start_revision=revision + 6, progress_notify=True).wait_for(is_progress)
    sidecar.catches("watches-are-ordered")
    if version("etcd") < (3, 5):
        until(lambda: is_notice_first(waits_for_events=False), "a notice to overtake the events")
        sidecar.catches("watches-miss-nothing")


@pytest.mark.parametrize("source", ["wrapper", "tap"])
def test_13019_a_lease_is_long_past_its_ttl_and_its_key_lives(source, start_sidecar, start_tap, cluster, tmp_path):
    """The report gives no cause. Here an alarm makes etcd refuse its own revocations."""
    bundle = shipped("etcd", [cluster.members[0].port])
    bundle["spec"]["params"]["leaseGrace"] = "duration('0s')"
    if source == "wrapper":
        del bundle["spec"]["events"]["sources"]
        (tmp_path / "bundle.yaml").write_text(yaml.safe_dump(bundle))
    sidecar = start_tap(bundle) if source == "tap" else start_sidecar(tmp_path)
    client = cluster.connect(0)

    def set_alarm(action):
        client.maintenancestub.Alarm(etcdrpc.AlarmRequest(action=action, memberID=1, alarm=CORRUPT))

    def grant_before_the_alarm():
        set_alarm("DEACTIVATE")
        lease = client.lease(1)
        client.put("service", "up", lease=lease)
        set_alarm("ACTIVATE")
        return lease.granted_ttl > 0 and lease

    assert [client.get_lease_info(lease).TTL > 0 for lease in (client.lease(600).id, 404)] == [True, False]
    sidecar.assert_silent(HORIZON, passing="leases-expire")
    stuck = until(grant_before_the_alarm, "a lease to outlast the alarm", ignoring=ERRORS)
    until(lambda: client.get_lease_info(stuck.id).TTL < -1, "the lease to be overdue")
    assert client.get("service")[0] == b"up"
    sidecar.catches("leases-expire")


def test_errors_and_status_show_that_a_member_has_lost_writes(start_checking, cluster, tmp_path):
    """The loss in etcd-io/etcd#14370 needs a crash at one instant, so a removed data directory stands in for it."""
    sidecar = start_checking("etcd", cluster.members)
    client = cluster.connect(0)
    revision = client.put("a", "1").header.revision

    def ask():
        until(client.status, "etcd to serve", ignoring=ERRORS)
        with contextlib.suppress(grpc.RpcError):
            client.get("a", revision=revision)

    ask()
    sidecar.assert_silent(HORIZON)
    cluster.members[0].kill()
    shutil.rmtree(tmp_path / "m0.etcd")
    cluster.members[0].start()
    ask()
    until(lambda: sidecar.violations("revisions-follow-real-time") == 2, "the status and the error to be caught")


def test_22376_a_compaction_loses_a_key_that_was_deleted_and_put_in_its_revision(start_checking, cluster):
    sidecar = start_checking("etcd", cluster.members)
    client = cluster.connect(0)

    def rewrite_and_restart(compact_earlier_by):
        client.put("cfg/a", "old")
        revision = transact(client, delete_from(b"cfg/"), put(b"cfg/a"))
        client.compact(revision - compact_earlier_by, physical=True)
        cluster.members[0].restart()
        return until(lambda: client.get("cfg/a"), "etcd to serve", ignoring=ERRORS)[0]

    assert rewrite_and_restart(1) == b"new"
    sidecar.assert_silent(HORIZON)
    # The bug came with 3.5.16.
    if version("etcd") < (3, 5, 16):
        assert rewrite_and_restart(0) == b"new"
        sidecar.assert_silent(HORIZON)
    else:
        assert rewrite_and_restart(0) is None
        sidecar.catches("reads-see-the-latest-write")
