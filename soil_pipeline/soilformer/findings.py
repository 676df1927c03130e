"""The scores and tables that are stored beside a model. Reading them needs no torch."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

import pandas as pd

CARD, WEIGHTS = "soilformer.json", "soilformer.safetensors"
MOST_SHOWN = 40

# How values go missing: single cells, a column in all the rows of a site, or cells of a site's only sample.
Pattern = Literal["cells", "column", "alone"]
SUFFIXES: dict[Pattern, str] = {"cells": "", "column": "_column", "alone": "_alone"}  # Of each pattern's scores.


@dataclass(frozen=True)
class Findings:
    scores: pd.DataFrame  # A row for each feature.
    held_out: pd.DataFrame  # A sample of the numbers that were hidden at held-out sites.
    interactions: pd.DataFrame
    losses: pd.DataFrame  # `loss`, by step.

    @property
    def summary(self) -> dict[str, float]:
        """Means over the features. An error ratio is the model's error over the baseline's."""
        baseline = self.scores["baseline_error"].where(self.scores["baseline_error"] > 0)
        ratios = {f"error_ratio{end}": self.scores[f"error{end}"] / baseline for end in SUFFIXES.values()}
        covers = {f"coverage{end}": self.scores[f"coverage{end}"] for end in SUFFIXES.values()}
        return {name: float(values.mean()) for name, values in (ratios | covers).items()}

    @property
    def shown_scores(self) -> pd.DataFrame:
        """The scores of the best filled features."""
        scores = self.scores.dropna(subset="cells").astype({"cells": int})
        return scores[scores.index.isin(scores["cells"].nlargest(MOST_SHOWN).index)]

    @property
    def metrics(self) -> dict[str, float]:
        """The summary and the shown scores, under names that MLflow takes."""
        return self.summary | {
            f"{score}/" + re.sub(r"\W", "_", str(feature), flags=re.ASCII)[:200]: float(value)
            for score, values in self.shown_scores.items()
            for feature, value in values.items()
        }

    def save(self, folder: Path) -> None:
        for part in fields(self):
            getattr(self, part.name).to_parquet(folder / f"{part.name}.parquet")

    @classmethod
    def load(cls, folder: Path) -> "Findings":
        return cls(*(pd.read_parquet(folder / f"{part.name}.parquet") for part in fields(cls)))


FILES = (CARD, WEIGHTS, *(f"{part.name}.parquet" for part in fields(Findings)))
