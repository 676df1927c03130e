"""Fills hidden cells of two real soil tables at unseen sites, beside boosted trees and miceforest.

python -m benchmarks.soil_tables [--folds N] [--table sodah|kssl]
"""

import argparse
import gc
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import miceforest
import numpy as np
import pandas as pd

import soil_pipeline

FOLDS = 5
HIDDEN = 0.15
MICE_ITERATIONS = 3


@dataclass(frozen=True)
class Task:
    table: pd.DataFrame  # `site`, then the features.
    scored: list[str]
    sets: list[list[str]]  # Columns that are hidden together.

    def set_of(self, name: str) -> list[str]:
        return next((names for names in self.sets if name in names), [name])

    def hide(self, rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        lots = {name: rng.random(len(rows)) < HIDDEN for name in rows.columns[1:]}
        return rows.assign(**{name: rows[name].mask(lots[self.set_of(name)[0]]) for name in lots})

    def folds(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]]:
        """The training rows, the test rows with cells hidden, and the test rows whole."""
        rng, sites = np.random.default_rng(0), self.table["site"]
        for held_out in np.array_split(rng.permutation(np.array(sites.unique())), FOLDS):
            train, test = (self.table[sites.isin(held_out) == side].reset_index(drop=True) for side in (False, True))
            yield train, self.hide(test, rng), test


def sodah(folder: Path) -> Task:
    table = pd.read_parquet(folder / "sodah_layers.parquet").rename(columns={"site_code": "site"})
    table = table.drop(columns=["network", "location_name", "data_file", "observation_date", "control_sample", "hzn"])
    table = table.astype(dict.fromkeys(table.select_dtypes("string").columns.drop("site"), "category"))
    return Task(table, list(table.loc[:, "lyr_soc":]), [["sand", "silt", "clay"]])


def kssl(folder: Path) -> Task:
    table = pd.read_parquet(folder / "kssl_kansas.parquet").drop(columns="smp_id").astype(float)
    table.insert(0, "site", table.groupby(["Lat_Site.x", "Long_Site.x"]).ngroup())
    sets = [["Sand", "Silt", "Clay"], ["SOC", "Carbon_Total", "Calcium_Carbonate_equivalent"]]
    return Task(table, list(table.loc[:, "SOC":]), sets)


def timed(work: Callable[[], pd.DataFrame]) -> tuple[pd.DataFrame, float]:
    gc.collect()
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def boosted_trees(task: Task, train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    """A model for each column, fitted to absolute error with the test rows' share of gaps."""
    inputs, filled = task.hide(train, np.random.default_rng(0)), {}
    for name in task.scored:
        known, unused = train[name].notna(), ["site", *task.set_of(name)]
        data = lightgbm.Dataset(inputs[known].drop(columns=unused), train[name][known])
        model = lightgbm.train({"objective": "l1", "verbose": -1}, data, 200)
        filled[name] = model.predict(test.drop(columns=unused))
    return pd.DataFrame(filled)


def mice(train: pd.DataFrame, test: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, float]]:
    """The filled rows, with the seconds to fit and the seconds that the fitted models take on them as new data.

    It is fitted on the test rows' visible cells too, so it can learn from a site's other rows as SoilFormer does.
    Mean matching is off: it adds noise, and miceforest 6.0.5 cannot do it with a recent LightGBM.
    """
    both = pd.concat([train, test], ignore_index=True).drop(columns="site")
    with warnings.catch_warnings(action="ignore"):
        kernel = miceforest.ImputationKernel(both, mean_match_candidates=0, random_state=0)
        _, fitting = timed(lambda: kernel.mice(MICE_ITERATIONS))
        _, filling = timed(lambda: kernel.impute_new_data(test.drop(columns="site")).complete_data())
    seconds = {"miceforest fitting": fitting, "miceforest filling": filling}
    return kernel.complete_data().tail(len(test)).reset_index(drop=True), seconds


def run_fold(task: Task, train: pd.DataFrame, test: pd.DataFrame, truth: pd.DataFrame) -> tuple[pd.DataFrame, dict]:
    """The errors of each hidden cell, and the seconds taken."""
    with tempfile.TemporaryDirectory() as scratch:
        table, model = Path(scratch, "train.parquet"), Path(scratch, "model")
        train.to_parquet(table)
        seconds = {}
        _, seconds["training"] = timed(lambda: soil_pipeline.train_soilformer(table, model, "site"))
        ours, seconds["filling"] = timed(lambda: soil_pipeline.fill_table(test, model))
        alone = soil_pipeline.fill_table(test.assign(site=test.index), model)
    by_mice, peer_seconds = mice(train, test)
    fills = {"trees": boosted_trees(task, train, test), "miceforest": by_mice, "ours": ours, "alone": alone}
    cells = [
        pd.DataFrame(
            {method: (filled[name] - truth[name]).abs() for method, filled in fills.items()}
            | {
                f"{method} cover": truth[name].between(fills[method][f"{name}_lo"], fills[method][f"{name}_hi"])
                for method in ("ours", "alone")
            }
        )[test[name].isna() & truth[name].notna()]
        for name in task.scored
    ]
    return pd.concat(cells, keys=task.scored), seconds | peer_seconds


def report(cells: pd.DataFrame, seconds: pd.DataFrame) -> None:
    columns = cells.groupby(level=0, sort=False).mean()
    print(columns.round(3).to_string())
    for method in ("ours", "alone"):
        ratios = [f"{(columns[method] / columns[peer]).mean():.2f} of {peer}" for peer in ("trees", "miceforest")]
        print(f"{method}: error {' and '.join(ratios)}; intervals cover {cells[f'{method} cover'].mean():.1%}")
    print("Seconds a fold:", seconds.mean().round(2).to_dict())
    print(
        f"Filling is {seconds['miceforest filling'].sum() / seconds['filling'].sum():.1f} times as fast.\n", flush=True
    )


def main() -> None:
    parser, tasks = argparse.ArgumentParser(description=__doc__), {"kssl": kssl, "sodah": sodah}
    parser.add_argument("--folds", type=int, default=FOLDS, help="Run only the first so many.")
    parser.add_argument("--table", choices=tasks)
    arguments = parser.parse_args()
    for name in [arguments.table] if arguments.table else tasks:
        task = tasks[name](Path(os.environ["SOIL_TEST_DATA"]) / "soil_tables")
        results = [run_fold(task, *fold) for fold in list(task.folds())[: arguments.folds]]
        print(f"{name}: mean absolute error. 'alone' is ours with no other row of the site in view.")
        report(pd.concat(cells for cells, _ in results), pd.DataFrame(seconds for _, seconds in results))


if __name__ == "__main__":
    main()
