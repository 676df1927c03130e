"""Fits a SoilFormer to a soil table."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from soil_pipeline.config.soilformer import SoilFormerSettings
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.soilformer import checks, insight, photos
from soil_pipeline.soilformer.encoding import Encoding, raw_values
from soil_pipeline.soilformer.features import Feature, SoilTable
from soil_pipeline.soilformer.findings import Findings
from soil_pipeline.soilformer.grouping import site_codes
from soil_pipeline.soilformer.inference import shared_cores
from soil_pipeline.soilformer.intervals import fit_scales
from soil_pipeline.soilformer.member import Member, standardized
from soil_pipeline.soilformer.model import SoilFormer
from soil_pipeline.soilformer.network import Shape
from soil_pipeline.soilformer.samples import Samples
from soil_pipeline.soilformer.training import Lesson, Recipe, train

RECIPES = {
    "small": Recipe(Shape(width=48, layers=2, heads=3, key_heads=3, head_size=16), 2e-2, steps=2000),
    "published": Recipe(Shape(width=768, layers=4, heads=8, key_heads=2, head_size=128), 1e-3, steps=40_000),
}
FULL_TABLE = 125_000  # Known values. A smaller table gets fewer steps, by the cube root of its size.
FEWEST_ROWS = 20
MOST_SLOTS = 4096
HELD_OUT_SHARE = 0.125
FEWEST_SITES = 4  # With fewer, rows are held out in place of sites.
CURVE_POINTS = 50


def fit(table: SoilTable, settings: SoilFormerSettings, data_fingerprint: str = "") -> tuple[SoilFormer, Findings]:
    photo_columns = [feature.name for feature in table.features if feature.kind == "photo" and settings.photos]
    _refuse_unfit(table, photo_columns)
    features = [feature for feature in table.features if feature.length]
    folder = table.source if table.source.is_dir() else table.source.parent
    files = photos.photo_files(table.cells[photo_columns], folder)
    embeddings = photos.embed_rows(files, len(table.cells), settings.photo_encoder)
    rows = Samples(raw_values(table.cells, features, table.source), site_codes(table.cells, table.group), embeddings)
    rows = rows[np.isfinite(rows.values).any(axis=1)]
    recipe = RECIPES[settings.size]
    steps = settings.steps or int(recipe.steps * np.cbrt(min(np.isfinite(rows.values).sum() / FULL_TABLE, 1)))

    held_out = held_out_rows(rows.sites, settings.members, settings.seed)
    members, losses = _train_members(rows, features, held_out, replace(recipe, steps=steps, seed=settings.seed))
    with shared_cores(len(members), members[0].network) as executor:
        rngs = np.random.default_rng(settings.seed).spawn(len(members))
        cells = pd.concat(executor.map(checks.check, members, map(rows.__getitem__, held_out), rngs), ignore_index=True)
    encoding = Encoding.fit(features, rows)
    model = SoilFormer(
        members,
        encoding,
        fit_scales(cells, encoding.slots.laboratory),
        photo_columns if embeddings.size else [],
        table.group,
        settings,
        table.origin,
        data_fingerprint,
    )
    cells, stride = checks.with_cover(cells, encoding.slots.laboratory), 1 + steps // CURVE_POINTS
    return model, Findings(
        insight.feature_scores(cells, features),
        insight.some_numbers(cells, encoding),
        insight.interactions(model, rows),
        losses.groupby(losses.index // stride * stride).mean().to_frame(),
    )


def held_out_rows(sites: np.ndarray, members: int, seed: int) -> list[np.ndarray]:
    """For each member, a mask of whole sites. No site is held out twice while others have not been."""
    units = sites if len(np.unique(sites)) >= FEWEST_SITES else np.arange(len(sites))
    shuffled = np.random.default_rng(seed).permutation(np.unique(units))
    each = math.ceil(HELD_OUT_SHARE * len(shuffled))
    return [np.isin(units, np.roll(shuffled, -member * each)[:each]) for member in range(members)]


def _train_members(
    rows: Samples, features: list[Feature], held_out: list[np.ndarray], recipe: Recipe
) -> tuple[list[Member], pd.Series]:
    """The members, and their mean loss at each step."""
    scalers, lessons = [], []
    for own in (rows[~unseen] for unseen in held_out):
        encoding, projection = Encoding.fit(features, own), photos.projection(own.photos)
        scalers.append((encoding, projection))
        lessons.append(Lesson(standardized(own, encoding, projection), encoding.slots))
    trained = train(lessons, recipe)
    members = [Member(*scaler, each.network, each.processes) for scaler, each in zip(scalers, trained, strict=True)]
    return members, pd.Series(np.mean([each.losses for each in trained], axis=0), name="loss")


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
