"""Says which of the bundle's operations a Redis command is."""

from __future__ import annotations

import collections
import contextlib

import telltale_redis_collections
import telltale_redis_keys as keys
import telltale_redis_scripts as scripts
import telltale_redis_strings
from telltale_redis_steps import AnyKey, Step, changes, flush, flush_prefix

_READS = {**telltale_redis_strings.READS, **telltale_redis_collections.READS}
_WRITES = {**telltale_redis_strings.WRITES, **telltale_redis_collections.WRITES}
_MAX_NAMES = 256

not_modelled: collections.Counter[str] = collections.Counter()


def steps(name: str, words: list[bytes], *, is_plain: bool = True) -> list[Step]:
    """`words` are the arguments. Unless `is_plain`, the reply may not be the primary's, and tells nothing."""
    if name in keys.HARMLESS:
        return []
    if name in ("SCRIPT", "EVAL_RO"):
        for text in words[:1] if name == "EVAL_RO" else words[1:] if words[0].upper() == b"LOAD" else []:
            scripts.learn(text)
        return []
    model = _READS.get(name) or _WRITES.get(name)
    if model and is_plain:
        # It may have an option, or a TTL, that is not modelled.
        with contextlib.suppress(LookupError, ValueError):
            return model(name, words)
    not_modelled[name if name in not_modelled or len(not_modelled) < _MAX_NAMES else "other"] += 1
    return [] if name in keys.READS else _unmodelled(name, words, is_plain)


def _unmodelled(name: str, words: list[bytes], is_plain: bool) -> list[Step]:
    if name in ("EVAL", "EVALSHA", "FCALL"):
        return scripts.steps(name, words)
    if name in ("FLUSHDB", "FLUSHALL"):
        database = "all" if name == "FLUSHALL" else None
        return [flush(database, deletes=True) if is_plain else flush(database)]
    if name == "SWAPDB":
        return [flush(int(database)) for database in words]
    if name == "MOVE":
        return [flush_prefix(words[0], int(words[1])), *changes(words[:1])]
    if name == "COPY":
        return [flush_prefix(words[1], "all")] if b"DB" in map(bytes.upper, words[2:]) else changes(words[:2])
    if name in keys.COUNTED:
        first = keys.COUNTED[name] + 1
        return changes(words[first : first + int(words[first - 1])])
    if name == "MSETEX":
        return changes(words[1::2][: int(words[0])])
    if name in keys.STORING:
        return changes(key for option, key in zip(words, words[1:]) if option.upper() in (b"STORE", b"STOREDIST"))
    # These are the forms of a flush that has been renamed.
    if (
        name in keys.SWEEPING
        or [word.upper() for word in words] in ([], [b"ASYNC"], [b"SYNC"])
        and not keys.places(name)
    ):
        raise AnyKey
    # Of a command that is not known, each argument may be a key.
    return changes(words[keys.places(name) or slice(None)])
