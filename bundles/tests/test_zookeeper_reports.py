"""Public reports and faults of their kinds, seen by the wrapper and the tap at once. zookeeper_faults.py has them."""

import collections
import contextlib
import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import telltale_zookeeper
import yaml
import zookeeper_calls as calls
from harness import Proxy, Server, Sidecar, TappedSidecar, program, shipped, until, version
from harness.process import PATIENCE
from harness.sidecar import BUNDLES, CLI
from kazoo.client import KazooClient
from kazoo.exceptions import KazooException
from zookeeper_ensemble import JAVA_OPTIONS, Ensemble
from zookeeper_faults import CALLBACKS, FAULTS, ONE_SHOT, PERSISTENT, RESURRECT, VANISH
from zookeeper_stage import Callback, EditingProxy, Stage

BUNDLE = BUNDLES / "zookeeper/bundle.yaml"


def replay(events, bundle=BUNDLE):
    lines = "".join(json.dumps({**event, "seq": None}) + "\n" for event in events)
    lines += json.dumps({"op": "tick", "time": events[-1]["end"] + 3_600_000_000}) + "\n"
    done = subprocess.run([CLI, "check", bundle, "-", "-o", "json"], input=lines, capture_output=True, text=True)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert not report["rejected"] and not any(row["errors"] for row in report["checkers"]), done.stderr
    return report


def expected(name):
    _, checkers, fixed_in = FAULTS[name]
    return set() if fixed_in and version("zookeeper-java") >= fixed_in else checkers


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zookeeper")
    with contextlib.ExitStack() as cleanup:

        def start_server(command, port, wait):
            server = Server(command, port, folder / "server.log")
            cleanup.callback(server.kill)
            return server.start(wait)

        yield Ensemble(
            1, folder, start_server, lambda to: cleanup.enter_context(contextlib.closing(Proxy(to))), cleanup
        )


@pytest.fixture(scope="module")
def run(ensemble, tmp_path_factory):
    """Every control, and then every fault, each under a root of its own."""
    folder = tmp_path_factory.mktemp("run")
    with contextlib.ExitStack() as cleanup:
        proxy = cleanup.enter_context(contextlib.closing(EditingProxy(ensemble.servers[0].port)))
        bundle = shipped("zookeeper", [proxy.port])
        # No client is older than this sidecar, so it need not warm up.
        for checker in bundle["spec"]["checkers"]:
            checker["warmup"] = "0s"
        tap = cleanup.enter_context(contextlib.closing(TappedSidecar(bundle, folder)))
        sidecar = cleanup.enter_context(contextlib.closing(Sidecar("zookeeper", folder)))
        outsider = ensemble.connect(wrap=False)
        with tap.tail() as from_tap:
            for kind in ("healthy", "faulty"):
                for name, (fault, _, _) in FAULTS.items():
                    with contextlib.closing(Stage(proxy, outsider, f"/{kind}-{name}", kind == "faulty")) as stage:
                        fault(stage)
            events = [event for event in sidecar.events() if event["op"].startswith("zk.")]
            closes = 4 * len(FAULTS)
            until(lambda: sum(event["args"].get("call") == "close" for event in from_tap) == closes, "the last event")
        report = replay(events)
        by_tap = collections.Counter(it["checker"] for it in report["violations"] if it["checker"] != CALLBACKS)

        def fell_behind():
            return bool(tap.gaps())

        until(lambda: tap.violations() >= by_tap.total() or fell_behind(), f"the tap's verdicts; see {tap.recording}")
        live = collections.Counter({it["name"]: tap.violations(it["name"]) for it in bundle["spec"]["checkers"]})
        verdicts = SimpleNamespace(live=live, replayed=by_tap, fell_behind=fell_behind())
        return SimpleNamespace(events=events, from_tap=from_tap, report=report, tap=verdicts)


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_caught_and_its_control_is_not(run, name):
    def accusers(root):
        return {it["checker"] for it in run.report["violations"] if root in it["message"]}

    assert (accusers(f"/healthy-{name}"), accusers(f"/faulty-{name}")) == (set(), expected(name))


def test_only_the_faults_are_accused(run):
    messages = [violation["message"] for violation in run.report["violations"]]
    assert [message for message in messages if "/faulty-" not in message or "secret" in message] == []
    inconclusive = {row["name"] for row in run.report["checkers"] if row["inconclusive"]}
    assert inconclusive == {"one-shot-watches-fire", "persistent-watches-miss-nothing"}, "for the secret node"


def test_several_prefixes_and_an_exclusion(run, tmp_path):
    bundle = yaml.safe_load(BUNDLE.read_text())
    prefixes = ["/faulty-a_deleted_node", "/faulty-the_end_of", "/faulty-a_create"]
    bundle["spec"]["params"].update(
        prefix=str(prefixes), exclude="['/faulty-a_create_finds', '/faulty-a_deleted_node_is_in']"
    )
    (tmp_path / "bundle.json").write_text(json.dumps(bundle))
    violations = replay(run.events, tmp_path / "bundle.json")["violations"]
    messages = " ".join(
        it["message"] for it in violations if it["checker"] in (VANISH, RESURRECT, ONE_SHOT, PERSISTENT)
    )
    accused = {name for name in FAULTS if name in messages}
    assert accused == {"a_deleted_node_is_listed", "the_end_of_a_session_wakes_nobody", "a_create_succeeds_twice"}


def test_the_tap_catches_all_that_the_wire_shows(run):
    assert run.tap.live <= run.tap.replayed
    assert run.tap.live == run.tap.replayed or run.tap.fell_behind, "only a counted gap may hide a fault"


def test_the_taps_events_equal_the_wrappers(run):
    def by_session(events):
        sessions = collections.defaultdict(list)
        for event in events:
            if event.get("outcome") != "started" and event["op"] not in ("zk.callback", "zk.skipped"):
                result = dict(event["result"])
                # The two begin to count at different numbers.
                if "watchSet" in result:
                    result["connection"] -= result.pop("watchSet")
                sessions[event["session"]].append((event["op"], event.get("outcome", "ok"), event["args"], result))
        return {session[-1][3]["sessionId"]: session for session in sessions.values()}

    assert by_session(run.from_tap) == by_session(run.events)
    assert "sesame" not in json.dumps([run.from_tap, run.events])


def test_4475_in_zookeepers_own_client(ensemble):
    address = f"127.0.0.1:{ensemble.servers[0].port}"
    command = [program("zookeeper-java"), *JAVA_OPTIONS, Path(__file__).with_name("WatchCallbacks.java")]
    printed = subprocess.run(
        [*command, address], stdout=subprocess.PIPE, text=True, check=True, timeout=PATIENCE
    ).stdout
    types = {"NodeCreated": "CREATED", "NodeChildrenChanged": "CHILD"}
    events = [
        {"op": "zk.callback", "args": {"type": types[kind], "path": path, "watches": [{"path": root, "mode": mode}]}}
        for mode, root, kind, path in map(str.split, printed.splitlines())
    ]
    report = replay([{**event, "start": 10**15, "end": 10**15} for event in events])
    has_the_bug = version("zookeeper-java") < (3, 9, 0)
    messages = ["a callback got CHILD /trigger/a, which its watches do not cover"] if has_the_bug else []
    assert [violation["message"] for violation in report["violations"]] == messages
    assert sum(row["passed"] for row in report["checkers"]) == 3


def test_the_wrapper_says_what_it_does_not_know(ensemble, start_sidecar, cleanup):
    sidecar = start_sidecar("zookeeper")
    early, told = ensemble.connect(wrap=False), Callback()
    early.create("/unknown")
    early.get("/unknown", watch=told)
    telltale_zookeeper.wrap(early)
    # It shares the handler, and has a chroot.
    chrooted = KazooClient(f"127.0.0.1:{ensemble.servers[0].port}/unknown", 60, handler=early.handler)
    cleanup.callback(chrooted.stop)
    telltale_zookeeper.wrap(chrooted).start(PATIENCE)
    chrooted.get("/", watch=Callback())
    early.set("/unknown", b"1")
    told.wait()
    chrooted.sync("/")
    calls.call(early, calls.WHO_AM_I, b"")
    with pytest.raises(KazooException):
        calls.call(early, 77, b"")

    events = sidecar.events()
    watches = [{"path": "/unknown", "mode": "data"}]
    notified = [event["result"].get("watches") for event in events if event["op"] == "zk.notify"]
    assert sorted(notified, key=bool) == [None, watches]
    assert [event["args"]["watches"] for event in events if event["op"] == "zk.callback"] == [watches]
    skipped = [event["args"]["what"] for event in events if event["op"] == "zk.skipped"]
    assert skipped == ["ZooKeeper requests about users and members", "ZooKeeper requests of an unknown kind"]
    until(lambda: sidecar.gaps().get("seq"), "a gap")


def test_an_expiry_has_the_timeout_that_the_server_gave(ensemble, start_sidecar):
    sidecar = start_sidecar("zookeeper")
    client = ensemble.connect(timeout=600)
    client.sync("/")
    session = client.client_id
    ensemble.client_proxies[0].partition()
    usurper = KazooClient(f"127.0.0.1:{ensemble.servers[0].port}", 60, client_id=session)
    usurper.start(PATIENCE)
    usurper.stop()
    usurper.close()
    ensemble.client_proxies[0].heal()
    until(lambda: client.client_id not in (None, session), "a new session")
    expiries = [event["result"] for event in sidecar.events() if event["op"] == "zk.expired"]
    assert expiries == [{"sessionId": session[0], "timeout": 60_000}]
