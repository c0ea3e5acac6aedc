"""Turns replies into the outcomes and results that README.md lists."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from telltale_zookeeper_jute import CHILD_FIELDS, Reader, digest
from telltale_zookeeper_requests import CREATE, Json, Read, Step, Write

# These bound what one event costs to send and to check.
_MAX_ITEMS = 128
_MAX_NAMES = 1000
# The numbers of `KeeperException.Code`.
_NO_NODE, _BAD_VERSION, _NO_CHILDREN_FOR_EPHEMERALS, _NODE_EXISTS, _NOT_EMPTY = -101, -103, -108, -110, -111
NO_WATCHER = -121
# With BadArguments, NoAuth, InvalidACL and QuotaExceeded. Any other error, such as a time-out, leaves the outcome open.
_REFUSALS = {_NO_NODE, _BAD_VERSION, _NO_CHILDREN_FOR_EPHEMERALS, _NODE_EXISTS, _NOT_EMPTY, NO_WATCHER}
_REFUSALS |= {-8, -102, -114, -125}
# In place of a step's code, in the reply to a multi.
FAILED_STEP = -1

# An outcome, and a result.
Answer = tuple[str, Json]
# Counts something that is left out.
Skip = Callable[[str], None]


class Reply(NamedTuple):
    session: int
    zxid: int
    error: int


def watch_set_by(read: Read, error: int) -> str | None:
    """The mode of the watch that a read sets, if it is answered with this error."""
    if read.call == "addWatch" and read.modes and not error:
        return read.modes[0]
    if read.sets_watch and (not error or (error == _NO_NODE and read.call == "exists")):
        return "children" if read.call == "getChildren" else "data"
    return None


def describe_read(read: Read, reply: Reply, body: Reader, held: list[str], skip: Skip) -> Answer:
    """`held` are those of the read's modes in which the connection watches its path."""
    call, path, zxid = read.call, read.path, reply.zxid
    result: Json = {"facts": [], "arms": watch_set_by(read, reply.error) if read.sets_watch else None}
    if reply.error == _NO_NODE and call in ("exists", "getData", "getChildren", "getACL", "getAllChildrenNumber"):
        result["facts"] = _claims({path: _absent(zxid)})
    elif call in ("checkWatches", "removeWatches") and reply.error in (0, NO_WATCHER):
        result.update(found=not reply.error, held=held)
    elif reply.error:
        return _refused(reply.error, {})
    elif call == "exists":
        result["facts"] = _claims({path: _present(body.stat(), zxid)})
    elif call == "getData":
        value = digest(body.buffer())
        result["facts"] = _claims({path: {**_present(body.stat(), zxid), "value": value}})
    elif call == "getACL":
        body.acl_is_open()
        result["facts"] = _claims({path: _present(body.stat(), zxid)})
    elif call == "getChildren":
        result["childCount"] = _add_names(result, "children", body, skip)
        if read.has_stat:
            result["facts"] = _claims({path: _present(body.stat(), zxid)})
        else:
            result["implied"] = _claims({path: _implied(True, zxid)})
    elif call == "getAllChildrenNumber":
        result.update(descendants=body.integer(), implied=_claims({path: _implied(True, zxid)}))
    elif call == "getEphemerals":
        _add_names(result, "ephemerals", body, skip)
    return "ok", result


def describe_write(write: Write, reply: Reply, body: Reader, skip: Skip) -> Answer:
    is_multi = write.call == "multi"
    if reply.error:
        # An error in the header of a multi names no step.
        return _refusal([] if is_multi else write.steps, reply)
    changes, errors = _Changes(reply, is_multi), []
    for index, step in enumerate(write.steps):
        code = body.multi_header() if is_multi else step.code
        if code == FAILED_STEP:
            errors.append((index, body.integer()))
        else:
            changes.add(step, code, body)
    if not errors:
        return "ok", changes.result(skip)
    # The other steps of a refused multi have 0, or -2 if they were not reached.
    for index, error in errors:
        if error in _REFUSALS:
            return _refusal(write.steps[: index + 1], reply._replace(error=error))
    return "unknown", {}


def _add_names(result: Json, field: str, body: Reader, skip: Skip) -> int:
    count, names = body.texts(_MAX_NAMES)
    if names is None:
        skip("names in ZooKeeper listings that are over a limit")
    else:
        result[field] = names
    return count


def _refused(error: int, result: Json) -> Answer:
    return ("fail", {**result, "error": error}) if error in _REFUSALS else ("unknown", {})


def _refusal(steps: list[Step], reply: Reply) -> Answer:
    """The last of `steps` was refused. A refusal has a zxid of its own, and tells of the nodes at that zxid."""
    claims = _implied_by_error(steps[-1], reply.error, reply.zxid) if steps and reply.zxid > 0 else {}
    # The step saw what earlier ones had done, which was then undone.
    claims = {path: claim for path, claim in claims.items() if not any(_may_change(it, path) for it in steps[:-1])}
    return _refused(reply.error, {"implied": _claims(claims)})


def _may_change(step: Step, path: str) -> bool:
    return step.call != "check" and (path.startswith(step.path) if step.is_sequential else path == step.path)


def _implied_by_error(step: Step, error: int, zxid: int) -> dict[str, Json]:
    if step.call == "create" and error in (_NO_NODE, _NO_CHILDREN_FOR_EPHEMERALS):
        return {_parent(step.path): _implied(error != _NO_NODE, zxid)}
    if error in (_NO_NODE, _NOT_EMPTY) or (error == _NODE_EXISTS and not step.is_sequential):
        return {step.path: _implied(error != _NO_NODE, zxid)}
    if error == _BAD_VERSION:
        return {step.path: _implied(True, zxid, notVersion=step.version)}
    return {}


class _Changes:
    """Of several steps on one path, only the first shows how the node was, and only the last how it is."""

    def __init__(self, reply: Reply, is_multi: bool) -> None:
        self.reply = reply
        self.is_multi = is_multi
        self.before: dict[str, Json] = {}
        self.facts: dict[str, Json] = {}
        self.made: dict[str, Json] = {}
        self.triggers: dict[tuple[str, str], None] = {}

    def add(self, step: Step, code: int | None, body: Reader) -> None:
        """`code` says which record the server answered with."""
        zxid = self.reply.zxid
        if step.call in ("delete", "check") or step.version is not None:
            self.found(step.path, _implied(True, zxid - 1, version=step.version))
        if step.call == "create":
            path = body.text()
            if not step.is_sequential:
                self.found(path, _implied(False, zxid - 1))
            owner = self.reply.session if step.is_ephemeral else 0
            new = {"created": zxid, "mod": zxid, "version": 0, "owner": owner, "length": step.length}
            stat = new if code == CREATE else self.stat(body)
            self.made[path] = _made(path, step, owner)
            self.change("CREATED", path, {**_present(stat, zxid), "value": step.value})
        elif step.call == "delete":
            self.made.pop(step.path, None)
            self.change("DELETED", step.path, _absent(zxid))
        elif step.call == "setData":
            self.change("CHANGED", step.path, {**_present(self.stat(body), zxid), "value": step.value})
        elif step.call == "setACL":
            self.facts[step.path] = _present(self.stat(body), zxid)

    def stat(self, body: Reader) -> Json:
        """Later steps of a multi may change the node's children."""
        return {name: value for name, value in body.stat().items() if not (self.is_multi and name in CHILD_FIELDS)}

    def found(self, path: str, claim: Json) -> None:
        if path not in self.facts:
            self.before.setdefault(path, claim)

    def change(self, kind: str, path: str, fact: Json) -> None:
        self.facts[path] = fact
        self.triggers[kind, path] = None
        if kind != "CHANGED":
            self.triggers["CHILD", _parent(path)] = None

    def result(self, skip: Skip) -> Json:
        if max(len(self.triggers), len(self.before)) > _MAX_ITEMS:
            skip("steps of ZooKeeper transactions that are over a limit")
        return {
            "facts": _claims(self.facts),
            "implied": _claims(self.before),
            "made": list(self.made.values())[:_MAX_ITEMS],
            "triggers": [{"type": kind, "path": path} for kind, path in list(self.triggers)[:_MAX_ITEMS]],
        }


def _made(path: str, step: Step, owner: int) -> Json:
    node: Json = {"path": path, "parent": _parent(path), "owner": owner, "isPlain": step.is_plain}
    if step.ttl is not None:
        node["ttl"] = step.ttl
    if path[len(step.path) :].isdigit():
        node["number"] = int(path[len(step.path) :])
    return node


def _claims(by_path: dict[str, Json]) -> list[Json]:
    """Each server changes the nodes under /zookeeper by itself, with no zxid."""
    claims = [{"path": path, **claim} for path, claim in by_path.items() if not f"{path}/".startswith("/zookeeper/")]
    return claims[:_MAX_ITEMS]


def _implied(exists: bool, zxid: int, **versions: int | None) -> Json:
    """What a reply implies, with no stat."""
    return {"exists": exists, "at": zxid, **{name: it for name, it in versions.items() if it is not None}}


def _present(stat: Json, zxid: int) -> Json:
    return {"exists": True, "at": zxid, **stat}


def _absent(zxid: int) -> Json:
    return {"exists": False, "mod": zxid, "at": zxid}


def _parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"
