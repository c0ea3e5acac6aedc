"""Who takes part. A pod is named NAMESPACE/NAME, and a bundle NAMESPACE-CHECKER."""

SYSTEM = "telltale-system"
REPLICAS = {"busy": 3, "calm": 1, "strained": 1}

# Its processes are never killed, so that a slow leak has time to show.
VETERAN = "busy/app-0"
MORTALS = ("busy/app-1", "busy/app-2")
BUSY = (VETERAN, *MORTALS)
# No fault is aimed at it.
CALM = "calm/app-0"
# It bears the floods, the costly checker, and keys that never stop growing.
STRAINED = "strained/app-0"
APPS = (*BUSY, CALM, STRAINED)
SERVICE = "busy/service"
ADMISSION = "admission"
SHARDS = (f"{SYSTEM}/telltale-aggregator-0", f"{SYSTEM}/telltale-aggregator-1")

POD_CHECKERS = ("register", "reply")
CHECKERS = (*POD_CHECKERS, "shared")
BUNDLES = tuple(f"{namespace}-{checker}" for namespace in REPLICAS for checker in CHECKERS)

# As in checkers.yaml and the chart's values.
REPLY_DEADLINE = 2.0
SIDECAR_MEMORY_LIMIT = 128 << 20


def namespace_of(name: str) -> str:
    """Of a pod or a bundle."""
    return name.partition("/" if "/" in name else "-")[0]
