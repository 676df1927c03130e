"""Fills hidden cells of two real soil tables at unseen sites, in three patterns, beside boosted trees and miceforest.

python -m benchmarks.soil_tables [--folds N ...] [--table sodah|kssl] [--cache DIR]
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import joblib
import numpy as np
import pandas as pd

import soil_pipeline
from benchmarks.soil_table_peers import Mice, boosted_trees

FOLDS = 5
HIDDEN = 0.15
PEERS = ["trees", "miceforest"]
Result = TypeVar("Result")


class Fold(NamedTuple):
    train: pd.DataFrame
    holes: pd.DataFrame  # The test rows with cells hidden.
    truth: pd.DataFrame


@dataclass(frozen=True)
class Task:
    table: pd.DataFrame  # `site`, then the features.
    scored: list[str]
    density: list[str]
    sums: list[list[str]]  # Columns that follow from one another, and are always hidden together.
    pairs: list[list[str]]  # Columns that one analysis gives, so that a site has both or neither.

    def sum_of(self, name: str) -> list[str]:
        return next((names for names in self.sums if name in names), [name])

    @property
    def properties(self) -> list[list[str]]:
        """The sets of scored columns that a site may lack."""
        sets = self.sums + self.pairs
        return sets + [[name] for name in self.scored if not any(name in names for names in sets)]

    def hide(self, rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        lots = {name: rng.random(len(rows)) < HIDDEN for name in rows.columns[1:]}
        return rows.assign(**{name: rows[name].mask(lots[self.sum_of(name)[0]]) for name in lots})

    def folds(self) -> Iterator[Fold]:
        rng, sites = np.random.default_rng(0), self.table["site"]
        for held_out in np.array_split(rng.permutation(np.array(sites.unique())), FOLDS):
            train, test = (self.table[sites.isin(held_out) == side].reset_index(drop=True) for side in (False, True))
            yield Fold(train, self.hide(test, rng), test)


def sodah(folder: Path) -> Task:
    table = pd.read_parquet(folder / "sodah_layers.parquet").rename(columns={"site_code": "site"})
    table = table.drop(columns=["network", "location_name", "data_file", "observation_date", "control_sample", "hzn"])
    table = table.astype(dict.fromkeys(table.select_dtypes("string").columns.drop("site"), "category"))
    scored = list(table.loc[:, "lyr_soc":])
    return Task(table, scored, ["bd_samp"], [["sand", "silt", "clay"]], [["lyr_fe_ox", "lyr_al_ox"]])


def kssl(folder: Path) -> Task:
    table = pd.read_parquet(folder / "kssl_kansas.parquet").drop(columns="smp_id").astype(float)
    table.insert(0, "site", table.groupby(["Lat_Site.x", "Long_Site.x"]).ngroup())
    sums = [["Sand", "Silt", "Clay"], ["SOC", "Carbon_Total", "Calcium_Carbonate_equivalent"]]
    density = ["Bulk.Density_1_3.BAR", "Bulk.Density_ovendry"]
    return Task(table, list(table.loc[:, "SOC":]), density, sums, [density])


def without(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return table.assign(**dict.fromkeys(names, np.nan))


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def peer_fills(task: Task, fold: Fold) -> tuple[dict[str, dict[str, pd.DataFrame]], dict[str, float]]:
    """Each peer's fill in each pattern, and miceforest's seconds. The trees train with the gaps that they will meet."""
    train, holes, truth = fold
    gappy = task.hide(train, np.random.default_rng(0))
    trees = pd.DataFrame({name: boosted_trees(gappy, train[name], task.sum_of(name), holes) for name in task.scored})
    column_trees = pd.DataFrame(
        {name: boosted_trees(train, train[name], names, truth) for names in task.properties for name in names}
    )
    # In `cells` it is fitted on the test rows too, so that it can learn from a site's other rows as SoilFormer does.
    with_test_rows, fitting = timed(lambda: Mice(pd.concat([train, holes], ignore_index=True)))
    mice = Mice(train)
    alone, filling = timed(lambda: mice.new_rows(holes))
    column_mice = pd.concat([mice.new_rows(without(truth, names))[names] for names in task.properties], axis=1)
    fills = {
        "cells": {"trees": trees, "miceforest": with_test_rows.own_rows().tail(len(holes)).set_axis(holes.index)},
        "column": {"trees": column_trees, "miceforest": column_mice},
        "alone": {"trees": trees, "miceforest": alone},
    }
    return fills, {"miceforest fitting": fitting, "miceforest filling": filling}


def our_fills(task: Task, fold: Fold, model: Path, mean: bool = False) -> dict[str, pd.DataFrame]:
    def fill(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        filled = soil_pipeline.fill_table(table, model, columns=names, mean=mean, from_context=True)
        return filled[[name + end for name in names for end in ("", "_lo", "_hi")]]

    return {
        "cells": fill(fold.holes, task.scored),
        "column": pd.concat([fill(without(fold.truth, names), names) for names in task.properties], axis=1),
        "alone": fill(fold.holes.assign(site=fold.holes.index), task.scored),
    }


def hidden_cells(task: Task, fold: Fold, pattern: str, ours: pd.DataFrame, others: dict) -> pd.DataFrame:
    """A row for each hidden cell: its true value, our interval's cover, and each method's value."""
    columns = []
    for name in task.scored:
        truth = fold.truth[name]
        hidden = truth.notna() & (fold.holes[name].isna() | (pattern == "column"))
        cells = {method: filled[name] for method, filled in (others | {"ours": ours}).items()}
        cells |= {"truth": truth, "cover": truth.between(ours[f"{name}_lo"], ours[f"{name}_hi"])}
        columns.append(pd.DataFrame(cells)[hidden].assign(pattern=pattern, name=name))
    return pd.concat(columns)


def run_fold(task: Task, fold: Fold) -> tuple[dict[str, pd.DataFrame], dict[str, pd.DataFrame], dict[str, float]]:
    """Our medians and our means in each pattern, and the seconds taken."""
    with tempfile.TemporaryDirectory() as scratch:
        table, model = Path(scratch, "train.parquet"), Path(scratch, "model")
        fold.train.to_parquet(table)
        _, training = timed(lambda: soil_pipeline.train_soilformer(table, model, "site"))
        _, filling = timed(lambda: soil_pipeline.fill_table(fold.holes, model))
        medians, means = (our_fills(task, fold, model, mean) for mean in (False, True))
    return medians, means, {"training": training, "filling": filling}


def column_scores(cells: pd.DataFrame) -> pd.DataFrame:
    """Each method's mean absolute error, and our cover, by pattern and column."""
    errors = cells[["ours", *PEERS]].sub(cells["truth"], axis=0).abs().assign(cover=cells["cover"])
    return errors.groupby([cells["pattern"], cells["name"]], sort=False).mean()


def summary(task: Task, cells: pd.DataFrame) -> pd.DataFrame:
    """By pattern. A ratio to a peer is a mean over columns, and a bias is the median column's sum over the true sum."""
    scores = column_scores(cells)
    ratios = scores[PEERS].rdiv(scores["ours"], axis=0)
    density = ratios[ratios.index.isin(task.density, "name")].add_prefix("density: ")
    sums = cells.groupby(["pattern", "name"])[["ours", "mean", "truth"]].sum()
    biases = sums[["ours", "mean"]].div(sums["truth"], axis=0).set_axis(["bias of medians", "bias of means"], axis=1)
    parts = [part.groupby("pattern", sort=False).mean() for part in (ratios, density, cells[["pattern", "cover"]])]
    return pd.concat([*parts, biases.groupby("pattern").median()], axis=1)


def main() -> None:
    parser, tasks = argparse.ArgumentParser(description=__doc__), {"kssl": kssl, "sodah": sodah}
    parser.add_argument("--folds", type=int, nargs="+", choices=range(FOLDS), default=range(FOLDS))
    parser.add_argument("--table", choices=tasks)
    parser.add_argument("--cache", help="A folder that keeps the peers' fills for the next run.")
    arguments = parser.parse_args()
    cached_peer_fills = joblib.Memory(arguments.cache, verbose=0).cache(peer_fills)
    for name in [arguments.table] if arguments.table else tasks:
        task = tasks[name](Path(os.environ["SOIL_TEST_DATA"]) / "soil_tables")
        folds, parts, seconds = list(task.folds()), [], []
        for number in arguments.folds:
            peers, peer_seconds = cached_peer_fills(task, folds[number])
            medians, means, our_seconds = run_fold(task, folds[number])
            seconds.append(our_seconds | peer_seconds)
            for pattern, ours in medians.items():
                others = peers[pattern] | {"mean": means[pattern]}
                parts.append(hidden_cells(task, folds[number], pattern, ours, others).assign(fold=number))
        cells, last = pd.concat(parts, ignore_index=True), arguments.folds[-1]
        print(f"{name}: mean absolute error", column_scores(cells).round(3).to_string(), sep="\n")
        print("Our error over each peer's", summary(task, cells).round(3).to_string(), sep="\n")
        print(f"Fold {last} alone", summary(task, cells[cells["fold"] == last]).round(3).to_string(), sep="\n")
        print("CPU seconds a fold:", pd.DataFrame(seconds).mean().round(2).to_dict(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
