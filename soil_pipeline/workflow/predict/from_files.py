"""The champion's predictions for files that a user gives."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from soil_pipeline.channels import drivers_of
from soil_pipeline.errors import listed
from soil_pipeline.export import check_ending, write_table
from soil_pipeline.flux.network.features import has_drivers
from soil_pipeline.home import Home, HomeLike, PathLike
from soil_pipeline.sites import read_deployments
from soil_pipeline.traces.align import assemble
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.champion import champion_version, load_version
from soil_pipeline.workflow.record.assembly import Records, joined
from soil_pipeline.workflow.record.cosore import cosore_records
from soil_pipeline.workflow.record.site_readings import file_records, inbox_records
from soil_pipeline.workflow.record.site_table import site_context
from soil_pipeline.workflow.record.weather import with_cached_era5

if TYPE_CHECKING:
    from soil_pipeline.flux.calibration.estimate import Estimate
    from soil_pipeline.flux.model import FluxModel

log = logging.getLogger(__name__)


def predict(
    files: PathLike | Sequence[PathLike],
    home: HomeLike = None,
    site: str | None = None,
    out: PathLike | None = None,
) -> pd.DataFrame:
    """The champion's flux, with a 90% interval, for each step of the files that has drivers.

    A site's flux readings, in the files or the inbox, calibrate it. `site` is for files without a site
    column. The table is also written to `out`, if that is given.
    """
    from soil_pipeline.flux.table import prediction_table, require_usable

    home, target = Home.open(home), Path(out) if out else None
    check_ending(target)
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))
    tracker, sites = Tracker(home), site_context(home)
    model = load_version(home, tracker, champion_version(home, tracker))
    settings = replace(home.settings.data, step_minutes=model.step_minutes)
    deployments = read_deployments(home.deployment_table, sites)

    def as_traces(records: Records) -> TraceSet:
        return assemble(with_cached_era5(home, sites, records, model.step_minutes), sites, deployments, settings)

    given = file_records(home, paths, sites, site, model.step_minutes)
    traces = asked = as_traces(given)
    require_usable(model, asked)
    known = wanted = None
    if history := _history(home, sites, list(given), model.step_minutes):
        traces = as_traces(joined(given, history))
        wanted = _steps_of(asked, has_drivers(asked, model.settings.input_mode), traces)
        if _contradicts(given, history, drivers_of(model.settings.input_mode)):
            log.info("The files' drivers differ from the inbox's, so they are taken as a scenario.")
            known = as_traces(joined(history, given))
    estimate = model.estimate(traces, known)
    table = prediction_table(model, estimate, wanted)
    note_limits(model, estimate)
    if target:
        write_table(table, target)
    return table


def note_limits(model: "FluxModel", estimate: "Estimate") -> None:
    """Tells the user where the prediction rests on little."""
    if model.packaged:
        log.info("The champion is the packaged base model, calibrated on this home's readings.")
    traces = estimate.target.traces
    driven = has_drivers(traces, model.settings.input_mode)
    read = driven & np.isfinite(traces.channel("flux"))
    steps = dict(traces.site_steps())
    if idle := [site for site in steps if not driven[steps[site]].any()]:
        log.warning("Site %s has no step with the drivers of mode '%s'.", listed(idle), model.settings.input_mode)
    if blind := [site for site in steps if site not in {*idle, *model.prior.levels} and not read[steps[site]].any()]:
        log.warning(
            "Site %s is new to the model and has no flux reading at a step with drivers, so its level is a guess.",
            listed(blind),
        )
    if estimate.known is None and len(wild := np.flatnonzero(read & ~estimate.outputs["measured"])):
        sites = traces.about["site"][np.searchsorted(traces.bounds, wild, side="right") - 1]
        places = [f"{site} at {time} UTC" for site, time in zip(sites, traces.time[wild], strict=True)]
        log.warning("Set aside, as far from what the site's other readings predict: the flux of %s.", listed(places))
    if outside := [f"{site}: {', '.join(names)}" for site, names in model.outside_training(traces).items() if names]:
        log.warning("Some inputs lie outside what the model was trained on: %s.", listed(outside))


def _history(home: Home, sites: pd.DataFrame, names: list[str], step_minutes: int) -> Records:
    """What the home already holds about the named sites."""
    cosore = cosore_records(home) if step_minutes == home.settings.data.step_minutes else {}
    return joined(
        inbox_records(home, sites, step_minutes, only=names), {site: cosore[site] for site in names if site in cosore}
    )


def _steps_of(part: TraceSet, flagged: np.ndarray, whole: TraceSet) -> np.ndarray:
    """Flags the steps of `whole` that have the site and time of a flagged step of `part`."""
    times = {site: part.time[steps[flagged[steps]]].astype(np.int64) for site, steps in part.site_steps()}
    found = np.zeros(whole.bounds[-1], bool)
    for site, steps in whole.site_steps():
        found[steps] = np.isin(whole.time[steps].astype(np.int64), times[site])
    return found


def _contradicts(given: Records, history: Records, drivers: list[str]) -> bool:
    """Whether the files give other drivers, by more than rounding, for the hours at which flux was measured."""
    for site, record in history.items():
        measured = record.reindex(columns=["flux", *drivers]).dropna(subset="flux")[drivers]
        change = (given[site].reindex(measured.index, columns=drivers) - measured).abs().mean()
        if (change > 0.02 * measured.abs().mean()).any():
            return True
    return False
