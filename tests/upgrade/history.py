"""Installs the release, and brings each checker into its state under it."""

from pathlib import Path

from api import Api, apply, helm
from cluster import ROOT, run, wait_for
from scenario import BUNDLES, INCUMBENTS, NAMESPACES, PRODUCTION, QUARANTINED, STAGING, Json, bundle
from traffic import Traffic

HERE = Path(__file__).parent
RELEASE_TAG = "release"
# Too few for any gate here.
FEW = 7


def install(api: Api, release: Path) -> None:
    run(ROOT / "scripts/cluster", "load", release / "image.tar")
    helm(
        "install", release / "source/charts/telltale", "--create-namespace", "--wait", f"--set=image.tag={RELEASE_TAG}"
    )
    consent = {f"telltale.dev/allow-{what}-from": STAGING for what in ("bundles", "alerting")}
    for namespace, annotations in (STAGING, {}), (PRODUCTION, consent):
        metadata = {"name": namespace, "labels": {"telltale.dev/inject": "enabled"}, "annotations": annotations}
        api.call("POST", "/api/v1/namespaces", {"metadata": metadata})
    apply(*map(bundle, BUNDLES))
    wait_for("both operators to inject", lambda: all(api.would_inject(it) for it in NAMESPACES * 10))
    for namespace in NAMESPACES:
        for name, source in ("code", HERE / "reporter.py"), ("client", release / "source/clients/python/src/telltale"):
            run("kubectl", "create", "configmap", name, f"--namespace={namespace}", f"--from-file={source}")
        run("kubectl", "apply", f"--namespace={namespace}", f"--filename={HERE / 'reporter.yaml'}")
    for namespace in NAMESPACES:
        run("kubectl", "rollout", "status", "deployment/app", f"--namespace={namespace}", "--timeout=3m")


class History:
    def __init__(self, api: Api, traffic: dict[str, Traffic]) -> None:
        self.api, self.traffic = api, traffic

    def make(self) -> None:
        self._promote()
        self._edit()
        self._soak()
        self._page()
        self._hold_back()
        self._store_counts()

    def violate(self, namespace: str, checker: str, ops: str = "") -> Json:
        """Gives the Finding's record once it has the violation. A gap can make a try inconclusive."""

        def count() -> int:
            return sum(it["status"]["violations"] for it in self.api.stored().records(checker))

        before = count()
        for _ in range(6):
            self.traffic[namespace].read(ops or checker, wrong=True)
            try:
                wait_for("", lambda: count() > before, 25)
            except TimeoutError:
                continue
            return self.api.stored().records(checker)[-1]
        raise TimeoutError(f"no violation of {checker} in {namespace} was counted")

    def await_sample(self, record: Json) -> None:
        wait_for(
            f"a sample in {record['name']}", lambda: self.api.stored().finding_status(record["name"]).get("samples")
        )

    def await_all(self, what: str, checkers: tuple[str, ...], field: str, value: str) -> None:
        def holds() -> bool:
            stored = self.api.stored()
            return all(stored.status(it).get(field) == value for it in checkers)

        wait_for(what, holds, 180)

    def _promote(self) -> None:
        self.await_all("the promotions", BUNDLES["paging"], "mode", "Alerting")
        self.api.approve("approved")
        self.await_all("the Approval", ("approved",), "mode", "Alerting")
        wait_for("a checker to await approval", lambda: self.api.stored().newest("awaiting")["proven"])

    def _edit(self) -> None:
        """Leaves an incumbent that pages, a retired revision, and a successor in staging."""
        for edit in 1, 2:
            apply(bundle("paging", edit))
            wait_for("the edit", lambda: all(self._has_edit(it, edit) for it in INCUMBENTS))  # noqa: B023

    def _has_edit(self, checker: str, edit: int) -> bool:
        stored = self.api.stored()
        return f"{checker}-{edit}.get" in str(stored.newest(checker)) and "incumbent" in stored.status(checker)

    def _soak(self) -> None:
        for _ in range(FEW):
            self.traffic[STAGING].read("idle", "unreviewed")
        self._violate_and_judge(STAGING, "idle", "TruePositive", "FalsePositive")
        for checker in "idle", "unreviewed":
            self.await_sample(self.violate(STAGING, checker))

    def _page(self) -> None:
        self.await_sample(self.violate(PRODUCTION, "firing"))
        self._violate_and_judge(PRODUCTION, "judged", "TruePositive", "FalsePositive")
        self._violate_and_judge(PRODUCTION, "noisy", "FalsePositive", "FalsePositive")
        self.api.annotate("paging", {"quarantine.telltale.dev/stopped": "asked for"})
        self.await_all("the quarantines", QUARANTINED, "phase", "Quarantined")

    def _violate_and_judge(self, namespace: str, checker: str, *verdicts: str) -> None:
        for verdict in verdicts:
            record = self.violate(namespace, checker)
            self.await_sample(record)
            self.api.judge(record, verdict)
            wait_for(f"the verdict on {checker}", lambda: self.api.stored().records(checker)[-1]["filed"])

    def _hold_back(self) -> None:
        def samples(checker: str) -> int:
            return len(self.api.stored().records(checker)[0]["status"].get("samples", []))

        record = self.violate(PRODUCTION, "lagging")
        self.await_sample(record)
        self.api.hold_findings(record["name"])
        for checker in "lagging", "unfiled":
            self.violate(PRODUCTION, checker)
        wait_for("samples that no Finding has", lambda: (samples("lagging"), samples("unfiled")) == (2, 1))

    def _store_counts(self) -> None:
        wait_for("a Finding to close by itself", lambda: self.api.stored().records("unreviewed")[0]["filed"])
        wait_for(
            "the counts", lambda: all(self.api.stored().passed(it, STAGING) == FEW for it in ("idle", "unreviewed"))
        )
        wait_for("a count of the soak", lambda: self.api.stored().passed("busy", STAGING))
        wait_for("checks in production", lambda: all(self._is_checked(it) for it in BUNDLES["paging"]))

    def _is_checked(self, checker: str) -> bool:
        """Until then its stored evidence has fewer items than it is about to have."""
        status = self.api.stored().status(checker)
        evidence = status["incumbent" if checker in INCUMBENTS else "newest"]["evidence"]
        return any(it["namespace"] == PRODUCTION and "firstCheckAt" in it for it in evidence)
