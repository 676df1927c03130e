"""The models that a released commit stored still load, and fill as they did."""

import numpy as np
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline.home import Home
from soil_pipeline.soilformer.generated import generated_table
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.record.site_table import site_context
from soil_pipeline_tests.homes import site_table
from soil_pipeline_tests.soilformer.conftest import with_extras
from soil_pipeline_tests.test_upgrade import run_released

SCRIPT = """
import glob, soil_pipeline as soil
soil.train_soilformer("table.parquet", "model", steps=20)
soil.fill_table("holes.parquet", "model", "by_folder.parquet")
soil.run("home", "site_context")
soil.fill_table("holes.parquet", glob.glob("home/.soil/soilformers/*/")[0], "by_version.parquet")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    (folder / "home").mkdir()
    (folder / "home" / "soil.toml").write_text('[soilformer]\nsource = "simulated"\nsteps = 10\nmembers = 1\n')
    site_table(["north"]).to_csv(folder / "home" / "sites.csv", index=False)
    table = with_extras(generated_table(40))
    table.to_parquet(folder / "table.parquet")
    table.assign(land_cover=table["land_cover"].mask(table.index < 3)).to_parquet(folder / "holes.parquet")
    run_released(SCRIPT, folder)
    return folder


def assert_filled_alike(now, then):
    names = ["organic_carbon", "bulk_density", "ph_h2o", "cec"]
    np.testing.assert_allclose(now[names], then[names], rtol=1e-2)
    inside = ~now["fill_outside_range"]
    np.testing.assert_allclose(now["ph_h2o_hi"][inside], then["ph_h2o_hi"][inside], rtol=1e-2)
    assert now["land_cover"][3:].equals(then["land_cover"][3:])
    assert now["land_cover"][:3].nunique() == 1


def test_a_models_folder(folder):
    filled = soil_pipeline.fill_table(folder / "holes.parquet", folder / "model")
    assert_filled_alike(filled, pd.read_parquet(folder / "by_folder.parquet"))
    means = soil_pipeline.fill_table(folder / "holes.parquet", folder / "model", mean=True)
    assert means["organic_carbon"].sum() > filled["organic_carbon"].sum()


def test_a_registered_version_and_its_home(folder):
    import mlflow

    home = Home.open(folder / "home")
    soil_pipeline.run(home, "site_context")
    assert site_context(home)["ph_lo"].notna().all()
    mlflow.set_tracking_uri(Tracker(home).uri)
    served = mlflow.pyfunc.load_model("models:/soil-flux-soilformer/1").predict(
        pd.read_parquet(folder / "holes.parquet")
    )
    assert_filled_alike(served, pd.read_parquet(folder / "by_version.parquet"))
