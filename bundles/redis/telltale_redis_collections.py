"""The commands on hashes, sets, sorted sets, lists and streams. A form that is not modelled raises an exception.

Of a list or a stream only the length is followed, and the ends, as the members `first` and `last`.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

from telltale_redis_steps import Fields, Reading, Step, digest, is_done, listed, number

Model = Callable[[str, list[bytes]], list[Step]]

# Of a command or a reply with more members, only their number is reported.
_MAX_MEMBERS = 64
# As the most that a command `removes`, it stands for any number.
_ANY_NUMBER = (1 << 32) - 1
# Stands for the value of a member that is only known to be there.
_PRESENT = ""
_TYPES = {"H": "hash", "S": "set", "Z": "zset", "L": "list", "X": "stream"}
_OTHER_END = {"first": "last", "last": "first"}
_SIDES = {b"LEFT": "first", b"RIGHT": "last"}
_EMPTY: Fields = {"had": 0}


def _score(score: Any) -> str:
    """Redis respells a score. Adding zero takes the sign off -0."""
    return digest(struct.pack(">d", float(score) + 0.0))


def _flat(reply: Any) -> list[Any]:
    """The strings of a reply, whether it is null, one string, a list of them, or a list of pairs."""
    items = [] if reply is None else reply if isinstance(reply, list) else [reply]
    flat = [one for item in items for one in (item if isinstance(item, list) else (item,))]
    if not all(isinstance(one, (bytes, float)) for one in flat):
        raise TypeError("the reply is not of strings")
    return flat


def _members(reply: Any, value: Callable[[Any], str] | None) -> tuple[int, Fields]:
    """How many members a reply has, and a result with them, unless they are too many."""
    items = _flat(reply)
    names = items[::2] if value else items
    if len(names) > _MAX_MEMBERS:
        return len(names), {}
    return len(names), {
        "saw": {digest(it): value(items[2 * n + 1]) if value else _PRESENT for n, it in enumerate(names)}
    }


def _is_whole_range(start: int, stop: int, got: int) -> bool:
    return start == 0 and (stop == -1 or got <= stop) or stop == -1 and got < -start


def _pop_count(words: list[bytes]) -> int:
    count = int(words[1]) if words[1:] else 1
    if not 1 <= count <= _ANY_NUMBER:
        raise ValueError("it tells nothing")
    return count


def _popped(got: int, asked: int) -> Fields:
    """A pop that got less than it asked for has shown the size."""
    return {"grew": -got, "had": got} if got < asked else {"grew": -got}


def _length(name: str, words: list[bytes]) -> list[Step]:
    return [Step("size", words[0], {"type": _TYPES[name[0]]}, lambda reply: (True, {"had": number(reply)}))]


def _remove_some(name: str, words: list[bytes]) -> list[Step]:
    args = {"type": _TYPES[name[0]], "removes": _ANY_NUMBER}
    return [Step("change", words[0], args, lambda reply: (True, {"grew": -number(reply)}))]


def _write(name: str, key: bytes, bound: str, count: int, values: dict[str, Any]) -> list[Step]:
    """The reply counts the members that were added or removed. That tells of each only if it is none or all."""
    adds = bound == "adds"

    def read(reply: Any) -> Reading:
        result: Fields = {"wrote": list(values.values())} if values else {}
        if reply != b"OK":
            result["grew"] = number(reply) if adds else -number(reply)
            if values and reply in (0, len(values)):
                result["saw"] = dict.fromkeys(values, _PRESENT if (reply == 0) == adds else None)
        return True, result

    args = {"type": _TYPES[name[0]], bound: count, **({"members": list(values)} if values else {})}
    return [Step("change", key, args, read)]


def _few(members: list[Any]) -> list[Any]:
    return members if len(members) <= _MAX_MEMBERS else []


def _hset(name: str, words: list[bytes]) -> list[Step]:
    pairs = list(zip(words[1::2], words[2::2]))
    return _write(name, words[0], "adds", len(pairs), {digest(field): digest(value) for field, value in _few(pairs)})


def _sadd(name: str, words: list[bytes]) -> list[Step]:
    return _write(name, words[0], "adds", len(words) - 1, dict.fromkeys(map(digest, _few(words[1:])), _PRESENT))


def _zadd(name: str, words: list[bytes]) -> list[Step]:
    """With a condition, the reply does not show which members were written."""
    first = 1
    while words[first].upper() in (b"NX", b"XX", b"GT", b"LT"):
        first += 1
    _score(words[first])  # Any other option changes the reply.
    pairs = list(zip(words[first::2], words[first + 1 :: 2]))
    values = {digest(member): _score(score) for score, member in _few(pairs) if first == 1}
    return _write(name, words[0], "adds", len(pairs), values)


def _remove(name: str, words: list[bytes]) -> list[Step]:
    return _write(name, words[0], "removes", len(words) - 1, dict.fromkeys(map(digest, _few(words[1:]))))


def _hsetnx(name: str, words: list[bytes]) -> list[Step]:
    field, value = digest(words[1]), digest(words[2])

    def read(reply: Any) -> Reading:
        if is_done(reply):
            return True, {"wrote": [value], "grew": 1, "saw": {field: None}}
        return False, {"saw": {field: _PRESENT}}

    return [Step("change", words[0], {"type": "hash", "adds": 1, "members": [field]}, read)]


def _increment(name: str, words: list[bytes]) -> list[Step]:
    member = digest(words[2 if name == "ZINCRBY" else 1])

    def read(reply: Any) -> Reading:
        if name != "HINCRBY":
            return True, {"wrote": [_score(reply) if name == "ZINCRBY" else digest(reply)]}
        wrote, was = [digest(b"%d" % number(reply))], reply - int(words[2])
        if was:
            return True, {"wrote": wrote, "grew": 0, "saw": {member: digest(b"%d" % was)}}
        # A field that was missing cannot be told from one that was 0.
        return True, {"wrote": wrote, "orZero": digest(b"0"), "saw": {member: None}}

    args = {"type": _TYPES[name[0]], "adds": 1, "members": [member], "increments": True}
    return [Step("change", words[0], args, read, adds_up=True)]


def _pop_members(name: str, words: list[bytes]) -> list[Step]:
    asked = _pop_count(words)

    def read(reply: Any) -> Reading:
        count, result = _members(reply, None if name == "SPOP" else _score)
        return True, {**result, **_popped(count, asked)}

    return [Step("change", words[0], {"type": _TYPES[name[0]], "removes": asked}, read, adds_up=True)]


def _look_up(name: str, words: list[bytes]) -> list[Step]:
    if len(words) - 1 > _MAX_MEMBERS:
        raise ValueError("too many")

    def value(reply: Any) -> str | None:
        if name in ("HEXISTS", "SISMEMBER", "SMISMEMBER"):
            return (None, _PRESENT)[number(reply)]
        return None if reply is None else _score(reply) if name[0] == "Z" else digest(reply)

    def read(reply: Any) -> Reading:
        replies = reply if isinstance(reply, list) else [reply]
        return True, {"saw": {digest(member): value(replies[index]) for index, member in enumerate(words[1:])}}

    return [Step("members", words[0], {"type": _TYPES[name[0]]}, read)]


def _list_members(name: str, words: list[bytes]) -> list[Step]:
    start, stop = (int(words[1]), int(words[2])) if name[0] == "Z" else (0, -1)
    options = set(map(bytes.upper, words[3:]))
    if options - {b"WITHSCORES", b"REV"}:
        raise ValueError("it is not by rank")

    def read(reply: Any) -> Reading:
        value = _score if b"WITHSCORES" in options else digest if name == "HGETALL" else None
        count, result = _members(listed(reply), value)
        if _is_whole_range(start, stop, count):
            result.update({"had": count, "whole": True} if result else {"had": count})
        return True, result

    return [Step("size", words[0], {"type": _TYPES[name[0]]}, read)]


def _end(name: str) -> str:
    return "first" if name.removeprefix("B").startswith("L") else "last"


def _adding(key: bytes, kind: str, count: int, end: str, read: Callable[[Any], Reading], **more: int) -> Step:
    return Step("change", key, {"type": kind, "adds": count, "members": [end], **more}, read, adds_up=True)


def _taking(key: bytes, count: int, read: Callable[[Any], Reading]) -> Step:
    return Step("change", key, {"type": "list", "removes": count}, read, adds_up=True)


def _taken(elements: list[bytes], asked: int, end: str) -> Reading:
    saw = {end: digest(elements[0])} if elements else {}
    return True, {**_popped(len(elements), asked), "saw": saw, "keeps": [_OTHER_END[end]]}


def _push(name: str, words: list[bytes]) -> list[Step]:
    count = len(words) - 1

    def read(length: Any) -> Reading:
        if number(length) == 0:
            return False, _EMPTY
        return True, {"had": length - count, "grew": count, "wrote": [digest(words[-1])]}

    return [_adding(words[0], "list", count, _end(name), read)]


def _pop(name: str, words: list[bytes]) -> list[Step]:
    asked = _pop_count(words)
    return [_taking(words[0], asked, lambda reply: _taken(_flat(reply), asked, _end(name)))]


def _blocking_pop(name: str, words: list[bytes]) -> list[Step]:
    def step(key: bytes) -> Step:
        def read(reply: Any) -> Reading:
            if reply is None:
                return False, _EMPTY
            source, element = _flat(reply)
            return _taken([element], 1, _end(name)) if source == key else (False, {})

        return _taking(key, 1, read)

    return [step(key) for key in dict.fromkeys(words[:-1])]


def _move(name: str, words: list[bytes]) -> list[Step]:
    source, target = words[:2]
    taken, put = (_SIDES[side.upper()] for side in (words[2:4] if name.endswith("MOVE") else (b"RIGHT", b"LEFT")))
    if source == target:
        raise ValueError("it rotates one list")

    def read_source(reply: Any) -> Reading:
        return (False, _EMPTY) if reply is None else _taken([reply], 1, taken)

    def read_target(reply: Any) -> Reading:
        # It may have been empty, and then its other end is new too.
        return (False, {}) if reply is None else (True, {"grew": 1, "wrote": [digest(reply)], "keeps": []})

    return [_taking(source, 1, read_source), _adding(target, "list", 1, put, read_target)]


def _ltrim(name: str, words: list[bytes]) -> list[Step]:
    start, stop = int(words[1]), int(words[2])
    leaves, keeps = (
        (stop + 1, ["first"]) if start == 0 <= stop else (-start, ["last"]) if start < 0 and stop == -1 else (0, [])
    )
    args = {"type": "list", "leaves": min(leaves, _ANY_NUMBER)}
    return [Step("change", words[0], args, lambda reply: ({b"OK": True}[reply], {"keeps": keeps}))]


def _lrange(name: str, words: list[bytes]) -> list[Step]:
    start, stop = int(words[1]), int(words[2])
    if start != 0 and stop != -1:
        raise ValueError("it shows no end")

    def read(reply: Any) -> Reading:
        is_all = _is_whole_range(start, stop, len(listed(reply)))
        ends = (("first", 0, start == 0), ("last", -1, stop == -1))
        saw = {end: digest(reply[index]) for end, index, is_shown in ends if reply and (is_all or is_shown)}
        return True, {"saw": saw, "had": len(reply)} if is_all else {"saw": saw}

    return [Step("size", words[0], {"type": "list"}, read)]


def _lindex(name: str, words: list[bytes]) -> list[Step]:
    end = {0: "first", -1: "last"}[int(words[1])]

    def read(reply: Any) -> Reading:
        return True, _EMPTY if reply is None else {"saw": {end: digest(reply)}}

    return [Step("size", words[0], {"type": "list"}, read)]


def _xadd(name: str, words: list[bytes]) -> list[Step]:
    rest, trim = words[1:], {}
    if rest[0].upper() in (b"MAXLEN", b"MINID"):
        threshold, *rest = rest[2:] if rest[1] in (b"~", b"=") else rest[1:]
        trim["leaves"] = min(int(threshold), _ANY_NUMBER) if words[1].upper() == b"MAXLEN" else 0
        rest = rest[2:] if rest[0].upper() == b"LIMIT" else rest
    if rest[0] != b"*" and not rest[0][:1].isdigit():
        raise ValueError("with this option, the entry may not be added")
    return [_adding(words[0], "stream", 1, "last", lambda id: (True, {"grew": 1, "wrote": [digest(id)]}), **trim)]


def _xrange(name: str, words: list[bytes]) -> list[Step]:
    is_reversed = name == "XREVRANGE"
    asked = int(words[4]) if words[3:] else _ANY_NUMBER
    if words[1:3] != ([b"+", b"-"] if is_reversed else [b"-", b"+"]) or asked < 1:
        raise ValueError("it is not of the whole stream")

    def read(entries: Any) -> Reading:
        is_all = len(listed(entries)) < asked
        last = entries[:1] if is_reversed else entries[-1:] if is_all else []
        saw = {"last": digest(last[0][0])} if last else {}
        return True, {"saw": saw, "had": len(entries)} if is_all else {"saw": saw}

    return [Step("size", words[0], {"type": "stream"}, read)]


def _xinfo(name: str, words: list[bytes]) -> list[Step]:
    subject, key = words
    if subject.upper() != b"STREAM":
        raise ValueError("it is of groups or consumers")

    def read(reply: Any) -> Reading:
        if isinstance(reply, Exception):
            return True, {"found": False}
        fields = dict(zip(reply[::2], reply[1::2]))
        last = fields.get(b"last-entry")
        return True, {"had": number(fields[b"length"]), "saw": {"last": digest(last[0])} if last else {}}

    return [Step("size", key, {"type": "stream"}, read)]


def _by_name(rows: dict[str, Model]) -> dict[str, Model]:
    return {name: model for names, model in rows.items() for name in names.split()}


READS = _by_name(
    {
        "HLEN SCARD ZCARD LLEN XLEN": _length,
        "HGET HMGET HEXISTS SISMEMBER SMISMEMBER ZSCORE ZMSCORE": _look_up,
        "HGETALL HKEYS SMEMBERS ZRANGE ZREVRANGE": _list_members,
        "LRANGE": _lrange,
        "LINDEX": _lindex,
        "XRANGE XREVRANGE": _xrange,
        "XINFO": _xinfo,
    }
)
WRITES = _by_name(
    {
        "HSET HMSET": _hset,
        "HSETNX": _hsetnx,
        "SADD": _sadd,
        "ZADD": _zadd,
        "HINCRBY HINCRBYFLOAT ZINCRBY": _increment,
        "HDEL SREM ZREM": _remove,
        "SPOP ZPOPMAX ZPOPMIN": _pop_members,
        "LREM XDEL XTRIM ZREMRANGEBYLEX ZREMRANGEBYRANK ZREMRANGEBYSCORE": _remove_some,
        "LPUSH LPUSHX RPUSH RPUSHX": _push,
        "LPOP RPOP": _pop,
        "BLPOP BRPOP": _blocking_pop,
        "LMOVE BLMOVE RPOPLPUSH BRPOPLPUSH": _move,
        "LTRIM": _ltrim,
        "XADD": _xadd,
    }
)
