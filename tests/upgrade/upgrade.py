"""Upgrades from the last release under traffic. Nothing stored may be lost, and what paged must go on paging."""

import argparse
import contextlib
import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import yaml
from api import Api, helm
from cluster import ROOT, run, wait_for
from history import RELEASE_TAG, History, install
from prometheus import Prometheus
from scenario import BUNDLE_OF, FLOWING, HELD_BACK, KINDS, NAMESPACES, PRODUCTION, QUARANTINED, STAGING, SYSTEM
from stored import Stored, finding_losses, rollout_losses, samples_in_rollouts
from traffic import Traffic

CHART = ROOT / "charts/telltale"
TAG = str(yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"])
# Each has an open Finding in production when the upgrade begins.
PAGING = ("firing", *HELD_BACK)


class Upgrade:
    def __init__(self, api: Api, prometheus: Prometheus, folder: Path) -> None:
        self.api, self.prometheus, self.folder = api, prometheus, folder
        self.traffic = {namespace: Traffic(api, namespace) for namespace in NAMESPACES}
        self.history = History(api, self.traffic)
        self.failed = False
        self._start = time.time()

    def run(self) -> None:
        self.say("Bringing the checkers into their states under the release")
        for traffic in self.traffic.values():
            wait_for("the application", traffic.is_served)
        for traffic in self.traffic.values():
            traffic.start()
        self.history.make()
        wait_for("the alerts", lambda: self.prometheus.firing() >= set(PAGING))
        since, before = int(time.time()), self.save("before")

        self.say("Upgrading")
        self.upgrade()
        self.compare(before)
        self.prometheus.load_rules_of(CHART)
        self.api.approve("awaiting")
        self.violate_each_kind("old")
        self.expect("the old sidecars ran throughout", self.restarts(NAMESPACES, RELEASE_TAG))

        self.say("Replacing the application's pods")
        self.replace_pods()
        self.violate_each_kind("new")
        self.finish_climb()
        self.audit(since)

    def say(self, text: str) -> None:
        print(f"{time.time() - self._start:4.0f} s  {text}")

    def save(self, name: str) -> Stored:
        stored = self.api.stored()
        (self.folder / f"{name}.json").write_text(json.dumps(asdict(stored), indent=1))
        return stored

    def expect(self, what: str, faults: Iterable[str]) -> None:
        found = list(faults)
        self.failed |= bool(found)
        self.say("\n".join([f"{'FAILED' if found else 'ok'}: {what}", *(f"          {it[:500]}" for it in found)]))

    def expect_soon(self, what: str, faults: Callable[[], Iterable[str]], seconds: float = 120) -> None:
        with contextlib.suppress(TimeoutError):
            wait_for(what, lambda: not list(faults()), seconds)
        self.expect(what, faults())

    def upgrade(self) -> None:
        # This gives the new templates the old chart's defaults, so they must do without any value that is new.
        helm("upgrade", CHART, "--reuse-values", "--dry-run=server")
        helm("upgrade", CHART, "--wait", "--reset-then-reuse-values", f"--set-string=image.tag={TAG}")
        wait_for("the old operators and shards to go", lambda: self.api.tags(SYSTEM) == {TAG})

    def compare(self, before: Stored) -> None:
        # Both show that the new operator has written the CheckerRollouts, with the Findings still held back.
        upgraded = self.api.stored()
        self.expect_soon(
            "the new operator counts the old sidecars' checks",
            lambda: (
                it for it in ("busy", *PAGING) if self.api.stored().passed(it, STAGING) <= upgraded.passed(it, STAGING)
            ),
        )
        self.expect(
            "stages, revisions, counts and quarantines are kept", rollout_losses(before, self.api.stored(), FLOWING)
        )
        self.api.release_findings()
        self.expect_soon(
            "each Finding has its verdict and all its samples", lambda: finding_losses(before, self.api.stored())
        )
        self.expect_soon("no CheckerRollout holds a sample", lambda: samples_in_rollouts(self.api.stored()))
        self.expect("moving the samples lost nothing else", rollout_losses(before, self.save("after"), FLOWING))
        # The sidecars' series alone would keep the alerts firing for five minutes.
        gauge = 'telltale_findings_open{{mode="alerting",checker="{}"}} > 0'
        self.expect_soon(
            "the new operator pages for the open Findings",
            lambda: (it for it in PAGING if not self.prometheus.query(gauge.format(it))),
        )

    def violate_each_kind(self, sidecar: str) -> None:
        checkers = [f"{kind}-{sidecar}" for kind in KINDS]
        self.expect("no checker pages before it is violated", self.prometheus.firing() & set(checkers))

        def violate(checker: str) -> None:
            ops = f"{checker}-rare" if checker.startswith("unreached") else checker
            self.history.await_sample(self.history.violate(PRODUCTION, checker, ops))

        with ThreadPoolExecutor(len(checkers) + len(QUARANTINED)) as pool:
            list(pool.map(violate, [*checkers, *QUARANTINED]))
        self.expect_soon(
            f"violations in the {sidecar} sidecars page", lambda: set(checkers) - self.prometheus.firing(), 60
        )
        stored = self.api.stored()
        self.expect("their Findings are Alerting", (it for it in checkers if not stored.violations(it, "Alerting")))
        paging = (it for it in QUARANTINED if stored.records(it)[-1]["stage"]["mode"] != "Shadow")
        self.expect("quarantined checkers do not page", {*paging, *self.prometheus.firing() & set(QUARANTINED)})

    def replace_pods(self) -> None:
        for namespace in NAMESPACES:
            run("kubectl", "rollout", "restart", "deployment/app", f"--namespace={namespace}")
        wait_for("the new sidecars", lambda: all(self.api.tags(it) == {TAG} for it in NAMESPACES), 180)

    def finish_climb(self) -> None:
        self.history.await_all("the approved checker's promotion", ("awaiting",), "phase", "Promoted")
        wait_for("its rule to have enough events", lambda: "waiting" not in self.api.stored().newest("awaiting"))
        # The status may be ahead of the sidecars.
        wait_for("it to page", lambda: self.history.violate(PRODUCTION, "awaiting")["stage"]["mode"] == "Alerting", 30)
        self.expect_soon(
            "a checker that awaited approval now pages", lambda: {"awaiting"} - self.prometheus.firing(), 60
        )

    def audit(self, since: int) -> None:
        for traffic in self.traffic.values():
            traffic.stop()
        requests = sum(it.requests for it in self.traffic.values())
        self.expect(
            f"none of {requests} requests failed", (it for each in self.traffic.values() for it in each.failures)
        )
        self.expect("no container restarted", self.restarts((*NAMESPACES, SYSTEM), TAG))
        silent = {it: self.prometheus.silent_seconds(it, since, int(time.time())) for it in PAGING}
        self.expect("the alerts fired in every second", (f"{it}: not at {at}" for it, at in silent.items() if at))
        stored = self.save("end")
        self.expect("no violation was made up, or counted twice", self.excess_violations(stored))
        self.expect("no CheckerRollout holds a new sample", samples_in_rollouts(stored))

    def excess_violations(self, stored: Stored) -> Iterable[str]:
        for checker in BUNDLE_OF:
            planted = sum(it.wrong[checker] + it.wrong[f"{checker}-rare"] for it in self.traffic.values())
            counted = stored.violations(checker, "Shadow") + stored.violations(checker, "Alerting")
            if counted > planted:
                yield f"{checker} has {counted} violations for {planted} wrong reads"

    def restarts(self, namespaces: Iterable[str], tag: str) -> Iterable[str]:
        for namespace in namespaces:
            if (tags := self.api.tags(namespace)) != {tag}:
                yield f"{namespace} runs {tags}"
            for pod in self.api.pods(namespace):
                statuses = pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])
                yield from (f"{pod['metadata']['name']}: {it['name']}" for it in statuses if it["restartCount"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="the folder that build-release has filled")
    release = parser.parse_args().release.resolve()
    if os.environ.get("TELLTALE_THROWAWAY_CLUSTER") != "1":
        parser.error("this replaces Telltale, so it runs only in a cluster of its own: use 'make upgrade'")
    folder = release / "run"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    api = Api()
    with contextlib.closing(Prometheus(folder, release / "source/charts/telltale")) as prometheus:
        try:
            install(api, release)
            upgrade = Upgrade(api, prometheus, folder)
            upgrade.run()
        finally:
            (folder / "objects.yaml").write_text(
                run("kubectl", "get", "pods,telltale", "--all-namespaces", "--output=yaml")
            )
            shutil.copytree(api.state / "pod-logs", folder / "logs")
            print(f"The objects and the logs are in {folder}")
    return upgrade.failed


if __name__ == "__main__":
    sys.exit(main())
