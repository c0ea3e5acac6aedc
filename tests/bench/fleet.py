"""The real operator in the throwaway cluster, and sidecars simulated on the real link.

Their pods are real objects with real tokens, which no scheduler places.
"""

import asyncio
import contextlib
import http.client
import json
import os
import resource
import ssl
import time
from collections.abc import Iterator
from pathlib import Path

from rig import Json, Rig, Row, bench_bundle, bench_checker, free_port, peak_memory, serving, until
from websockets.asyncio.client import ClientConnection, connect

SIDECARS = 2_000
CHECKERS = 10
ROUNDS = 5
NAMESPACE, SYSTEM = "bench", "telltale-system"
REPORT_SECONDS = 0.5
TELLTALE = f"/apis/telltale.dev/v1alpha1/namespaces/{NAMESPACE}"
BUNDLES = f"{TELLTALE}/checkerbundles"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"


class Api:
    """The API server, through `kubectl proxy`."""

    def __init__(self, port: int) -> None:
        self.port = port

    def call(self, method: str, path: str, body: Json = None) -> Json:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body and json.dumps(body), {"content-type": kind})
            response = connection.getresponse()
            if response.status >= 300:
                raise OSError(f"{method} {path}: {response.read().decode()}")
            return json.load(response)


def _deploy(api: Api) -> tuple[list[str], str]:
    """Gives each pod's token, and the certificate that sidecars are told to trust."""
    labels = {"telltale.dev/inject": "enabled"}
    api.call("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE, "labels": labels}})
    account = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/default"
    until("the namespace can have pods", lambda: api.call("GET", account))
    bundle = bench_bundle()
    bundle["spec"]["checkers"] = [bench_checker(name=f"c{number}") for number in range(CHECKERS)]
    bundle["spec"]["rollout"] = {"stages": [{"name": "live", "mode": "Alerting", "approval": "Manual"}]}
    api.call("POST", BUNDLES, bundle)
    rollouts = f"{TELLTALE}/checkerrollouts"
    until("the bundle is served", lambda: len(api.call("GET", rollouts)["items"]) == CHECKERS)
    revisions = sorted({rollout["spec"]["revision"] for rollout in api.call("GET", rollouts)["items"]})
    approval = {"apiVersion": "telltale.dev/v1alpha1", "kind": "Approval", "metadata": {"name": "bench"}}
    api.call(
        "POST",
        f"{TELLTALE}/approvals",
        approval | {"spec": {"bundle": "bench", "stage": "live", "revisions": revisions, "skipGate": True}},
    )
    tokens = []
    for number in range(SIDECARS):
        spec = {"schedulerName": "none", "containers": [{"name": "app", "image": "none"}]}
        pod = api.call("POST", PODS, {"metadata": {"name": f"p{number}", "labels": {"app": "bench"}}, "spec": spec})
        bound = {"apiVersion": "v1", "kind": "Pod", "name": f"p{number}", "uid": pod["metadata"]["uid"]}
        request = {"spec": {"audiences": ["telltale.dev"], "boundObjectRef": bound}}
        tokens.append(api.call("POST", f"{account}/token", request)["status"]["token"])
    environment = {entry["name"]: entry.get("value") for entry in pod["spec"]["initContainers"][0]["env"]}
    return tokens, environment["TELLTALE_OPERATOR_CA"]


def _leader(api: Api) -> tuple[str, int]:
    """Its address, and its process on this machine."""
    lease = api.call("GET", f"/apis/coordination.k8s.io/v1/namespaces/{SYSTEM}/leases/telltale")
    status = api.call("GET", f"/api/v1/namespaces/{SYSTEM}/pods/{lease['spec']['holderIdentity']}")["status"]
    container = status["containerStatuses"][0]["containerID"].split("//")[1]
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if container in (process / "cgroup").read_text():
                return status["podIP"], int(process.name)
    raise ProcessLookupError(container)


class Simulated:
    """Reports checks as often as a busy sidecar does, and notes when its orders change."""

    def __init__(self, connection: ClientConnection) -> None:
        self.connection = connection
        self.assignments: list[str] = []
        self.alerting = 0
        self.changed_at = 0.0

    async def obey(self) -> None:
        async for text in self.connection:
            if (message := json.loads(text))["type"] == "orders":
                self.assignments = [assignment["id"] for assignment in message["assignments"]]
                self.alerting = sum(assignment["mode"] == "Alerting" for assignment in message["assignments"])
                self.changed_at = time.monotonic()
                await self.connection.send(json.dumps({"type": "report", "loaded": {"running": self.assignments}}))

    async def report(self) -> None:
        while True:
            checks = {assignment: {"passed": 1} for assignment in self.assignments}
            await self.connection.send(json.dumps({"type": "report", "checks": checks}))
            await asyncio.sleep(REPORT_SECONDS)


async def _quarantines(api: Api, address: str, tokens: list[str], authority: str) -> list[float]:
    """The seconds that each took, from before its request to the last sidecar's orders."""
    tls, host = ssl.create_default_context(cadata=authority), f"telltale.{SYSTEM}.svc"
    fleet: list[Simulated] = []
    tasks, delays = [], []

    async def all_alert_with(count: int) -> None:
        async with asyncio.timeout(60):
            while any(sidecar.alerting != count for sidecar in fleet):
                await asyncio.sleep(0.05)

    for token in tokens:
        headers = {"authorization": f"Bearer {token}"}
        options: Json = {"server_hostname": host, "ping_interval": None, "compression": None, "proxy": None}
        fleet.append(
            Simulated(await connect(f"wss://{address}:9443/link/v1", ssl=tls, additional_headers=headers, **options))
        )
        tasks += [asyncio.create_task(fleet[-1].obey()), asyncio.create_task(fleet[-1].report())]
    await all_alert_with(CHECKERS)
    for number in range(ROUNDS):
        # So that each falls elsewhere between two of the operator's ticks.
        await asyncio.sleep(3 + number / ROUNDS)
        change = {"metadata": {"annotations": {f"quarantine.telltale.dev/c{number}": "benchmark"}}}
        began = time.monotonic()
        await asyncio.to_thread(api.call, "PATCH", f"{BUNDLES}/bench", change)
        await all_alert_with(CHECKERS - number - 1)
        delays.append(max(sidecar.changed_at for sidecar in fleet) - began)
    for task in tasks:
        task.cancel()
    return delays


def quarantine(rig: Rig) -> Iterator[Row]:
    if not os.environ.get("TELLTALE_THROWAWAY_CLUSTER"):
        raise SystemExit("error: run this with `make bench`, never on a cluster of your own")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    api = Api(free_port())
    with serving(["kubectl", "proxy", f"--port={api.port}"], rig.folder / "proxy.log"):
        until("the proxy listens", lambda: api.call("GET", "/version"))
        tokens, authority = _deploy(api)
        address, operator = _leader(api)
        delays = asyncio.run(_quarantines(api, address, tokens, authority))
        memory = peak_memory(operator)
    detail = f"the slowest of {', '.join(f'{delay:.2f}' for delay in delays)}"
    yield Row(f"From a quarantine to the last of {SIDECARS:,} sidecars", max(delays), "s", detail, 2)
    yield Row("The operator's resident memory, at its peak", memory, "MiB", f"{CHECKERS} checkers in each pod", 256)
