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

_TAG, _REGISTERED_AT = "decision_of", "model_registered_at"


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

    @property
    def title(self) -> str:
        if self.promoted:
            return f"promotion of version {self.challenger}"
        return f"refusal of version {self.challenger}"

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
    name = tracker.settings.model_name
    registered_at = tracker.registered_at(name)
    return [
        Decision(
            **{name: json.loads(text) for name, text in run.params.items()}, metrics=run.metrics, run_id=run.run_id
        )
        for run in tracker.tagged(_TAG, name)
        if run.tags.get(_REGISTERED_AT, registered_at) == registered_at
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
    registered_at = tracker.registered_at(name)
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
            decision.title,
            fingerprint(name, registered_at, len(history(tracker)), facts),
            sources or [Source(f"models:/{name}/{challenger.number}", challenger.fingerprint)],
            facts,
            metrics,
            tags={_TAG: name, _REGISTERED_AT: registered_at},
            note=str(decision),
            files=[by_site] if metrics else [],
            builds_on=f"models:/{name}/{challenger.number}",
        )
        tracker.log(run)
    _note_standings(tracker, decision)
    log.info("%s", decision)


def _note_standings(tracker: Tracker, decision: Decision) -> None:
    """In words that stay true, whichever version is the champion later on."""
    name, standings = tracker.settings.model_name, dict[int | None, str]()
    if decision.promoted:
        standings[decision.champion] = f"Replaced by version {decision.challenger}: {decision.reason}."
        standings[decision.challenger] = f"Promoted: {decision.reason}."
    else:
        standings[decision.challenger] = f"Lost to version {decision.champion}: {decision.reason}."
    for version in tracker.versions(name):
        if version.number in standings:
            tracker.set_standing(name, version, standings[version.number])
