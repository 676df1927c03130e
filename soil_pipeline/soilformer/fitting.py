"""Fits a SoilFormer to a soil table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from soil_pipeline.config.soilformer import SoilFormerSettings
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.soilformer import insight, photos
from soil_pipeline.soilformer.encoding import Encoding, raw_values
from soil_pipeline.soilformer.features import SoilTable
from soil_pipeline.soilformer.findings import Findings
from soil_pipeline.soilformer.grouping import site_codes
from soil_pipeline.soilformer.inference import Estimates
from soil_pipeline.soilformer.intervals import fit_scales
from soil_pipeline.soilformer.model import SoilFormer
from soil_pipeline.soilformer.network import Shape
from soil_pipeline.soilformer.samples import PLACE_LIKE, Samples
from soil_pipeline.soilformer.training import Member, Recipe, train

RECIPES = {
    "small": Recipe(Shape(width=48, layers=2, heads=3, key_heads=3, head_size=16), 2e-2, steps=2000),
    "published": Recipe(Shape(width=768, layers=4, heads=8, key_heads=2, head_size=128), 1e-3, steps=40_000),
}
FULL_TABLE = 125_000  # Known values. A smaller table gets fewer steps, by the cube root of its size.
FEWEST_ROWS = 20
MOST_SLOTS = 4096
KEPT_CELLS = 5000
COPIED = 0.02  # An interval this narrow is that of a value copied from a neighbour, such as a coordinate.
CURVE_POINTS = 50


def fit(table: SoilTable, settings: SoilFormerSettings, data_fingerprint: str = "") -> tuple[SoilFormer, Findings]:
    photo_columns = [feature.name for feature in table.features if feature.kind == "photo" and settings.photos]
    _refuse_unfit(table, photo_columns)
    folder = table.source if table.source.is_dir() else table.source.parent
    files = photos.photo_files(table.cells[photo_columns], folder)
    embeddings = photos.embed_rows(files, len(table.cells), settings.photo_encoder)
    projection = photos.projection(embeddings)
    encoding, values = _encode(table)
    samples = Samples(values, site_codes(table.cells, table.group), photos.project(embeddings, projection))
    samples = samples[np.isfinite(values).any(axis=1)]

    recipe = RECIPES[settings.size]
    steps = settings.steps or int(recipe.steps * np.cbrt(min(np.isfinite(values).sum() / FULL_TABLE, 1)))
    members = train(samples, encoding.slots, replace(recipe, steps=steps, members=settings.members, seed=settings.seed))
    scales, cells = _calibrate(members, encoding, samples)
    model = SoilFormer(
        [member.network for member in members],
        encoding,
        scales,
        projection,
        photo_columns if projection.size else [],
        table.group,
        settings,
        table.origin,
        data_fingerprint,
    )
    losses = pd.Series(np.mean([member.losses for member in members], axis=0), name="loss")
    stride, numbers = 1 + steps // CURVE_POINTS, cells[~cells["is_class"] & (cells["standard_half_width"] > COPIED)]
    return model, Findings(
        insight.feature_scores(cells).reindex([feature.name for feature in encoding.features]),
        numbers.iloc[:: 1 + len(numbers) // KEPT_CELLS],
        insight.interactions(model, samples),
        losses.groupby(losses.index // stride * stride).mean().to_frame(),
    )


def _refuse_unfit(table: SoilTable, photo_columns: list[str]) -> None:
    fillable = [feature for feature in table.features if feature.length]
    if (rows := len(table.cells[[feature.name for feature in fillable]].dropna(how="all"))) < FEWEST_ROWS:
        raise SoilError(f"{table.source} has {rows} rows to learn from, and {FEWEST_ROWS} are needed. Add rows.")
    if len(fillable) + bool(photo_columns) < 2:
        raise SoilError(
            f"{table.source} has one feature, {listed(feature.name for feature in fillable)}, and two are needed. "
            "Add columns of measurements."
        )
    if (slots := sum(feature.length for feature in fillable)) > MOST_SLOTS:
        raise SoilError(f"{table.source} has {slots:,} values a row, and the limit is {MOST_SLOTS:,}. Remove columns.")


def _encode(table: SoilTable) -> tuple[Encoding, np.ndarray]:
    features = [feature for feature in table.features if feature.length]
    raw = raw_values(table.cells, features, table.source)
    encoding = Encoding.fit(features, raw)
    return encoding, encoding.slots.standardize(raw)


def _calibrate(members: list[Member], encoding: Encoding, samples: Samples) -> tuple[np.ndarray, pd.DataFrame]:
    """The intervals' scales, and the held-out cells. Each half of the sites is scored with the other's scales."""
    check = Estimates.join([member.check for member in members])
    truth, sites = (np.concatenate([getattr(member, part) for member in members]) for part in ("truth", "sites"))
    varies = members[0].network.within.cpu().numpy() > PLACE_LIKE
    medians = [np.median(known) if len(known := column[np.isfinite(column)]) else 0 for column in samples.values.T]
    usual = np.where(encoding.slots.classes > 0, 0, medians)
    even = np.unique(sites, return_inverse=True)[1] % 2 == 0
    halves = [
        insight.held_out_cells(
            encoding,
            check.take(half),
            truth[half],
            fit_scales(check.take(~half), truth[~half], sites[~half], varies),
            usual,
        )
        for half in (even, ~even)
    ]
    return fit_scales(check, truth, sites, varies), pd.concat(halves, ignore_index=True)
