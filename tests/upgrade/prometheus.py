"""A real Prometheus, with the demo's configuration. It runs beside the pods, so that it takes new rules at once."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import yaml
from cluster import ROOT, direct, wait_for

ADDRESS = "127.0.0.1:9090"


class Prometheus:
    def __init__(self, folder: Path, chart: Path) -> None:
        self._rules = folder / "alerts.yaml"
        shutil.copy(chart / "files/alerts.yaml", self._rules)
        objects = yaml.safe_load_all((ROOT / "examples/monitoring/monitoring.yaml").read_text())
        config = yaml.safe_load(
            next(it for it in objects if "prometheus.yaml" in it.get("data", ()))["data"]["prometheus.yaml"]
        )
        config["rule_files"] = [self._rules.name]
        config["scrape_configs"][0]["kubernetes_sd_configs"][0]["kubeconfig_file"] = os.environ["KUBECONFIG"]
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        with (folder / "prometheus.log").open("w") as log:
            command = ["prometheus", f"--web.listen-address={ADDRESS}", "--web.enable-lifecycle"]
            self._process = subprocess.Popen([*command, "--config.file=prometheus.yaml"], cwd=folder, stderr=log)
        wait_for("Prometheus", lambda: self.query("vector(1)"))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def load_rules_of(self, chart: Path) -> None:
        shutil.copy(chart / "files/alerts.yaml", self._rules)
        direct.open(f"http://{ADDRESS}/-/reload", b"", 60).close()

    def query(self, query: str) -> Any:
        return self._get("query", query=query)

    def firing(self) -> set[str]:
        """The checkers that page."""
        return {it["metric"]["checker"] for it in self.query(_violations(".+"))}

    def silent_seconds(self, checker: str, start: int, end: int) -> list[int]:
        """The seconds after `start` at which that checker did not page."""
        series = self._get("query_range", query=_violations(checker), start=start, end=end, step=1)
        fired = {at for it in series for at, _ in it["values"]}
        return [at - start for at in range(start, end + 1) if at not in fired]

    def _get(self, path: str, **parameters: object) -> Any:
        with direct.open(f"http://{ADDRESS}/api/v1/{path}?{urlencode(parameters)}", timeout=30) as reply:
            return json.load(reply)["data"]["result"]


def _violations(checker: str) -> str:
    return f'ALERTS{{alertname="TelltaleViolation",alertstate="firing",severity="critical",checker=~"{checker}"}}'
