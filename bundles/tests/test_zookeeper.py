"""The ZooKeeper bundle and its wrapper, against real servers."""

import copy
import queue

import pytest
import telltale_zookeeper
from harness import run_healthy, until, version
from harness.process import PATIENCE
from harness.workload import LONGEST_FAULT
from kazoo.exceptions import ConnectionLoss, NodeExistsError
from telltale_zookeeper_watch import add_watch
from zookeeper_ensemble import Ensemble
from zookeeper_workload import Watcher, Worker, faults

# The bundle's maxDelay, and its longest deadline.
HORIZON = 2


@pytest.fixture
def sidecar(start_sidecar):
    return start_sidecar("zookeeper")


@pytest.fixture
def start_ensemble(tmp_path, start_server, start_proxy, cleanup):
    return lambda size: Ensemble(size, tmp_path, start_server, start_proxy, cleanup)


def test_4466_a_one_shot_watch_silences_a_recursive_one(start_checking, start_ensemble):
    ensemble = start_ensemble(1)
    sidecar = start_checking("zookeeper", ensemble.servers)
    writer, watcher = ensemble.connect(), ensemble.connect()

    def read_then_change(root, one_shot):
        told = queue.Queue()
        writer.create(f"{root}/a", makepath=True)
        add_watch(watcher, root, told.put, recursive=True)
        watcher.get(root, watch=one_shot)
        writer.set(f"{root}/a", b"1")
        # Any reply will do, also to the ping of an idle client.
        watcher.exists("/")
        return told

    assert read_then_change("/control", None).get(timeout=PATIENCE).path == "/control/a"
    sidecar.assert_silent(HORIZON, passing="persistent-watches-miss-nothing")
    told = read_then_change("/trigger", lambda event: None)
    if version("zookeeper-java") < (3, 9, 0):
        sidecar.catches_only("persistent-watches-miss-nothing")
        assert told.empty()
    else:
        assert told.get(timeout=PATIENCE).path == "/trigger/a"
        sidecar.assert_silent(HORIZON)


def test_each_checker_catches_its_fault_in_the_wrappers_events(sidecar, start_ensemble):
    ensemble = start_ensemble(1)
    writer, reader, outsider = ensemble.connect(), ensemble.connect(), ensemble.connect(wrap=False)
    writer.create("/a", b"1")
    reader.get("/a", watch=lambda event: None)
    writer.set("/a", b"2")
    reader.get("/a")
    writer.create("/a/n", sequence=True)
    writer.create("/a/n", sequence=True)
    writer.create("/e", ephemeral=True)
    reader.exists("/e")
    writer.stop()
    events = sidecar.events()
    assert sidecar.accusers(events) == set()

    def edited(call, path, edit):
        """Edits the result of the last such call."""
        copies = copy.deepcopy(events)
        edit([e for e in copies if (e["args"].get("call"), e["args"].get("path")) == (call, path)][-1]["result"])
        return sidecar.accusers(copies)

    assert edited("getData", "/a", lambda r: r.update(zxid=1)) == {"sessions-never-go-back"}
    assert edited("getData", "/a", lambda r: r["facts"][0].update(value="other")) == {"reads-match-the-writes"}
    assert edited("create", "/a/n", lambda r: r["made"][0].update(number=0)) == {"sequence-numbers-rise"}
    in_the_past = edited("create", "/e", lambda r: r.update(zxid=1, sessionId=1))
    assert in_the_past == {"writes-follow-real-time", "replies-are-consistent"}
    assert sidecar.accusers([e for e in events if e["op"] != "zk.notify"]) == {"one-shot-watches-fire"}
    read = next(e for e in events if e["args"].get("call") == "exists" and e["outcome"] == "ok")
    late_read = copy.deepcopy({**read, "start": events[-1]["end"], "end": events[-1]["end"]})
    late_read["result"]["facts"][0]["at"] += 1
    assert sidecar.accusers([*events, late_read]) == {"ephemerals-end-with-their-session"}

    reader.create("/mine", ephemeral=True)
    assert sorted(reader.get_children("/")) == ["a", "mine", "zookeeper"]
    assert sidecar.accusers(sidecar.events()) == set()
    outsider.delete("/mine")
    reader.get_children("/")
    assert sidecar.accusers(sidecar.events()) == {"nodes-do-not-vanish"}


def test_the_wrapper_passes_errors_on_and_survives_its_own(sidecar, start_ensemble, monkeypatch):
    ensemble = start_ensemble(1)
    client = ensemble.connect(wrap=False)
    assert telltale_zookeeper.wrap(telltale_zookeeper.wrap(client)) is client
    client.create("/a", b"\xff secret")
    with pytest.raises(NodeExistsError):
        client.create("/a")
    proxy = ensemble.client_proxies[0]
    proxy.partition(requests=False)
    lost = client.set_async("/a", b"\xff secret")
    until(lambda: client._pending, "the request to be sent")
    proxy.cut()
    with pytest.raises(ConnectionLoss):
        lost.get()
    proxy.heal()
    until(lambda: client.connected, "a new connection")
    monkeypatch.setattr("telltale_zookeeper_events.describe_write", None)
    client.create("/b")
    assert client.get("/a")[0] == b"\xff secret"

    events = sidecar.events()
    outcomes = [event["outcome"] for event in events if event["op"] == "zk.write" and event["outcome"] != "started"]
    assert outcomes == ["ok", "fail", "unknown", "unknown"]
    assert "secret" not in str(events)
    until(lambda: sidecar.gaps().get("seq"), "a gap")


def test_a_healthy_ensemble_is_never_accused(start_checking, start_ensemble):
    ensemble = start_ensemble(3)
    earlier = ensemble.connect(wrap=False)
    earlier.create("/app/a/0", b"from before", makepath=True)
    earlier.stop()
    sidecar = start_checking("zookeeper", ensemble.servers)
    steps = [Worker(ensemble.connect(timeout)) for timeout in (2, 2, 4, 10)]
    steps += [
        Watcher(ensemble.connect(10), {"/app": True}),
        Watcher(ensemble.connect(2), {"/app/a": False, "/app/b": True}),
    ]
    run_healthy(sidecar, steps, faults(ensemble, LONGEST_FAULT), horizon=HORIZON)
