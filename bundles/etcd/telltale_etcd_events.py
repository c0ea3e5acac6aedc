"""Turns etcd's calls, their responses and their errors into the events that README.md lists."""

from __future__ import annotations

from typing import Any

import telltale_etcd_facts as facts
import telltale_etcd_kv as kv
from telltale_etcd_facts import MAX_FACTS, Json

_KV_CALLS = ("Range", "Put", "DeleteRange", "Txn")
# The locks and elections that the server runs for a client. Their replies do not tell what they wrote, or when.
RECIPES = ("Lock", "Unlock", "Campaign", "Proclaim", "Resign")
_MODELLED = {
    "etcdserverpb.KV": (*_KV_CALLS, "Compact"),
    "etcdserverpb.Watch": ("Watch",),
    "etcdserverpb.Lease": ("LeaseGrant", "LeaseKeepAlive", "LeaseTimeToLive", "LeaseRevoke", "LeaseLeases"),
    "etcdserverpb.Maintenance": ("Status", "HashKV"),
    "v3lockpb.Lock": ("Lock", "Unlock"),
    "v3electionpb.Election": ("Campaign", "Proclaim", "Resign"),
}
_ADMINISTRATION = ("/etcdserverpb.Auth/", "/etcdserverpb.Cluster/", "/etcdserverpb.Maintenance/", "/grpc.")
_OTHER_READS = ("/etcdserverpb.KV/RangeStream", "/v3electionpb.Election/Leader", "/v3electionpb.Election/Observe")
# RESOURCE_EXHAUSTED is not here: etcd applies the write that fills its quota, and then says that it is full.
_REFUSALS = {
    "FAILED_PRECONDITION",
    "INVALID_ARGUMENT",
    "NOT_FOUND",
    "OUT_OF_RANGE",
    "PERMISSION_DENIED",
    "UNAUTHENTICATED",
}
# The ends of etcd's messages, and the `reason` for each. Other text is left out, since it may quote a request.
_REASONS = {
    "required revision has been compacted": "compacted",
    "required revision is a future revision": "future revision",
    "requested lease not found": "lease not found",
}


def modelled_call(method: str) -> str | None:
    """Gives `Put` for `/etcdserverpb.KV/Put`."""
    service, _, call = method.lstrip("/").partition("/")
    return call if call in _MODELLED.get(service, ()) else None


def harmless_kind(method: str) -> str | None:
    """The name under which a call is counted, if it changes no key and ends no lease."""
    if method.startswith(_ADMINISTRATION):
        return "etcd calls about users, members and health"
    return "etcd reads that are not modelled" if method in _OTHER_READS else None


def describe_request(call: str, request: Any) -> tuple[str, Json]:
    """Gives the `op` and the `args`."""
    if call in _KV_CALLS:
        return kv.describe_request(call, request)
    if call in RECIPES:
        return "etcd.write", {"call": "other", "puts": [], "removes": [], "ranges": [], **_recipe(call, request)}
    if call in ("Compact", "HashKV"):
        return "etcd.compact" if call == "Compact" else "etcd.hash", {"call": call, "revision": request.revision}
    if call in ("Status", "LeaseLeases"):
        return "etcd.status" if call == "Status" else "etcd.leases", {"call": call}
    return "etcd.revoke" if call == "LeaseRevoke" else "etcd.lease", {"call": call, "lease": request.ID}


def describe_response(call: str, request: Any, response: Any, cluster: str) -> Json:
    result = facts.origin(response, cluster)
    if call in _KV_CALLS:
        result.update(kv.describe_response(call, request, response))
    elif call in ("LeaseGrant", "LeaseKeepAlive"):
        result.update(lease=response.ID, ttl=response.TTL)
    elif call == "LeaseTimeToLive":
        keys = [facts.text(key) for key in response.keys[:MAX_FACTS]]
        result.update(lease=response.ID, ttl=response.TTL, granted=response.grantedTTL, keys=keys)
    elif call == "LeaseLeases":
        result.update(leases=[lease.ID for lease in response.leases[:MAX_FACTS]], count=len(response.leases))
    elif call == "Status":
        result.update(leader=f"{response.leader:x}", index=response.raftIndex)
    elif call == "HashKV":
        result.update(hash=response.hash, compacted=response.compact_revision)
    return result


def describe_refusal(error: Any) -> Json | None:
    """The `result`, if the error says that nothing was done."""
    if error.code().name not in _REFUSALS:
        return None
    message = error.details() or ""
    reason = next((reason for end, reason in _REASONS.items() if message.endswith(end)), None)
    return facts.without_defaults(error=error.code().name, reason=reason)


def _recipe(call: str, request: Any) -> Json:
    """All that the call may do."""
    if call in ("Lock", "Campaign"):
        # It puts a key that is named after the lease, and deletes that if it gives up.
        name = facts.text(request.name)
        puts = [{"key": f"{name}/{request.lease:x}", "value": None}]
        return {"puts": puts, "ranges": [{"key": f"{name}/", "end": f"{name}0"}]}
    if call == "Unlock":
        return {"removes": [facts.text(request.key)]}
    key = facts.text(request.leader.key)
    return {"puts": [{"key": key, "value": None}], "removes": [key]}
