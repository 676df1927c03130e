"""Forecasts as hourly channels at the sites."""

from pathlib import Path

import pandas as pd

from soil_pipeline.export import check_ending, write_table
from soil_pipeline.home import Home, HomeLike, PathLike
from soil_pipeline.storage import fingerprint, keep_if_whole
from soil_pipeline.traces.store import write_traces
from soil_pipeline.traces.traceset import concatenate
from soil_pipeline.workflow.forecast.files import (
    archive_for,
    home_forecasts,
    inputs_fingerprint,
    read_with_archive,
    source_of,
)
from soil_pipeline.workflow.forecast.history import site_history


def downscale(file: PathLike, home: HomeLike = None, out: PathLike | None = None) -> pd.DataFrame:
    """A forecast as `site, start, member, time, t_air, ssrd, t_soil, theta_soil, precip`, hour by hour.

    `derived` names the channels that the forecast lacks. They are fitted to each site's record before each
    start. The table is also written to `out`, if that is given.
    """
    from soil_pipeline.forecast.downscaling import as_rows, downscale_forecast

    home, target = Home.open(home), Path(out) if out else None
    check_ending(target)
    forecast, archive = read_with_archive(home, Path(file))
    table = as_rows(downscale_forecast(forecast, site_history(home), archive), forecast)
    if target:
        write_table(table, target)
    return table


def forecast_store(home: Home) -> Path:
    """Where the traces of the home's present forecasts belong."""
    name = fingerprint(inputs_fingerprint(home), home.settings.model.input_mode)
    return home.state("forecast_traces") / name / "training_data_dlesym.zarr"


def build_forecast_traces(home: Home) -> Path:
    """Stores every forecast of the home as traces, with the flux that followed, unless that is done."""
    path = forecast_store(home)
    if not keep_if_whole(path.parent):
        from soil_pipeline.forecast.traces import forecast_traces, with_labels

        history, forecasts, mode = site_history(home), home_forecasts(home), home.settings.model.input_mode
        parts = [forecast_traces(each, history, archive_for(home, each, forecasts), mode) for each in forecasts]
        traces = with_labels(concatenate(parts), history)
        derived = dict.fromkeys(" ".join(dict.fromkeys(traces.about["derived"])).split())
        write_traces(traces, path, {"source": source_of(home), "derived": " ".join(derived)})
    return path
