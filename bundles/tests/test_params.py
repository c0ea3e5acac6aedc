"""The bundles stay valid with other params, which their examples see too, and a prefix limits what is checked."""

import json
import re
import subprocess

import pytest
from harness.sidecar import BUNDLES, CLI

OTHER_PARAMS = {
    "etcd": {"skew": "duration('30s')", "leaderLag": "duration('50s')"},
    "zookeeper": {"prefix": "'/mine'", "skew": "duration('30s')", "cleanup": "duration('45m')"},
    "redis": {"evicts": "true", "slack": "duration('30s')"},
    "nats": {"duplicateWindow": "duration('1h')", "slack": "duration('5s')"},
    "service": {"required": "['scheduler']", "startWithin": "duration('5m')"},
}


def refused_and_read(key):
    def read(revision, value):
        fact = {"key": key, "exists": True, "mod": revision, "at": revision, "value": value}
        header = {"cluster": key, "revision": revision, "linearizable": True, "changed": False}
        return {"op": "etcd.read", "args": {"call": "Range"}, "result": {**header, "facts": [fact]}}

    args = {"call": "Put", "puts": [{"key": key, "value": "y"}], "removes": [], "ranges": []}
    return [read(7, "x"), {"op": "etcd.write", "args": args, "outcome": "fail"}, read(8, "y")]


def numbered_twice(name):
    def create(zxid):
        args = {"ensemble": name, "call": "create", "creates": [f"/{name}/n"], "deletes": []}
        made = {"path": f"/{name}/n0000000004", "parent": f"/{name}", "owner": 0, "isPlain": True, "number": 4}
        position = {"sessionId": name, "connection": 1, "zxid": zxid}
        return {"op": "zk.write", "args": args, "result": {**position, "facts": [], "made": [made], "triggers": []}}

    return [create(7), create(8)]


FAULTY_EVENTS = {
    "etcd": refused_and_read,
    "zookeeper": numbered_twice,
    "redis": lambda name: [
        {"op": "set", "args": {"key": name, "value": "1"}},
        {"op": "get", "args": {"key": name}, "result": {"value": "2"}},
    ],
    "nats": lambda name: [{"op": "publish", "result": {"stream": name, "seq": 1, "duplicate": False}}] * 2,
    "service": lambda name: [{"op": "effect", "args": {"name": name, "key": "k"}}] * 2,
}


@pytest.mark.parametrize("system", OTHER_PARAMS)
def test_other_params(system, tmp_path):
    text = (BUNDLES / system / "bundle.yaml").read_text()
    for name, value in {"prefix": "'mine'", **OTHER_PARAMS[system]}.items():
        text, count = re.subn(rf"(?m)^    {name}: .*", f'    {name}: "{value}"', text)
        assert count == 1
    bundle = tmp_path / "bundle.yaml"
    bundle.write_text(text)

    events = FAULTY_EVENTS[system]("mine-1") + FAULTY_EVENTS[system]("theirs-1")
    lines = "".join(json.dumps({**event, "time": 1 + index / 10}) + "\n" for index, event in enumerate(events))
    lines += '{"op":"tick","time":100}\n'
    done = subprocess.run([CLI, "check", bundle, "-", "-o", "json"], input=lines, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert all("mine-1" in str(violation["key"]) for violation in json.loads(done.stdout)["violations"])
