"""Trains a home's flux model and registers it."""

import logging
from dataclasses import replace

import numpy as np

from soil_pipeline.config.model import ModelSettings
from soil_pipeline.errors import SoilError
from soil_pipeline.flux.network.features import require_channels
from soil_pipeline.flux.validation.splits import Splitter, TooLittleData
from soil_pipeline.home import Home
from soil_pipeline.tracking import Run, Tracker, Version
from soil_pipeline.workflow.model.base_model import base_model, base_model_source
from soil_pipeline.workflow.model.folds import Result, store_result
from soil_pipeline.workflow.model.mlflow_runs import data_title, run_of
from soil_pipeline.workflow.model.signature import SIGNATURE
from soil_pipeline.workflow.model.tracked_training import train_and_log
from soil_pipeline.workflow.record.trace_store import present_traces
from soil_pipeline.workflow.stored import MODELS

log = logging.getLogger(__name__)

MIN_VISIT_READINGS = 1000
MOST_READINGS_IN_VISIT = 3
_PACKAGED = (
    "The packaged base model, trained on public records. This home had too few readings to train a model of its own."
)


def final_result(home: Home) -> Result:
    """The model that the present traces and settings give: the packaged one, if they are too few to train on."""
    stored, settings = present_traces(home), home.settings.model
    result = Result.of(home, stored, "final", "all", settings)
    if result.folder.exists() or not _why_untrained(home):
        return result
    folder = MODELS.folder(home, base_model_source(), settings.input_mode, stored.traces.step_minutes)
    return replace(result, fold="packaged", folder=folder)


def train_final(home: Home, tracker: Tracker) -> tuple[Result, str]:
    """Trains on the present traces, unless that model is stored. Returns it with the id of its MLflow run."""
    stored, result = present_traces(home), final_result(home)
    require_channels(stored.traces, result.settings.input_mode)
    if result.fold == "packaged":
        raise SoilError(f"No model can be trained on {home.root}: {_why_untrained(home)}.")
    (trained,) = train_and_log(home, tracker, {result: run_of(home, result, _run_name(home))})
    return trained


def train_and_register(home: Home, tracker: Tracker) -> Version:
    """Makes the model of the present traces and settings a registered version."""
    name, result = home.settings.tracking.model_name, final_result(home)
    if packaged := result.fold == "packaged":
        run_id, title = _log_base_model(home, tracker, result), "packaged base model"
    else:
        run_id, title = train_final(home, tracker)[1], _run_name(home)
    description = _PACKAGED if packaged else f"Trained on {data_title(home)}."
    version = tracker.register(name, result.folder, "soil_pipeline.serving", run_id, SIGNATURE, description, packaged)
    tracker.rename(run_id, title, f"version {version.number}: {title.removeprefix('model: ')}")
    return version


def present_version(home: Home, tracker: Tracker) -> Version | None:
    """The registered version of the model that the present traces and settings give, once it is trained."""
    name, versions = final_result(home).folder.name, tracker.versions(home.settings.tracking.model_name)
    return next((version for version in versions if version.fingerprint == name), None)


def _run_name(home: Home) -> str:
    if home.trial:
        return f"trial {home.trial}, {data_title(home)}"
    return "model: " + ", ".join(filter(None, [data_title(home), home.settings.model.apart_from(ModelSettings())]))


def _log_base_model(home: Home, tracker: Tracker, result: Result) -> str:
    traces, mode = present_traces(home).traces, result.settings.input_mode
    require_channels(traces, mode)
    if traces.origin == "simulated":
        raise SoilError(f"No model can be trained on {home.root}: {_why_untrained(home)}. Simulate more.")
    log.info("This home uses the packaged base model, calibrated on its readings: %s.", _why_untrained(home))
    if not result.exists:
        store_result(result, base_model(mode, traces.step_minutes))
    params = {"origin": "measured", "packaged": True, "input_mode": mode, "data.step_minutes": traces.step_minutes}
    return tracker.log(Run("packaged base model", result.folder.name, [base_model_source()], params, note=_PACKAGED))


def _why_untrained(home: Home) -> str | None:
    """Visits alone say nothing of nights or of rain, so it takes more of them to beat the base model."""
    traces = present_traces(home).traces
    splitter = Splitter(traces, home.settings.model)
    count = int(splitter.readings.sum())
    try:
        splitter.final()
    except TooLittleData:
        return f"its {count} flux readings with drivers are too few to train on"
    if count < MIN_VISIT_READINGS:
        site_days = traces.per_step(np.arange(len(traces))), traces.time.astype("datetime64[D]").astype(int)
        days = np.unique(np.stack(site_days)[:, splitter.readings], axis=1).shape[1]
        if count <= MOST_READINGS_IN_VISIT * days and traces.step_minutes < 480:
            return f"its {count} flux readings are single visits, and training needs {MIN_VISIT_READINGS} of those"
    return None
