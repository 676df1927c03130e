"""Forecasts as hourly channels at the sites."""

from datetime import date
from pathlib import Path

import pandas as pd

from soil_pipeline.export import output_path, saved
from soil_pipeline.forecast.history import PROBES, History
from soil_pipeline.home import Home, HomeLike, PathLike
from soil_pipeline.traces.store import write_traces
from soil_pipeline.workflow.forecast.files import archive_of, home_cases, inputs_fingerprint, source_of
from soil_pipeline.workflow.forecast.request import ForecastRequest
from soil_pipeline.workflow.record.inbox import read_inbox
from soil_pipeline.workflow.record.trace_store import present_record
from soil_pipeline.workflow.stored import FORECAST_TRACES, get_or_build

_STORE = "training_data_dlesym.zarr"


def downscale(
    file: PathLike | None = None,
    home: HomeLike = None,
    out: PathLike | None = None,
    start: str | date | None = None,
    days: int | None = None,
) -> pd.DataFrame:
    """A forecast as `site, start, member, time, t_air, ssrd, t_soil, theta_soil, precip`, hour by hour.

    `derived` names the channels that the forecast lacks. They are fitted to each site's record before each
    start. With no file, the members are each site's own earlier years, for 42 `days` from the end of its
    record or from `start`. The table is also written to `out`, if that is given.
    """
    from soil_pipeline.forecast.downscaling import downscaled_table

    request = ForecastRequest.of(file, start, days)
    target = output_path(out, home := Home.open(home), request.inputs)
    history = History(record := present_record(home, read_inbox(home)))
    record.caveats.tell()
    cases, archive = request.cases(home, history, [PROBES])
    return saved(record.caveats.marked(downscaled_table(cases, history, archive)), target)


def forecast_store(home: Home) -> Path:
    """Where the traces of the home's present forecasts belong."""
    return FORECAST_TRACES.folder(home, inputs_fingerprint(home), home.settings.model.input_mode) / _STORE


def build_forecast_traces(home: Home) -> Path:
    """Stores every forecast of the home as traces, with the flux that followed, unless that is done."""

    def write(draft: Path) -> None:
        from soil_pipeline.forecast.traces import forecast_traces, with_labels

        history, cases = History(present_record(home)), home_cases(home)
        traces = forecast_traces(cases, history, archive_of(home, cases), home.settings.model.input_mode)
        traces = with_labels(traces, history)
        derived = dict.fromkeys(" ".join(dict.fromkeys(traces.about["derived"])).split())
        write_traces(traces, draft / _STORE, {"source": source_of(home), "derived": " ".join(derived)})

    return get_or_build(forecast_store(home).parent, write) / _STORE
