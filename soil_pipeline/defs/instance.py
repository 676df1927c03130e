"""The Dagster instance that keeps a home's runs."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import dagster as dg

from soil_pipeline.errors import SoilError
from soil_pipeline.home import Home
from soil_pipeline.storage import published, writing_to

# A command's output belongs in its terminal. Capturing it takes four processes a run, which print on Ctrl-C.
_NO_CAPTURE = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}


def instance_folder(home: Home) -> Path:
    """The value of DAGSTER_HOME for this home. Users may edit the dagster.yaml in it.

    A deployment names its own instance in SOIL_DAGSTER_HOME. A user's DAGSTER_HOME is not taken, because the
    homes that shared it would overwrite each other's partitions.
    """
    if deployed := os.environ.get("SOIL_DAGSTER_HOME"):
        return Path(deployed)
    if misread := re.search(r"\?|%[0-9a-fA-F]{2}", str(home.root)):  # Dagster puts the path in a URL, unescaped.
        raise SoilError(
            f"Dagster cannot keep its runs in {home.root}, because of the '{misread[0]}'. Rename the folder."
        )
    folder = home.state("dagster")
    if not (folder / "dagster.yaml").exists():
        with published(folder / "dagster.yaml") as draft:
            draft.write_bytes(files(__package__).joinpath("dagster.yaml").read_bytes())
    return folder


@contextmanager
def open_instance(home: Home) -> Iterator[dg.DagsterInstance]:
    os.environ.setdefault("DAGSTER_DISABLE_TELEMETRY", "1")
    with writing_to(home.root):
        with home.lock("dagster"):
            instance = dg.DagsterInstance.local_temp(str(instance_folder(home)), {"compute_logs": _NO_CAPTURE})
        with instance:
            yield instance
