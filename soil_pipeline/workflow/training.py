"""Trains a home's flux model and registers it."""

from soil_pipeline.errors import SoilError
from soil_pipeline.flux.features import require_channels
from soil_pipeline.flux.splits import Splitter, TooLittleData
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker, Version
from soil_pipeline.workflow.results import Result, train_results
from soil_pipeline.workflow.trace_store import present_traces


def final_result(home: Home) -> Result:
    """The model that the present traces and settings give."""
    return Result.of(home, present_traces(home), "final", "all", home.settings.model)


def train_and_register(home: Home, tracker: Tracker) -> Version:
    """Trains on the present traces, unless that model is stored, and makes it a registered version."""
    stored, settings, result = present_traces(home), home.settings.model, final_result(home)
    if not result.exists:
        require_channels(stored.traces, settings.input_mode)
        try:
            split = Splitter(stored.traces, settings).final()
        except TooLittleData as reason:
            raise SoilError(f"No model can be trained on {home.inbox}: {reason}. Add readings.") from reason
        list(train_results(home, stored, [split], settings))
    run_id = tracker.log(result.as_run("flux model", stored))
    return tracker.register(home.settings.tracking.model_name, result.folder, "soil_pipeline.serving", run_id)


def present_version(home: Home, tracker: Tracker) -> Version:
    """The registered version of the model that the present traces and settings give."""
    name = final_result(home).folder.name
    for version in tracker.versions(home.settings.tracking.model_name):
        if version.fingerprint == name:
            return version
    raise SoilError(
        "No model is trained on the present traces. Materialize `flux_model`, or use `soil-pipeline train`."
    )
