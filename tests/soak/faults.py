"""Injects faults, and records when each really began and ended."""

import base64
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from cast import SYSTEM
from cluster import ROOT, Cluster, Container, run, wait_for
from ledger import Fault, Ledger
from load import Clients
from schedule import Planned
from stage import bundle_path

LINK_PORT, FEED_PORT, API_PORT = 9443, 9444, 6443


class Injector:
    def __init__(self, cluster: Cluster, ledger: Ledger, clients: Clients, answering: threading.Event) -> None:
        self.cluster, self.ledger, self.clients, self.answering = cluster, ledger, clients, answering
        self.operators = cluster.operators()

    def inject(self, fault: Planned) -> None:
        try:
            act = self._prepare(fault.kind, fault.target, fault.seconds)
            start = time.time()
            act()
            self.ledger.faults.append(Fault(fault.kind, fault.target, start, time.time()))
        except Exception as error:  # It has a thread of its own, which would end unnoticed.
            self.ledger.mishaps.append(f"{fault.kind} {fault.target} at {fault.at:.0f} s: {error!r}")

    def _prepare(self, kind: str, target: str, seconds: float) -> Callable[[], object]:
        """Any wait for the target is here, so that it is no part of the fault."""
        match kind.split("-"):
            case ["kill", whom]:
                victims = self._victims(whom, target)
                return lambda: send(signal.SIGKILL, victims)
            case ["freeze", whom]:
                victims = self._victims(whom, target)
                return lambda: freeze(victims, seconds)
            case ["replace", _]:
                path = "/api/v1/namespaces/{}/pods/{}".format(*target.split("/"))
                return lambda: self.cluster.insist("DELETE", path)
            case ["restart", "api"]:
                return lambda: restart_api(seconds)
            case ["cut", "leader", "from", "api"]:
                leader = self._container(self._leader())
                return lambda: cut(leader.address, API_PORT, seconds)
            case ["cut", what]:
                address = self._container(target).address
                return lambda: cut(address, LINK_PORT if what == "link" else FEED_PORT, seconds)
            case ["stall", "otlp"]:
                return lambda: self._stall(seconds)
            case ["flood" | "costly"]:
                return lambda: self._burden(target, kind, seconds)
            case ["renew", "authority"]:
                return self._age_authority
            case ["edit"]:
                return lambda: self._edit(target)
            case ["reword"]:
                return lambda: self.reword(target)
        raise ValueError(f"no fault is named {kind}")

    def _container(self, pod: str, app: bool = False) -> Container:
        return wait_for(f"a container of {pod}", lambda: self.cluster.find(pod, app), 40)

    def _leader(self) -> str:
        def leader() -> str | None:
            recent = (it for it in self.ledger.readings[-40:] if it.time > time.time() - 2)
            return next((it.pod for it in recent if it.values.get("leader")), None)

        return wait_for("a leader", leader, 40)

    def _victims(self, whom: str, target: str) -> list[Container]:
        pods = self.operators if whom == "operators" else [self._leader() if whom == "leader" else target]
        victims = [self._container(pod, app=whom == "app") for pod in pods]
        if whom == "app":
            # The worst moment: others can read a write that Telltale has not heard of.
            threading.Thread(target=self.clients.work, args=[target, "", 0.6], daemon=True).start()
            time.sleep(0.3)
        return victims

    def _stall(self, seconds: float) -> None:
        self.answering.clear()
        time.sleep(seconds)
        self.answering.set()

    def _burden(self, pod: str, kind: str, seconds: float) -> None:
        self.clients.post(pod, f"/{kind}?seconds={seconds}")
        time.sleep(seconds)

    def _age_authority(self) -> None:
        """Swaps its certificate for one that is due, and waits for the operator to renew that."""
        path = f"/api/v1/namespaces/{SYSTEM}/secrets/telltale"
        with tempfile.NamedTemporaryFile() as key:
            Path(key.name).write_bytes(base64.b64decode(self.cluster.insist("GET", path)["data"]["ca.key"]))
            pem = run("openssl", "req", "-x509", "-days", "30", "-key", key.name, "-subj", "/CN=Telltale CA")
        aged = base64.b64encode(pem.encode()).decode()
        self.cluster.insist("PATCH", path, {"data": {"ca.crt": aged}})
        wait_for("a new authority", lambda: self.cluster.call("GET", path)["data"]["ca.crt"] != aged)

    def _edit(self, bundle: str) -> None:
        """Goes round three revisions, so that some edits are new and some are reverts."""
        edit = int(self.cluster.insist("GET", bundle_path(bundle))["spec"]["params"]["edit"])
        self.cluster.insist("PATCH", bundle_path(bundle), {"spec": {"params": {"edit": str((edit + 1) % 3)}}})

    def reword(self, bundle: str) -> None:
        """It keeps the revision, so it must cost no check."""
        [checker] = self.cluster.insist("GET", bundle_path(bundle))["spec"]["checkers"]
        checker["description"] = f"Reworded at {time.time()}."
        self.cluster.insist("PATCH", bundle_path(bundle), {"spec": {"checkers": [checker]}})


def send(number: signal.Signals, victims: list[Container]) -> None:
    for victim in victims:
        os.kill(victim.pid, number)


def freeze(victims: list[Container], seconds: float) -> None:
    send(signal.SIGSTOP, victims)
    time.sleep(seconds)
    send(signal.SIGCONT, victims)


def restart_api(seconds: float) -> None:
    run(ROOT / "scripts/cluster", "api-server", "stop")
    time.sleep(seconds)
    run(ROOT / "scripts/cluster", "api-server", "start")


def cut(address: str, port: int, seconds: float) -> None:
    """Drops packets both ways with no word to either end, as a partition does."""
    note = f"cut-{address}-{port}"
    out, back = f"-s {address} -p tcp --dport {port}", f"-d {address} -p tcp --sport {port}"
    rules = [f"INPUT {out}", f"OUTPUT {back}", f"FORWARD {out}", f"FORWARD {back}"]

    def change(action: str) -> None:
        for rule in rules:
            run("iptables", "--wait", action, *rule.split(), "-m", "comment", "--comment", note, "-j", "DROP")

    change("--insert")
    time.sleep(seconds)
    counters = [line for line in run("iptables-save", "--counters", "--table=filter").splitlines() if note in line]
    change("--delete")
    if all(line.startswith("[0:") for line in counters):
        raise OSError("the cut dropped no packet")
