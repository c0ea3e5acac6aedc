"""The scripts whose text has been seen, and what a run of one may write."""

from __future__ import annotations

import collections
import contextlib
import functools
import hashlib
import logging

from telltale_redis_lua import DECLARED, Key, written_keys
from telltale_redis_steps import Step, changes, flush, flush_prefix

# Past it, the one that was run longest ago is forgotten.
_MAX_SCRIPTS = 1024
# A longer script is taken as one whose text was not seen.
_MAX_SCRIPT_BYTES = 64 << 10

_log = logging.getLogger("telltale")
# By SHA-1, a list of the keys that each can write; or None, if it can write in any database.
_known: collections.OrderedDict[bytes, list[Key] | None] = collections.OrderedDict()


def learn(text: bytes) -> bytes:
    """Gives its SHA-1."""
    sha = hashlib.sha1(text, usedforsecurity=False).hexdigest().encode()
    if sha not in _known and len(text) <= _MAX_SCRIPT_BYTES:
        _known[sha] = written_keys(text)
        if len(_known) > _MAX_SCRIPTS:
            _known.popitem(last=False)
    return sha


def is_known(sha: bytes) -> bool:
    return sha in _known


def steps(name: str, words: list[bytes]) -> list[Step]:
    script, count, *rest = words
    declared, arguments = rest[: int(count)], rest[int(count) :]
    sha = learn(script) if name == "EVAL" else script.lower()
    # A function's library can be replaced out of sight, so its text is never known.
    keys = None if name == "FCALL" else _known.get(sha)
    if keys is None:
        _warn(sha[:64], "its text was not seen, or does not show what it writes")
        return [flush("all", script=True), *changes(declared)]
    with contextlib.suppress(KeyError):
        _known.move_to_end(sha)
    changed, flushes = [], []
    for key in keys:
        try:
            parts = [
                it if isinstance(it, bytes) else (declared if it[0] == "KEYS" else arguments)[it[1]] for it in key.parts
            ]
        except IndexError:
            continue  # With a part missing, the script fails before it writes that key.
        if key == DECLARED:
            changed += declared
        elif key.is_whole:
            changed.append(b"".join(parts))
        elif parts:
            flushes.append(flush_prefix(b"".join(parts)))
        else:
            _warn(sha, "its text does not show which keys it writes")
            changed += declared
            flushes.append(flush(script=True))
    return flushes + changes(changed)


@functools.lru_cache(maxsize=_MAX_SCRIPTS)
def _warn(script: bytes, why: str) -> None:
    _log.warning("each run of the Redis script %s puts all keys in doubt, since %s", script.decode("latin-1"), why)
