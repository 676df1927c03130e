"""The model version that predictions come from."""

from typing import TYPE_CHECKING

from soil_pipeline.errors import SoilError
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker, Version
from soil_pipeline.workflow.results import load_model
from soil_pipeline.workflow.training import present_version

if TYPE_CHECKING:
    from soil_pipeline.flux.model import FluxModel


def choose_champion(home: Home, tracker: Tracker) -> Version:
    """The first model becomes the champion."""
    name = home.settings.tracking.model_name
    if (champion := tracker.champion(name)) is None:
        champion = present_version(home, tracker)
        tracker.set_champion(name, champion)
    return champion


def champion_version(home: Home, tracker: Tracker) -> Version:
    if (champion := tracker.champion(home.settings.tracking.model_name)) is None:
        raise SoilError(f"{home.root} has no model yet. Use `soil-pipeline train` first.")
    return champion


def load_version(home: Home, tracker: Tracker, version: Version) -> "FluxModel":
    folder = home.state("models") / version.fingerprint
    tracker.fetch(version, folder)
    return load_model(folder)
