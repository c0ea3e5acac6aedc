"""The commands on strings, counters, whole keys and TTLs. A form that is not modelled raises an exception."""

from __future__ import annotations

import datetime
import hashlib
import time
import zlib
from typing import Any

import redis.asyncio.lock
import redis.lock
from telltale_redis_steps import LONGEST_KEY, Fields, Reading, Step, digest, is_done, listed, number

# A timestamp cannot hold every TTL that Redis can.
_LONGEST_TTL_MS = 20 * 365 * 86_400_000
_EPOCH = datetime.datetime.fromtimestamp(0, datetime.timezone.utc)
# Within these, the checker's sums cannot overflow.
_MAX_STEP = 1 << 53
_MAX_COUNT = 1 << 62
_LOCK_SCRIPTS = {
    hashlib.sha1(getattr(lock, f"LUA_{name.upper()}_SCRIPT").encode(), usedforsecurity=False).hexdigest().encode(): name
    for lock in (redis.lock.Lock, redis.asyncio.lock.Lock)
    for name in ("release", "extend", "reacquire")
}
_TTL_UNITS = {b"EX": 1000, b"PX": 1, b"EXAT": 1000, b"PXAT": 1}
_EXPIRE_UNITS = {"EXPIRE": b"EX", "PEXPIRE": b"PX", "EXPIREAT": b"EXAT", "PEXPIREAT": b"PXAT"}


def _ttl(unit: bytes, amount: bytes) -> int:
    ttl = int(amount) * _TTL_UNITS[unit] - (time.time_ns() // 1_000_000 if unit.endswith(b"AT") else 0)
    if ttl > _LONGEST_TTL_MS:
        raise ValueError("too long")
    return max(ttl, 0)


def _expiry(unit: bytes, amount: bytes) -> Fields:
    """An instant is sent as one, since the operation may start well after its TTL was worked out."""
    fields: Fields = {"ttl": _ttl(unit, amount)}
    if unit.endswith(b"AT"):
        fields["at"] = _EPOCH + datetime.timedelta(milliseconds=max(int(amount), 0) * _TTL_UNITS[unit])
    return fields


def _value(reply: Any) -> Fields:
    if reply is None:
        return {"value": None}
    return {"value": digest(reply)} if isinstance(reply, bytes) else {"found": True}


def _get(name: str, words: list[bytes]) -> list[Step]:
    return [Step("get", words[0], read=lambda reply: (True, _value(reply)))]


def _mget(name: str, words: list[bytes]) -> list[Step]:
    def step(index: int) -> Step:
        def read(reply: Any) -> Reading:
            return True, {"value": None, "orNoString": True} if listed(reply)[index] is None else _value(reply[index])

        return Step("get", words[index], read=read)

    return [step(index) for index in range(len(words))]


def _count(name: str, words: list[bytes]) -> list[Step]:
    def read(count: Any) -> Reading:
        return True, {"found": count > 0} if number(count) in (0, len(words)) else {}

    return [Step("exists" if name == "EXISTS" else "del", key, read=read) for key in dict.fromkeys(words)]


def _time_left(name: str, words: list[bytes]) -> list[Step]:
    def read(left: Any) -> Reading:
        if left < 0:
            return True, {"found": False} if left == -2 else {"found": True, "ttl": None}
        # TTL rounds to the nearest second.
        bounds = [left, left] if name == "PTTL" else [left * 1000 - 500, left * 1000 + 500]
        return True, {"found": True, "ttl": [min(bound, 2 * _LONGEST_TTL_MS) for bound in bounds]}

    return [Step("exists", words[0], read=read)]


def _set(name: str, words: list[bytes]) -> list[Step]:
    if name in ("SETEX", "PSETEX"):
        words = [words[0], words[2], b"EX" if name == "SETEX" else b"PX", words[1]]
    words = words + {"SETNX": [b"NX"], "GETSET": [b"GET"]}.get(name, [])
    args: Fields = {"value": digest(words[1])}
    flags, options = set(), map(bytes.upper, words[2:])
    for option in options:
        if option in (b"NX", b"XX", b"GET", b"KEEPTTL"):
            flags.add(option)
        else:
            args.update(_expiry(option, next(options, b"")))
    marks = {"ifMissing": b"NX" in flags, "keepTtl": b"KEEPTTL" in flags, "reveals": bool(flags - {b"KEEPTTL"})}
    args.update({mark: True for mark in marks if marks[mark]})

    def read(reply: Any) -> Reading:
        if b"GET" in flags:
            return (b"XX" if reply is None else b"NX") not in flags, _value(reply)
        return is_done(reply), {"found": is_done(reply) == (b"XX" in flags)} if flags & {b"NX", b"XX"} else {}

    return [Step("set", words[0], args, read)]


def _mset(name: str, words: list[bytes]) -> list[Step]:
    # The last value for a key wins.
    values = dict(zip(words[::2], words[1::2]))
    return [
        Step("set", key, {"value": digest(value)}, lambda reply: (is_done(reply), {})) for key, value in values.items()
    ]


def _getdel(name: str, words: list[bytes]) -> list[Step]:
    return [Step("del", words[0], read=lambda reply: (True, _value(reply)))]


def _getex(name: str, words: list[bytes]) -> list[Step]:
    if len(words) == 1:
        return _get(name, words)
    args = {} if words[1].upper() == b"PERSIST" else _expiry(words[1].upper(), words[2])
    return [Step("expire", words[0], args, lambda reply: (reply is not None, _value(reply)))]


def _expire(name: str, words: list[bytes]) -> list[Step]:
    is_conditional = name == "PERSIST" or len(words) > 2

    def read(reply: Any) -> Reading:
        return is_done(reply), {} if is_conditional and not reply else {"found": bool(reply)}

    return [Step("expire", words[0], {} if name == "PERSIST" else _expiry(_EXPIRE_UNITS[name], words[1]), read)]


def _lock_script(name: str, words: list[bytes]) -> list[Step]:
    script, (_, key, token, *rest) = _LOCK_SCRIPTS[words[0]], words[1:]
    args: Fields = {"value": digest(token)}
    if script != "release":
        ttl = args["add" if rest[1:] == [b"0"] else "ttl"] = _ttl(b"PX", rest[0])
        if not ttl:
            raise ValueError("versions of the script differ on this")

    def read(reply: Any) -> Reading:
        return (True, {"found": True}) if is_done(reply) else (False, {"refused": True})

    return [Step("release" if script == "release" else "extend", key, args, read)]


def _type(name: str, words: list[bytes]) -> list[Step]:
    return [Step("exists", words[0], read=lambda reply: (True, {"found": reply.lower() != b"none"}))]


def _increment(name: str, words: list[bytes]) -> list[Step]:
    by = (int(words[1]) if name.endswith("BY") else 1) * (-1 if name.startswith("DECR") else 1)
    if abs(by) > _MAX_STEP:
        raise ValueError("too large")

    def read(reply: Any) -> Reading:
        result: Fields = {"now": digest(b"%d" % number(reply))}
        if abs(reply) <= _MAX_COUNT:
            was = reply - by
            # Digests cannot be added to. So the number is shifted, and does not show in evidence.
            result.update(was=digest(b"%d" % was), count=reply + zlib.crc32(words[0][:LONGEST_KEY]))
            result.update({"atLeast": 1 << was.bit_length() - 1, "found": True} if was else {"atLeast": 0})
        return True, result

    return [Step("change", words[0], {"type": "counter", "by": by}, read, adds_up=True)]


def _increment_by_float(name: str, words: list[bytes]) -> list[Step]:
    return [Step("change", words[0], read=lambda reply: (True, {"now": digest(reply)}), may_be_half_done=True)]


READS = {"GET": _get, "MGET": _mget, "EXISTS": _count, "TTL": _time_left, "PTTL": _time_left, "TYPE": _type}
WRITES = {
    **dict.fromkeys(("SET", "SETEX", "PSETEX", "SETNX", "GETSET"), _set),
    **dict.fromkeys(("MSET", "MSETNX"), _mset),
    **dict.fromkeys(("DEL", "UNLINK"), _count),
    **dict.fromkeys((*_EXPIRE_UNITS, "PERSIST"), _expire),
    **dict.fromkeys(("INCR", "INCRBY", "DECR", "DECRBY"), _increment),
    "INCRBYFLOAT": _increment_by_float,
    "GETDEL": _getdel,
    "GETEX": _getex,
    "EVALSHA": _lock_script,
}
