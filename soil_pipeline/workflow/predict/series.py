"""The champion's gap-filled series at all of a home's sites, with its totals and its error between visits."""

import shutil
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from soil_pipeline.channels import least_real
from soil_pipeline.export import write_table
from soil_pipeline.flux.calibration.totals import carbon_totals
from soil_pipeline.flux.validation.visits import leave_visits_out, visit_scores
from soil_pipeline.home import Home
from soil_pipeline.storage import keep_if_whole, published
from soil_pipeline.tracking import Run, Tracker, Version
from soil_pipeline.workflow.model.champion import champion_version, load_version
from soil_pipeline.workflow.predict.limits import note_limits
from soil_pipeline.workflow.predict.totals import without_simulated_flux, zones_of
from soil_pipeline.workflow.record.site_table import load_sites
from soil_pipeline.workflow.record.trace_store import StoredTraces, present_traces
from soil_pipeline.workflow.stored import PREDICTIONS, get_or_build

if TYPE_CHECKING:
    from soil_pipeline.flux.model import FluxModel

MOST_CSV_ROWS = 200_000
_PUBLISHED = ("predictions.parquet", "predictions.csv", "totals.csv", "visits.csv")


@dataclass(frozen=True)
class Series:
    """Where the series of a model version on the present traces belongs. It may not exist yet."""

    version: Version
    folder: Path

    @classmethod
    def of(cls, home: Home, version: Version) -> "Series":
        zones = load_sites(home)[["site", "timezone"]].to_numpy().tolist()
        stored = present_traces(home)
        return cls(
            version, PREDICTIONS.folder(home, version.fingerprint, stored.fingerprint, stored.caveats.unread, zones)
        )

    @property
    def exists(self) -> bool:
        return keep_if_whole(self.folder)

    def table(self, name: str, sites: list[str] | None = None) -> pd.DataFrame:
        """`predictions`, `totals`, `visits` or `sites`, for all sites or some."""
        return pd.read_parquet(self.folder / f"{name}.parquet", filters=[("site", "in", sites)] if sites else None)


def write_series(home: Home, tracker: Tracker) -> Series:
    """Predicts the present traces, unless that is done, and puts the tables in reports/."""
    stored, series = present_traces(home), Series.of(home, champion_version(home, tracker))
    with home.lock("predictions"):
        get_or_build(
            series.folder,
            lambda draft: _write(draft, load_version(home, tracker, series.version), stored, zones_of(home)),
        )
        for name in _PUBLISHED:
            if (series.folder / name).exists():
                with published(home.reports / name) as draft:
                    shutil.copyfile(series.folder / name, draft)
            else:
                (home.reports / name).unlink(missing_ok=True)
        PREDICTIONS.keep_only(home, [series.folder.name])
    if len(scores := visit_scores(series.table("visits"))):
        tracker.log(
            Run(
                "leave one visit out",
                series.folder.name,
                stored.sources,
                params={"origin": stored.traces.origin},
                metrics=scores.drop(columns="site").mean().to_dict(),
                files=[series.folder / "visits.csv", series.folder / "visit_scores.csv"],
                builds_on=f"models:/{home.settings.tracking.model_name}/{series.version.number}",
            )
        )
    return series


def _write(draft: Path, model: "FluxModel", stored: StoredTraces, zones: dict[str, tzinfo]) -> None:
    from soil_pipeline.flux.table import prediction_table, require_usable

    traces = without_simulated_flux(stored.traces)
    require_usable(model, traces)
    estimate = model.estimate(traces)
    note_limits(model, estimate)
    totals = carbon_totals(estimate, zones, ["month", "year", "all"])
    tables = {
        "visits": leave_visits_out(estimate),
        "totals": stored.caveats.marked(
            pd.concat(totals, names=["by"]).reset_index("by").assign(origin=least_real(model.origin, traces.origin))
        ),
        "predictions": stored.caveats.marked(prediction_table(model, estimate)),
    }
    by_site = tables["predictions"].groupby("site", as_index=False)
    sites = by_site.agg(steps=("flux", "size"), readings=("measured", "sum"), outside=("outside", "first"))
    tables["sites"] = sites.assign(packaged=model.packaged)
    for name, table in tables.items():
        write_table(table, draft / f"{name}.parquet")
    write_table(tables["totals"], draft / "totals.csv")
    if len(tables["predictions"]) <= MOST_CSV_ROWS:
        write_table(tables["predictions"], draft / "predictions.csv")
    if len(tables["visits"]):
        write_table(tables["visits"], draft / "visits.csv")
        write_table(visit_scores(tables["visits"]), draft / "visit_scores.csv")
