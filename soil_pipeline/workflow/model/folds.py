"""A model that was trained on a split, stored with its scores and test predictions."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pandas as pd

from soil_pipeline.channels import PROPERTIES
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.flux.validation.metrics import Score, mean_score
from soil_pipeline.flux.validation.splits import Scheme, Split, Splitter
from soil_pipeline.home import Home
from soil_pipeline.storage import keep_if_whole, verify
from soil_pipeline.workflow.record.trace_store import StoredTraces
from soil_pipeline.workflow.stored import FOLDS, MODELS, get_or_build

if TYPE_CHECKING:
    from soil_pipeline.flux.model import FluxModel
    from soil_pipeline.flux.validation.evaluation import Evaluation


SCORES_FILE = "scores.parquet"
SITE_COLUMNS = ["site", "lat", "lon", *PROPERTIES]


@dataclass(frozen=True)
class Result:
    """Where the result of one split belongs. It may not exist yet."""

    scheme: str
    fold: str
    settings: ModelSettings
    folder: Path

    @classmethod
    def of(cls, home: Home, stored: StoredTraces, scheme: str, fold: str, settings: ModelSettings) -> "Result":
        stage = MODELS if scheme == "final" else FOLDS
        return cls(scheme, fold, settings, stage.folder(home, stored.fingerprint, scheme, fold, settings))

    def split(self, splitter: Splitter) -> Split:
        return splitter.final() if self.scheme == "final" else splitter.split(cast(Scheme, self.scheme), self.fold)

    @property
    def exists(self) -> bool:
        return keep_if_whole(self.folder)

    @cached_property
    def model(self) -> "FluxModel":
        return load_model(self.folder)

    @cached_property
    def site_scores(self) -> pd.DataFrame:
        verify(self.folder)
        return pd.read_parquet(self.folder / SCORES_FILE)

    @cached_property
    def scores(self) -> dict[str, Score]:
        """Each model's mean score over the test sites. Ours is `lstm`."""
        rows = self.site_scores.groupby("model", sort=False)[list(Score._fields)]
        return {str(name): mean_score([Score(*row) for row in table.itertuples(index=False)]) for name, table in rows}

    def predictions(self) -> pd.DataFrame:
        verify(self.folder)
        return pd.read_parquet(self.folder / "predictions.parquet")

    @property
    def curves(self) -> list[list[list[float]]]:
        """For each member and check: step, training loss, validation loss."""
        return json.loads((self.folder / "model.json").read_text())["curves"]


def metric_name(model: str, metric: str) -> str:
    return metric if model == "lstm" else f"{model}_{metric}"


def load_model(folder: Path) -> "FluxModel":
    from soil_pipeline.flux.model import FluxModel

    verify(folder)
    return FluxModel.load(folder)


def store_result(
    result: Result, model: "FluxModel", evaluation: "Evaluation | None" = None, sites: pd.DataFrame | None = None
) -> None:
    """A model that was not trained in this home has no evaluation, and knows none of its sites."""
    from soil_pipeline.flux.validation.evaluation import Evaluation

    scores, predictions = evaluation or Evaluation.empty()

    def write(draft: Path) -> None:
        model.save(draft)
        scores.to_parquet(draft / SCORES_FILE)
        predictions.to_parquet(draft / "predictions.parquet")
        (pd.DataFrame(columns=SITE_COLUMNS) if sites is None else sites).to_parquet(draft / "sites.parquet")

    get_or_build(result.folder, write)
