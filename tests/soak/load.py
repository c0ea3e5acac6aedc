"""The application's clients. Every request goes into the ledger."""

import http.client
import itertools
import random
import threading
import time
from collections.abc import Callable

from cast import ADMISSION, APPS, CHECKERS, SERVICE, SYSTEM
from cluster import Cluster, direct
from ledger import Ledger, Request
from stage import admit

INTERVAL = 0.2
TIMEOUT = 5
# Seconds between two plants in one pod. More would run into the limit on lines in the log.
PLANT_EVERY = (5, 11)


class Clients:
    def __init__(self, cluster: Cluster, ledger: Ledger, seed: int) -> None:
        self.cluster, self.ledger, self.seed = cluster, ledger, seed
        self.addresses = {SERVICE: cluster.call("GET", "/api/v1/namespaces/busy/services/app")["spec"]["clusterIP"]}
        self.plants = threading.Event()
        self._ids = itertools.count(1)
        self._stopped = threading.Event()
        self._threads = [threading.Thread(target=self._use, args=[it], daemon=True) for it in (*APPS, SERVICE)]
        self._threads.append(threading.Thread(target=self._create_pods, daemon=True))

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopped.set()
        for thread in self._threads:
            thread.join()

    def post(self, target: str, path: str) -> str:
        """Gives the pod that answered."""
        # A replaced pod has a new address, and a dead container leaves its pod's as it was.
        if target != SERVICE and (container := self.cluster.find(target, app=True)):
            self.addresses[target] = container.address
        with direct.open(f"http://{self.addresses[target]}:8000{path}", b"", TIMEOUT) as reply:
            return str(reply.headers["Pod"])

    def work(self, target: str, plant: str = "", linger: float = 0) -> None:
        self._record(target, plant, lambda id: self.post(target, f"/work?id={id}&plant={plant}&linger={linger}"))

    def _record(self, target: str, plant: str, attempt: Callable[[int], str]) -> None:
        id, start, error, served_by = next(self._ids), time.time(), "", ""
        try:
            served_by = attempt(id)
        except (OSError, http.client.HTTPException) as cause:
            error = repr(cause)
        self.ledger.requests.append(Request(id, target, start, time.time(), plant, error, served_by))

    def _use(self, target: str) -> None:
        rng, checkers = random.Random(f"{self.seed} {target}"), itertools.cycle(CHECKERS)
        plant_at = 0.0
        while not self._stopped.wait(INTERVAL * rng.uniform(0.5, 1.5)):
            if target != SERVICE and self.plants.is_set() and time.time() > plant_at:
                plant_at = time.time() + rng.uniform(*PLANT_EVERY)
                self.work(target, next(checkers))
            else:
                self.work(target)

    def _create_pods(self) -> None:
        while not self._stopped.wait(1):
            self._record(ADMISSION, "", lambda _: SYSTEM if admit(self.cluster, "calm") else "")
