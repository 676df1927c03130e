"""What SoilFormer is compared with: boosted trees and miceforest."""

import warnings
from collections.abc import Iterable

import lightgbm
import miceforest
import pandas as pd

TREES = 200
MICE_ITERATIONS = 3


def boosted_trees(inputs: pd.DataFrame, target: pd.Series, unused: Iterable[str], test: pd.DataFrame) -> pd.Series:
    """One column of the test rows, from a model that is fitted to absolute error and sees one row at a time."""
    known, used = target.notna(), inputs.columns.drop(["site", *unused])
    data = lightgbm.Dataset(inputs.loc[known, used], target[known])
    model = lightgbm.train({"objective": "l1", "verbose": -1}, data, TREES)
    return pd.Series(model.predict(test[used]), test.index)


class Mice:
    """Chained equations. Mean matching is off: it adds noise, and miceforest 6.0.5 fails at it with LightGBM 4.7."""

    def __init__(self, table: pd.DataFrame) -> None:
        # A last row that is blank makes it model every column, as new rows may lack any.
        features = table.drop(columns="site").reindex(pd.RangeIndex(len(table) + 1))
        with warnings.catch_warnings(action="ignore"):
            self.kernel = miceforest.ImputationKernel(features, mean_match_candidates=0, random_state=0)
            self.kernel.mice(MICE_ITERATIONS)

    def own_rows(self) -> pd.DataFrame:
        """The table that it was fitted on, filled."""
        return self.kernel.complete_data().iloc[:-1]

    def new_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        with warnings.catch_warnings(action="ignore"):
            return self.kernel.impute_new_data(table.drop(columns="site"), random_state=0).complete_data()
