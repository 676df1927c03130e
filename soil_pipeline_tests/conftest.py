import os
from pathlib import Path

import pytest
from hypothesis import settings

import soil_pipeline
from soil_pipeline_tests.homes import measured_home

os.environ |= {"DAGSTER_DISABLE_TELEMETRY": "1", "MLFLOW_DISABLE_TELEMETRY": "true", "HF_HUB_DISABLE_TELEMETRY": "1"}
os.environ.setdefault("OMP_NUM_THREADS", "1")  # Test files run side by side.
for name in [name for name in os.environ if name.startswith("SOIL_") and name != "SOIL_TEST_DATA"]:
    del os.environ[name]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real measurements and service replies."""
    if not os.environ.get("SOIL_TEST_DATA"):
        pytest.skip("SOIL_TEST_DATA does not name the folder of real data")
    return Path(os.environ["SOIL_TEST_DATA"])


@pytest.fixture(scope="session")
def finished_home(tmp_path_factory):
    """A small measured home after a whole run. Tests share it, so they must not change it."""
    home = measured_home(tmp_path_factory.mktemp("finished"))
    soil_pipeline.run(home)
    return home
