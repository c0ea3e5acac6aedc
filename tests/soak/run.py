"""Runs a correct application under seeded faults, and audits what Telltale made of it. See docs/reliability.md."""

import argparse
import contextlib
import os
import shutil
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import backend
from audit import audit
from cast import APPS, BUNDLES, STRAINED
from cluster import Cluster, wait_for
from effects import RECOVERY
from faults import Injector
from ledger import Fault, Ledger
from load import Clients
from observer import Observer, observed_generations, stored
from schedule import Planned, plan
from stage import set_up

# For the last events to be judged, and for the first to get past their warm-up.
SETTLE = 7


def all_have(ledger: Ledger, value: str) -> bool:
    """Whether an operator has that for every bundle."""
    return any(all(it.values.get(f"{value} {bundle}", 0) >= 1 for bundle in BUNDLES) for it in ledger.readings[-20:])


def inject_all(injector: Injector, planned: list[Planned], start: float) -> None:
    threads = []
    for fault in planned:
        time.sleep(max(0, start + fault.at - time.time()))
        print(f"{fault.at:6.0f} s  {fault.kind} {fault.target}", *[f"for {fault.seconds:.0f} s"] * (fault.seconds > 0))
        threads.append(threading.Thread(target=injector.inject, args=[fault], daemon=True))
        threads[-1].start()
    for thread in threads:
        thread.join()


def await_storing(cluster: Cluster, injector: Injector, ledger: Ledger) -> None:
    """An edit has all counts written at once. The audit judges any violation that does not come."""
    before = observed_generations(cluster)
    for bundle in BUNDLES:
        injector.reword(bundle)
    wait_for("the edits", lambda: all(now > before[it] for it, now in observed_generations(cluster).items()))
    raised = Counter(violation.bundle for violation in ledger.violations)
    with contextlib.suppress(TimeoutError):
        wait_for("", lambda: all(it.violations >= raised[it.bundle] for it in stored(cluster)), 15)
    ledger.stored = stored(cluster)


def soak(seed: int, planned: list[Planned], folder: Path) -> Ledger:
    cluster, ledger = Cluster(), Ledger()
    answering = backend.serve(ledger)
    set_up(cluster)
    clients = Clients(cluster, ledger, seed)
    wait_for("the application", lambda: all(cluster.find(pod, app=True) for pod in APPS))
    observer, injector = Observer(cluster, ledger, folder), Injector(cluster, ledger, clients, answering)
    observer.start()
    wait_for("full coverage", lambda: all_have(ledger, "coverage"))
    time.sleep(SETTLE)
    clients.start()
    wait_for("evidence", lambda: all_have(ledger, "evidence"))

    ledger.start = time.time()
    clients.plants.set()
    clients.post(STRAINED, "/grow?seconds=86400")
    inject_all(injector, planned, ledger.start)
    time.sleep(RECOVERY + 2)
    ledger.end = time.time()

    clients.stop()
    time.sleep(SETTLE)
    await_storing(cluster, injector, ledger)
    observer.stop()
    ledger.faults.append(Fault("grow", STRAINED, ledger.start, time.time()))
    return ledger


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where each seed's ledger and logs go")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--faults", type=int, help="the default is 5.5 a minute")
    parser.add_argument("--audit", action="store_true", help="run nothing, and audit the ledger that is there")
    options = parser.parse_args()
    folder = options.folder / f"seed-{options.seed}"
    if not options.audit:
        if os.environ.get("TELLTALE_THROWAWAY_CLUSTER") != "1":
            parser.error("this kills processes, so it runs only in a cluster of its own: use 'make soak'")
        try:
            planned = plan(options.seed, options.minutes * 60, options.faults or round(options.minutes * 5.5))
        except ValueError as error:
            parser.error(str(error))
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        soak(options.seed, planned, folder).save(folder / "ledger.json")
    report = audit(Ledger.open(folder / "ledger.json"))
    print(report, f"The ledger and the logs are in {folder}", sep="\n")
    return bool(report.breaches)


if __name__ == "__main__":
    sys.exit(main())
