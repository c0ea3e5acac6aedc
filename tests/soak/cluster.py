"""The throwaway cluster of scripts/cluster, from inside: its API, and its containers as the node sees them."""

import contextlib
import json
import os
import ssl
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
NODE_IP = "10.200.0.1"
TELLTALE = "/apis/telltale.dev/v1alpha1"
T = TypeVar("T")
# It goes through no proxy, whatever the environment says.
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def run(*command: str | Path, stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, text=True, capture_output=True, check=False)
    if done.returncode:
        raise OSError(f"{' '.join(map(str, command))} failed: {done.stderr.strip()}")
    return done.stdout


def wait_for(what: str, attempt: Callable[[], T | None], seconds: float = 120) -> T:
    """Tries until it gives something true."""
    deadline, cause = time.time() + seconds, ""
    while time.time() < deadline:
        try:
            if found := attempt():
                return found
        except OSError as error:
            cause = f": {error}"
        time.sleep(0.25)
    raise TimeoutError(f"gave up waiting for {what}{cause}")


@dataclass(frozen=True)
class Container:
    id: str
    pod: str
    name: str
    pid: int
    address: str


class Cluster:
    def __init__(self) -> None:
        self.state = Path(os.environ["KUBECONFIG"]).parent
        tls = ssl.create_default_context(cafile=self.state / "pki/ca.crt")
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        tls.load_cert_chain(self.state / "pki/admin.crt", self.state / "pki/admin.key")
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        self._opener = urllib.request.build_opener(*handlers)
        self._known: dict[str, Container] = {}

    def call(self, method: str, path: str, body: Any = None) -> Any:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"https://127.0.0.1:6443{path}", data, {"Content-Type": kind}, method=method)
        try:
            with self._opener.open(request, timeout=10) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            raise OSError(f"{method} {path}: {error.code} {error.read().decode()}") from None

    def insist(self, method: str, path: str, body: Any = None) -> Any:
        """Waits out an API server that is down."""
        return wait_for("the API server", lambda: self.call(method, path, body), 60)

    def containers(self) -> list[Container]:
        """Read from containerd's files, which are there while the API server is not."""
        running = []
        for task in (self.state / "containerd/state/io.containerd.runtime.v2.task/k8s.io").iterdir():
            with contextlib.suppress(OSError, ValueError, KeyError):
                container = self._known.get(task.name) or self._known.setdefault(task.name, self._describe(task))
                if container.name and task.name in Path(f"/proc/{container.pid}/cgroup").read_text():
                    running.append(container)
        return running

    def _describe(self, task: Path) -> Container:
        notes = json.loads((task / "config.json").read_text())["annotations"]
        sandbox, namespace, pod = (notes[f"io.kubernetes.cri.sandbox-{part}"] for part in ("id", "namespace", "name"))
        addresses = {lease.read_text().split()[0]: lease.name for lease in self.state.glob("ipam/*/10.*")}
        name, pid = notes.get("io.kubernetes.cri.container-name", ""), int((task / "init.pid").read_text())
        return Container(task.name, f"{namespace}/{pod}", name, pid, addresses[sandbox])

    def find(self, pod: str, app: bool = False) -> Container | None:
        """Telltale's container in a pod, or the application's."""
        return next((it for it in self.containers() if it.pod == pod and (it.name == "app") == app), None)

    def operators(self) -> list[str]:
        return sorted({it.pod for it in self.containers() if it.name == "operator"})
