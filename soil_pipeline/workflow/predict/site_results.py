"""A result for each site. It is stored on its own, and redone when that site's own record changes."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather

from soil_pipeline.home import Home
from soil_pipeline.storage import keep_if_whole
from soil_pipeline.traces.store import traces_fingerprint
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.workflow.predict.each_site import each_site
from soil_pipeline.workflow.stored import Stage, get_or_build

if TYPE_CHECKING:
    from soil_pipeline.flux.calibration.estimate import Estimate
    from soil_pipeline.flux.model import FluxModel


class SiteResult(NamedTuple):
    facts: dict[str, Any]
    tables: dict[str, pa.Table]
    draws: np.ndarray

    @classmethod
    def of(
        cls, facts: dict[str, Any], tables: Mapping[str, pd.DataFrame], draws: np.ndarray | None = None
    ) -> "SiteResult":
        arrow = {
            name: pa.Table.from_pandas(table, preserve_index=False) for name, table in tables.items() if len(table)
        }
        return cls(facts, arrow, np.empty(0) if draws is None else draws)

    def save(self, folder: Path) -> None:
        (folder / "facts.json").write_text(json.dumps(self.facts))
        np.save(folder / "draws.npy", self.draws)
        for name, table in self.tables.items():
            pa.feather.write_feather(table, folder / f"{name}.arrow", compression="uncompressed")

    @classmethod
    def load(cls, folder: Path) -> "SiteResult":
        tables = {path.stem: pa.feather.read_table(path, memory_map=True) for path in folder.glob("*.arrow")}
        return cls(json.loads((folder / "facts.json").read_text()), tables, np.load(folder / "draws.npy"))


class Gathered(NamedTuple):
    """All sites' results, one after the other."""

    facts: pd.DataFrame
    tables: dict[str, pa.Table]
    draws: np.ndarray


def site_results(
    home: Home,
    stage: Stage,
    model: "FluxModel",
    traces: TraceSet,
    work: Callable[[str, "Estimate"], SiteResult],
    depends_on: Callable[[str], object],
) -> Gathered:
    """Does the `work` that is not stored. `depends_on` gives all else that decides a site's result."""
    folders = {site: stage.folder(home, depends_on(site), traces_fingerprint(own)) for site, own, _ in traces.by_site()}
    if due := [site for site, folder in folders.items() if not keep_if_whole(folder)]:
        results = each_site(home, model, traces.select(np.isin(traces.about["site"], due)), work)
        for site, result in zip(due, results, strict=True):
            get_or_build(folders[site], result.save)
    stage.keep_only(home, (folder.name for folder in folders.values()))
    parts = list(map(SiteResult.load, folders.values()))
    tables = {
        name: pa.concat_tables(
            [part.tables[name] for part in parts if name in part.tables], promote_options="permissive"
        )
        for name in dict.fromkeys(name for part in parts for name in part.tables)
    }
    return Gathered(pd.DataFrame(part.facts for part in parts), tables, np.concatenate([part.draws for part in parts]))
