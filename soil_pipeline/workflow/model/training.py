"""Trains a home's flux model and registers it."""

import logging
from dataclasses import replace

import numpy as np

from soil_pipeline.errors import SoilError
from soil_pipeline.flux.network.features import require_channels
from soil_pipeline.flux.validation.splits import Splitter, TooLittleData
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker, Version
from soil_pipeline.workflow.model.base_model import base_model, base_model_source
from soil_pipeline.workflow.model.folds import Result, store_result, train_results
from soil_pipeline.workflow.record.trace_store import present_traces
from soil_pipeline.workflow.stored import MODELS

log = logging.getLogger(__name__)

MIN_VISIT_READINGS = 1000
MOST_READINGS_IN_VISIT = 3


def final_result(home: Home) -> Result:
    """The model that the present traces and settings give: the packaged one, if they are too few to train on."""
    stored, settings = present_traces(home), home.settings.model
    result = Result.of(home, stored, "final", "all", settings)
    if result.folder.exists() or not _why_untrained(home):
        return result
    folder = MODELS.folder(home, base_model_source(), settings.input_mode, stored.traces.step_minutes)
    return replace(result, fold="packaged", folder=folder)


def train_and_register(home: Home, tracker: Tracker) -> Version:
    """Trains on the present traces, unless that model is stored, and makes it a registered version."""
    stored, settings, result = present_traces(home), home.settings.model, final_result(home)
    require_channels(stored.traces, settings.input_mode)
    if result.fold == "packaged":
        if stored.traces.origin == "simulated":
            raise SoilError(f"No model can be trained on {home.root}: {_why_untrained(home)}. Simulate more.")
        log.info("This home uses the packaged base model, calibrated on its readings: %s.", _why_untrained(home))
        store_result(result, base_model(settings.input_mode, stored.traces.step_minutes))
        run = result.as_run("packaged base model", stored)
        run = replace(run, sources=[base_model_source()], params={"origin": "measured", "packaged": True})
    else:
        if not result.exists:
            list(train_results(home, stored, [Splitter(stored.traces, settings).final()], settings))
        run = result.as_run("flux model", stored)
    return tracker.register(home.settings.tracking.model_name, result.folder, "soil_pipeline.serving", tracker.log(run))


def present_version(home: Home, tracker: Tracker) -> Version:
    """The registered version of the model that the present traces and settings give."""
    name = final_result(home).folder.name
    for version in tracker.versions(home.settings.tracking.model_name):
        if version.fingerprint == name:
            return version
    raise SoilError(
        "No model is trained on the present traces. Materialize `flux_model`, or use `soil-pipeline train`."
    )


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
