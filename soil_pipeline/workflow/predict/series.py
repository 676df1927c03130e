"""The champion's gap-filled series at all of a home's sites, with its totals and its error between visits."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from soil_pipeline.channels import least_real
from soil_pipeline.export import write_table
from soil_pipeline.flux.calibration.totals import Sums
from soil_pipeline.flux.validation.visits import leave_visits_out, visit_scores
from soil_pipeline.home import Home
from soil_pipeline.storage import keep_if_whole, published
from soil_pipeline.tracking import Run, Tracker, Version
from soil_pipeline.workflow.model.champion import champion_version, load_version
from soil_pipeline.workflow.predict.limits import facts_of, tell_limits
from soil_pipeline.workflow.predict.site_results import SiteResult, site_results
from soil_pipeline.workflow.record.trace_store import present_traces, traces_to_predict
from soil_pipeline.workflow.stored import PREDICTIONS, SITE_SERIES, get_or_build

if TYPE_CHECKING:
    from soil_pipeline.flux.calibration.estimate import Estimate
    from soil_pipeline.flux.model import FluxModel

MOST_SITES_WITH_VISITS = 30  # Leaving each visit out takes twelve more fits.
STEPS_AT_ONCE = 2_000_000
MOST_CSV_ROWS = 200_000
_PUBLISHED = ("predictions.parquet", "predictions.csv", "totals.csv", "visits.csv")


@dataclass(frozen=True)
class Series:
    """Where the series of a model version on the present traces belongs. It may not exist yet."""

    version: Version
    folder: Path

    @classmethod
    def of(cls, home: Home, version: Version) -> "Series":
        stored = present_traces(home)
        return cls(version, PREDICTIONS.folder(home, version.fingerprint, stored.fingerprint, stored.caveats.unread))

    @property
    def exists(self) -> bool:
        return keep_if_whole(self.folder)

    def table(self, name: str, sites: list[str] | None = None) -> pd.DataFrame:
        """`predictions`, `totals`, `visits` or `sites`, for all sites or some."""
        if not (path := self.folder / f"{name}.parquet").exists():
            return pd.DataFrame()
        return pd.read_parquet(path, filters=[("site", "in", sites)] if sites else None)

    def by_site(self) -> Iterator[pd.DataFrame]:
        """Each site's flux with its interval, without holding all in memory."""
        columns, sites = ["site", "time", "flux", "flux_lo", "flux_hi", "measured"], self.table("sites")
        for _, some in sites.groupby(sites["steps"].cumsum() // STEPS_AT_ONCE):
            filters = [("site", "in", some["site"].tolist())]
            rows = pd.read_parquet(self.folder / "predictions.parquet", columns=columns, filters=filters)
            yield from (own for _, own in rows.groupby("site", sort=False))

    @property
    def sums(self) -> Sums:
        """By month."""
        return Sums(self.table("cells"), np.load(self.folder / "draws.npy"))


def write_series(home: Home, tracker: Tracker) -> Series:
    """Predicts the present traces, unless that is done, and puts the tables in reports/."""
    stored, series = present_traces(home), Series.of(home, champion_version(home, tracker))
    with home.lock("predictions"):
        get_or_build(series.folder, lambda draft: _write(draft, home, tracker, series.version))
        for name in _PUBLISHED:
            if (series.folder / name).exists():
                with published(home.reports / name) as draft:
                    shutil.copyfile(series.folder / name, draft)
            else:
                (home.reports / name).unlink(missing_ok=True)
        PREDICTIONS.keep_only(home, [series.folder.name])
    if len(visits := series.table("visits")):
        tracker.log(
            Run(
                "leave one visit out",
                series.folder.name,
                stored.sources,
                params={"origin": stored.traces.origin},
                metrics=visit_scores(visits).drop(columns="site").mean().to_dict(),
                files=[series.folder / "visits.csv", series.folder / "visit_scores.csv"],
                builds_on=f"models:/{home.settings.tracking.model_name}/{series.version.number}",
            )
        )
    return series


def _write(draft: Path, home: Home, tracker: Tracker, version: Version) -> None:
    model, caveats = load_version(home, tracker, version), present_traces(home).caveats
    traces = traces_to_predict(home.on_step(model.step_minutes))
    with_visits = set(list(dict.fromkeys(traces.about["site"]))[:MOST_SITES_WITH_VISITS])
    work = partial(_of_site, model, with_visits)
    sites, tables, draws = site_results(
        home, SITE_SERIES, model, traces, work, lambda site: (version.fingerprint, site in with_visits)
    )
    sums = Sums(tables["cells"].to_pandas(), draws)
    tell_limits(sites := sites.assign(origin=least_real(model.origin, traces.origin)))
    totals = pd.concat({by: sums.totals(by) for by in ("month", "year", "all")}, names=["by"]).reset_index("by")
    totals = caveats.marked(totals.assign(origin=sites["origin"].iloc[0]))
    for name, table in {"sites": sites, "cells": sums.cells, "totals": totals}.items():
        table.to_parquet(draft / f"{name}.parquet", index=False)
    np.save(draft / "draws.npy", sums.draws)
    write_table(totals, draft / "totals.csv")
    predictions = tables["predictions"]
    if caveats.unread:
        predictions = pa.Table.from_pandas(caveats.marked(predictions.to_pandas()), preserve_index=False)
    texts = [field.name for field in predictions.schema if not pa.types.is_primitive(field.type)]
    pa.parquet.write_table(predictions, draft / "predictions.parquet", use_dictionary=texts, row_group_size=2**18)
    if len(predictions) <= MOST_CSV_ROWS:
        write_table(predictions.to_pandas(), draft / "predictions.csv")
    if "visits" in tables:
        visits = tables["visits"].to_pandas().assign(origin=sites["origin"].iloc[0])
        for name in ("visits.parquet", "visits.csv"):
            write_table(visits, draft / name)
        write_table(visit_scores(visits), draft / "visit_scores.csv")


def _of_site(model: "FluxModel", with_visits: set[str], site: str, estimate: "Estimate") -> SiteResult:
    from soil_pipeline.flux.calibration.advice import advise
    from soil_pipeline.flux.table import prediction_table

    sums = Sums.of(estimate)
    tables = {"predictions": prediction_table(model, estimate), "cells": sums.cells}
    if site in with_visits:
        tables["visits"] = leave_visits_out(estimate)
    advice = advise(estimate, sums.draws.sum(axis=0))
    facts = facts_of(model, site, estimate) | {"advice": advice.what, "narrower": advice.narrower}
    return SiteResult.of(facts, tables, sums.draws)
