"""One site's gap-filled series and totals. It is stored on its own, and redone when its own record changes."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather

from soil_pipeline.flux.calibration.totals import Sums
from soil_pipeline.home import Home
from soil_pipeline.storage import keep_if_whole
from soil_pipeline.traces.store import traces_fingerprint
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.workflow.predict.each_site import each_site
from soil_pipeline.workflow.predict.limits import facts_of
from soil_pipeline.workflow.stored import SITE_SERIES, get_or_build

if TYPE_CHECKING:
    from soil_pipeline.flux.calibration.estimate import Estimate
    from soil_pipeline.flux.model import FluxModel

MOST_SITES_WITH_VISITS = 30  # Leaving each visit out takes twelve more fits.


class SiteSeries(NamedTuple):
    facts: dict[str, Any]
    tables: dict[str, pa.Table]  # `predictions`, `cells` (by month) and, for some sites, `visits`.
    draws: np.ndarray  # Of the cells.

    def save(self, folder: Path) -> None:
        (folder / "facts.json").write_text(json.dumps(self.facts))
        np.save(folder / "draws.npy", self.draws)
        for name, table in self.tables.items():
            pa.feather.write_feather(table, folder / f"{name}.arrow", compression="uncompressed")

    @classmethod
    def load(cls, folder: Path) -> "SiteSeries":
        tables = {path.stem: pa.feather.read_table(path, memory_map=True) for path in folder.glob("*.arrow")}
        return cls(json.loads((folder / "facts.json").read_text()), tables, np.load(folder / "draws.npy"))


def site_folders(home: Home, version: str, model: "FluxModel", traces: TraceSet) -> list[Path]:
    """Each site's stored series under the model of that fingerprint. Those that are not there are made."""
    sites = {site: own for site, own, _ in traces.by_site()}
    with_visits = set(list(sites)[:MOST_SITES_WITH_VISITS])
    folders = {
        site: SITE_SERIES.folder(home, version, traces_fingerprint(own), site in with_visits)
        for site, own in sites.items()
    }
    if due := [site for site, folder in folders.items() if not keep_if_whole(folder)]:
        chosen = traces.select(np.isin(traces.about["site"], due))
        for series in each_site(home, model, chosen, partial(_series, model, with_visits)):
            get_or_build(folders[series.facts["site"]], series.save)
    return list(folders.values())


def gathered(folders: list[Path]) -> tuple[pd.DataFrame, Sums, dict[str, pa.Table]]:
    """All sites' facts, their sums by month, and their other tables."""
    parts = list(map(SiteSeries.load, folders))
    tables = {
        name: pa.concat_tables(
            [part.tables[name] for part in parts if name in part.tables], promote_options="permissive"
        )
        for name in dict.fromkeys(name for part in parts for name in part.tables)
    }
    sums = Sums(tables.pop("cells").to_pandas(), np.concatenate([part.draws for part in parts]))
    return pd.DataFrame(part.facts for part in parts), sums, tables


def _series(model: "FluxModel", with_visits: set[str], site: str, estimate: "Estimate") -> SiteSeries:
    from soil_pipeline.flux.calibration.advice import advise
    from soil_pipeline.flux.table import prediction_table
    from soil_pipeline.flux.validation.visits import leave_visits_out

    sums, tables = Sums.of(estimate), {"predictions": prediction_table(model, estimate)}
    if site in with_visits and len(visits := leave_visits_out(estimate)):
        tables["visits"] = visits
    advice = advise(estimate, sums.draws.sum(axis=0))
    facts = facts_of(model, site, estimate) | {"advice": advice.what, "narrower": advice.narrower}
    arrow = {
        name: pa.Table.from_pandas(table, preserve_index=False)
        for name, table in (tables | {"cells": sums.cells}).items()
    }
    return SiteSeries(facts, arrow, sums.draws)
