"""The Dagster instance that keeps a home's runs."""

import os
from importlib.resources import files
from pathlib import Path

import dagster as dg

from soil_pipeline.home import Home
from soil_pipeline.storage import published


def instance_folder(home: Home) -> Path:
    """The value of DAGSTER_HOME for this home. Users may edit the dagster.yaml in it."""
    folder = home.state("dagster")
    if not (folder / "dagster.yaml").exists():
        with published(folder / "dagster.yaml") as draft:
            draft.write_bytes(files(__package__).joinpath("dagster.yaml").read_bytes())
    return folder


def open_instance(home: Home) -> dg.DagsterInstance:
    os.environ.setdefault("DAGSTER_DISABLE_TELEMETRY", "1")
    with home.lock("dagster"):
        return dg.DagsterInstance.from_config(str(instance_folder(home)))
