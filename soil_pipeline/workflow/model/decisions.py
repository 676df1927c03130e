"""The history of promotions. MLflow holds it, as one run for each decision."""

import json
import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd

from soil_pipeline.export import write_table
from soil_pipeline.storage import Source, fingerprint
from soil_pipeline.tracking import Run, Tracker, Version
from soil_pipeline.workflow.model.comparison import SiteScores, over_sites, site_table

log = logging.getLogger(__name__)

_TAG = "decision_of"


@dataclass(frozen=True)
class Decision:
    """Whether a version, the challenger, took the place of the champion."""

    challenger: int
    champion: int | None
    promoted: bool
    by: Literal["rule", "user"]
    reason: str
    newest: int  # The newest version that this decision settles.
    traces: str | None = None  # The fingerprint and the origin of the traces that were scored.
    origin: str | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)
    run_id: str = ""

    def __str__(self) -> str:
        if self.promoted:
            return f"Version {self.challenger} becomes the champion: {self.reason}."
        return f"Version {self.champion} stays the champion over version {self.challenger}: {self.reason}."

    def score_table(self) -> pd.DataFrame:
        """The comparison that the decision rests on."""
        names = {
            "challenger": f"version {self.challenger} (challenger)",
            "champion": f"version {self.champion} (champion before)",
            "curve": "curve",
        }
        metrics = self.metrics
        rows = [
            (name, self.origin, int(metrics[f"{model}_n"]), metrics.get(f"{model}_r2"), metrics[f"{model}_rmse"])
            for model, name in names.items()
            if f"{model}_rmse" in metrics
        ]
        return pd.DataFrame(rows, columns=["model", "origin", "n", "r2", "rmse"])


def history(tracker: Tracker) -> list[Decision]:
    """Oldest first."""
    return [
        Decision(
            **{name: json.loads(text) for name, text in run.params.items()}, metrics=run.metrics, run_id=run.run_id
        )
        for run in tracker.tagged(_TAG, tracker.settings.model_name)
    ]


def enact(
    tracker: Tracker,
    decision: Decision,
    challenger: Version,
    scores: Mapping[str, SiteScores],
    sources: Sequence[Source] = (),
) -> None:
    """Carries the decision out, and logs it with the scores that it rests on."""
    name = tracker.settings.model_name
    if decision.promoted:
        tracker.set_champion(name, challenger)
    metrics = {
        f"{model}_{metric}": value
        for model, sites in scores.items()
        if sites
        for metric, value in over_sites(sites)._asdict().items()
    }
    facts = {key: json.dumps(value) for key, value in asdict(decision).items() if key not in ("metrics", "run_id")}
    with tempfile.TemporaryDirectory() as scratch:
        write_table(site_table(scores), by_site := Path(scratch) / "sites.csv")
        run = Run(
            f"promotion of version {challenger.number}",
            fingerprint(name, len(history(tracker)), facts),
            sources or [Source(f"models:/{name}/{challenger.number}", challenger.fingerprint)],
            facts,
            metrics,
            tags={_TAG: name, "mlflow.note.content": str(decision)},
            files=[by_site] if metrics else [],
            builds_on=f"models:/{name}/{challenger.number}",
        )
        tracker.log(run)
    tracker.describe(name, challenger, str(decision))
    log.info("%s", decision)
