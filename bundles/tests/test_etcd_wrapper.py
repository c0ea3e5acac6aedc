"""The wrapper's events: that they equal the tap's, and what they are for replies that no server at hand gives."""

import contextlib
from types import SimpleNamespace

import grpc
import telltale_etcd
from etcd_cluster import Cluster, WatchStream
from harness import shipped, until
from pyetcd import etcdrpc
from pyetcd.etcdrpc import kv_pb2


class Replies:
    """A channel that answers any call with these responses. A stream first takes all its requests."""

    def __init__(self, *responses):
        self._responses = responses

    def unary_unary(self, method):
        return SimpleNamespace(with_call=lambda request: (self._responses[0], None))

    def stream_stream(self, method):
        return lambda requests: (list(requests), iter(self._responses))[1]


class Fragment:
    """pyetcd's message lacks the field."""

    fragment = True

    def __init__(self, response):
        self._response = response

    def __getattr__(self, name):
        return getattr(self._response, name)


def header(revision):
    return etcdrpc.ResponseHeader(cluster_id=1, member_id=2, revision=revision)


def told(revision, *changes, **fields):
    events = [kv_pb2.Event(kv=kv_pb2.KeyValue(key=key, mod_revision=mod)) for key, mod in changes]
    return etcdrpc.WatchResponse(header=header(revision), events=events, **fields)


def create(start):
    return etcdrpc.WatchRequest(
        create_request=etcdrpc.WatchCreateRequest(key=b"a", range_end=b"z", start_revision=start)
    )


def call(method, request, response=None):
    return telltale_etcd.wrap_channel(Replies(response)).unary_unary(method)(request)


def completed(events):
    return [event for event in events if event["outcome"] != "started" and event["op"].startswith("etcd.")]


def test_watches_of_newer_servers(start_sidecar):
    sidecar = start_sidecar("etcd")

    def play(requests, *responses):
        before = len(sidecar.events())
        list(telltale_etcd.wrap_channel(Replies(*responses)).stream_stream("/etcdserverpb.Watch/Watch")(requests))
        return completed(sidecar.events()[before:])

    def spans(events):
        return [(e["result"]["after"], e["result"]["through"]) for e in events if e["op"] == "etcd.notify"]

    created, event = told(9, created=True), told(9, (b"a", 9))
    at_creation = play([create(0)], created, event)
    assert [event["result"].get("open") for event in at_creation] == [True, None, False]
    assert sidecar.accusers(at_creation) == set()
    assert spans(play([create(0)], created, event, event)) == [(8, 9), (9, 9)]
    assert spans(play([create(10)], created, event)) == [(9, 9)]

    progress, notice = etcdrpc.WatchRequest(progress_request={}), told(9, watch_id=-1)
    assert spans(play([create(4), progress], created, notice)) == [(3, 9)]
    assert spans(play([progress, create(4)], created, notice)) == []

    joined = play([create(4)], created, Fragment(told(9, (b"a", 4), (b"a", 5))), told(9, (b"b", 5)))
    assert spans(joined) == [(3, 4), (4, 5)]
    assert [fact["key"] for fact in joined[2]["result"]["facts"]] == ["a", "b"]


def test_a_progress_notice_may_overtake_the_reply_to_a_cancel(start_sidecar):
    sidecar = start_sidecar("etcd")
    cancel = etcdrpc.WatchRequest(cancel_request={"watch_id": 0})
    exchanges = [
        (create(4), told(9, created=True)),
        (create(10), told(9, created=True, watch_id=1)),
        (cancel, told(9, (b"a", 4))),
        (etcdrpc.WatchRequest(progress_request={}), told(9, watch_id=-1)),
    ]

    def answer(requests):
        return (response for _, (_, response) in zip(requests, exchanges))

    channel = telltale_etcd.wrap_channel(SimpleNamespace(stream_stream=lambda method: answer))
    responses = channel.stream_stream("/etcdserverpb.Watch/Watch")(request for request, _ in exchanges)
    for _ in exchanges:
        # gRPC's streams have this beside `__next__`.
        responses.next()
    notices = [event for event in sidecar.events() if event["op"] == "etcd.notify"]
    assert [(event["args"]["start"], event["result"]["through"]) for event in notices] == [(4, 4), (10, 9)]


def test_calls_that_pyetcd_or_the_server_lacks(start_sidecar):
    sidecar = start_sidecar("etcd")
    kvs = [kv_pb2.KeyValue(key=b"a", mod_revision=2), kv_pb2.KeyValue(key=b"b", mod_revision=2, lease=5)]
    keys_only = etcdrpc.RangeRequest(key=b"a", range_end=b"z", keys_only=True)
    call("/etcdserverpb.KV/Range", keys_only, etcdrpc.RangeResponse(header=header(2), kvs=kvs, count=2))
    call("/etcdserverpb.Lease/LeaseLeases", None, SimpleNamespace(header=header(2), leases=[SimpleNamespace(ID=5)]))
    call("/v3lockpb.Lock/Unlock", SimpleNamespace(key=b"l/5"))
    call("/etcdserverpb.Auth/Authenticate", etcdrpc.AuthenticateRequest(password="sesame"))

    listing, leases, _, unlock, skipped = completed(sidecar.events())
    assert [fact.get("lease") for fact in listing["result"]["facts"]] == [None, 5]
    assert leases["result"]["leases"] == [5]
    assert (unlock["outcome"], unlock["args"]["removes"]) == ("unknown", ["l/5"])
    assert (skipped["op"], skipped["args"]) == ("etcd.skipped", {"what": "etcd calls about users, members and health"})
    assert not sidecar.gaps().get("seq")
    call("/etcdserverpb.KV/Rename", None)
    until(lambda: sidecar.gaps().get("seq"), "a gap")


def test_the_tap_and_the_wrapper_give_the_same_events(start_server, start_proxy, cleanup, start_sidecar, start_tap):
    cluster = Cluster(1, start_server, start_proxy, cleanup)
    sidecar, tap = start_sidecar("etcd"), start_tap(shipped("etcd", [cluster.members[0].port]))
    with tap.tail() as tapped:
        client = cluster.connect(0)
        steps, lease = client.transactions, client.lease(600)
        client.put("a", "1", lease=lease, prev_kv=True)
        client.put("b", "2")
        client.transaction([steps.value("a") == "1"], [steps.delete("b", prev_kv=True), steps.get("a")], [])
        client.transaction([steps.mod("a") == 99], [], [steps.put("a", "3")])
        for options in ({}, {"keys_only": True}, {"count_only": True}, {"limit": 1, "revision": 3}):
            client.get_range_response("a", "z", serializable=True, **options)
        with contextlib.closing(
            WatchStream(client, key=b"a", range_end=b"z", start_revision=2, prev_kv=True)
        ) as stream:
            stream.wait_for(lambda response: response.events)
            stream.ask_for_progress()
            next(stream.responses)
            client.maintenancestub.Status(etcdrpc.StatusRequest())
        client.compact(4)
        client.maintenancestub.HashKV(etcdrpc.HashKVRequest())
        lease.refresh()
        client.get_lease_info(lease.id)
        lease.revoke()
        for refused in (lease.revoke, lambda: client.get("a", revision=2), lambda: client.get("a", revision=99)):
            with contextlib.suppress(grpc.RpcError):
                refused()
        client.delete_prefix("a")
        wrapped = completed(sidecar.events())
        until(lambda: len(tapped) >= len(wrapped), "the tap's events")

    def contents(events):
        """A cancelled stream's end may reach the server after the next call."""
        events = sorted(events, key=lambda event: event["op"])
        return [(event["op"], event["args"], event.get("outcome", "ok"), event["result"]) for event in events]

    assert contents(tapped) == contents(wrapped)
