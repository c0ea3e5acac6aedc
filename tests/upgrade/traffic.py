"""The application's clients in one namespace. They make one request at a time, so each key has one writer."""

import http.client
import json
import threading
from collections import Counter
from typing import Any

from cluster import Cluster, direct
from scenario import FLOWING, has_state

INTERVAL = 0.15
TIMEOUT = 10


class Traffic:
    def __init__(self, cluster: Cluster, namespace: str) -> None:
        address = cluster.call("GET", f"/api/v1/namespaces/{namespace}/services/app")["spec"]["clusterIP"]
        self.url = f"http://{address}:8000"
        self.requests = 0
        self.failures: list[str] = []
        # Both are by the name that the operations have.
        self.right: Counter[str] = Counter()
        self.wrong: Counter[str] = Counter()
        self._turn = threading.Lock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._flow, daemon=True)

    def is_served(self) -> bool:
        self._post([])
        return True

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def read(self, *names: str, wrong: bool = False) -> None:
        """One request, which makes a check for each name."""
        with self._turn:
            self.requests += 1
            value = self.requests
            # A violation leaves its key doubtful, so it has a key of its own.
            key = f"wrong-{value}" if wrong else f"key-{value % 16}"
            puts = [(f"{name}.put", {"key": key, "value": value}, None) for name in names if has_state(name)]
            result = {"value": -value if wrong else value}
            gets = [(f"{name}.get", {"key": key, "expected": value}, result) for name in names]
            (self.wrong if wrong else self.right).update(names)
            try:
                self._post(puts + gets)
            except (OSError, http.client.HTTPException) as error:
                self.failures.append(f"request {value}: {error!r}")

    def _post(self, operations: list[Any]) -> None:
        direct.open(self.url, json.dumps(operations).encode(), TIMEOUT).close()

    def _flow(self) -> None:
        while not self._stopped.wait(INTERVAL):
            self.read(*FLOWING)
