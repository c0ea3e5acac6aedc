"""What etcd's replies show of keys: each fact says that a key was so from revision `mod` to revision `at`."""

from __future__ import annotations

import hashlib
from typing import Any

Json = dict[str, Any]

# etcd's default limit on the operations in a transaction. It bounds what one event costs to send and to check.
MAX_FACTS = 128
_AFTER_EVERY_KEY = "\u0100"


def origin(response: Any, cluster: str) -> Json:
    """What every `ok` result starts from."""
    header = response.header
    return {
        "cluster": f"{cluster}{header.cluster_id:x}",
        "member": f"{header.member_id:x}",
        "revision": header.revision,
        "term": header.raft_term,
    }


def exists(key: bytes, mod: int, at: int) -> Json:
    return {"key": text(key), "exists": True, "mod": mod, "at": at}


def present(kv: Any, at: int) -> Json:
    return {**listed(kv, at), "lease": kv.lease, "value": digest(kv.value)}


def listed(kv: Any, at: int) -> Json:
    """From a keys-only read. etcd 3.7 leaves the lease out of those, so 0 may mean any."""
    details = without_defaults(created=kv.create_revision, version=kv.version, lease=kv.lease)
    return {**exists(kv.key, kv.mod_revision, at), **details}


def absent(key: bytes, at: int) -> Json:
    """The key was absent for an unknown time."""
    return {"key": text(key), "exists": False, "mod": 0, "at": at}


def deleted(key: bytes, revision: int) -> Json:
    return {**absent(key, revision), "mod": revision}


def without_defaults(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}


def key_range(request: Any) -> Json:
    key = text(request.key or b"\0")
    return {
        "key": key,
        "end": _AFTER_EVERY_KEY if request.range_end == b"\0" else text(request.range_end) or key + "\0",
    }


def text(key: bytes) -> str:
    """One character for each byte, so that keys compare as they do in etcd."""
    return key.decode("latin-1")


def digest(value: bytes) -> str:
    return hashlib.sha256(value).hexdigest()[:16]
