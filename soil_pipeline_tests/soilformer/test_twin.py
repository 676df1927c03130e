from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline import SoilError
from soil_pipeline.config.soilformer import SoilFormerSettings
from soil_pipeline.soilformer.fitting import fit
from soil_pipeline.soilformer.ingestion import ingest
from soil_pipeline.soilformer.model_files import load_model
from soil_pipeline.soilformer.site_properties import estimate
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.record.site_table import site_context
from soil_pipeline.workflow.soilformer.estimates import ESTIMATED
from soil_pipeline.workflow.soilformer.section import sections
from soil_pipeline_tests.homes import measured_home
from soil_pipeline_tests.soilformer.test_ingestion import write_lucas

SIMULATED = SoilFormerSettings("simulated")


def sites(**columns):
    return pd.DataFrame({"site": "plot", "lat": 40.0, "lon": -90.0} | columns).reindex(
        columns=["site", "lat", "lon", "land_cover", *ESTIMATED]
    )


def test_estimates_are_in_the_twins_units_and_use_what_the_site_has(model):
    found = estimate(load_model(model), sites(clay_pct=[10, 50, np.nan]), SIMULATED)
    assert found["clay_pct"].isna().tolist() == [True, True, False]
    assert found.at[0, "sand_pct"] > found.at[1, "sand_pct"]
    assert 3000 < found.at[0, "soc_initial"] < found.at[1, "soc_initial"] < 20_000
    for name in ESTIMATED:
        assert found.at[2, f"{name}_lo"] < found.at[2, name] < found.at[2, f"{name}_hi"]


def test_the_carbon_stock_comes_from_means(model):
    found = estimate(load_model(model), sites(bulk_density=[1.3]), SIMULATED)
    layer = pd.DataFrame({"lat": [40.0], "lon": -90.0, "top": 0.0, "bottom": 30.0, "bulk_density": 1.3})
    median, mean = (soil_pipeline.fill_table(layer, model, mean=mean).at[0, "organic_carbon"] for mean in (False, True))
    assert median < mean
    assert found.at[0, "soc_initial"] == pytest.approx(mean / 100 * 1.3 * 30 * 1e4, rel=1e-4)


def test_a_site_outside_the_tables_area_gets_no_estimate(model):
    found = estimate(load_model(model), sites(lon=[-90, 11]), SIMULATED)
    assert found["ph"].notna().tolist() == [True, False]


def test_a_wrong_column_in_the_mapping_is_named(model):
    with pytest.raises(SoilError, match=r"soilformer\.columns names 'acidity'"):
        estimate(load_model(model), sites(lat=[40]), replace(SIMULATED, columns={"ph": "acidity"}))


def test_the_lucas_preset_converts_unit_depth_and_stones(tmp_path):
    settings = SoilFormerSettings("local", members=1, steps=2)
    table = ingest(write_lucas(tmp_path), settings)
    model, _ = fit(replace(table, cells=table.cells.assign(OC=20.0, coarse=10.0)), settings)
    found = estimate(model, sites(lat=[48.5], lon=11.5, bulk_density=1.25), settings)
    to_20_cm = 0.02 * 1.25 * 20 * 1e4 * 0.9
    assert found.at[0, "soc_initial"] == pytest.approx(to_20_cm * 1.351, rel=1e-3)


def test_the_assets_register_one_model_that_serves_and_reaches_the_sites(tmp_path):
    home = measured_home(tmp_path, soilformer={"source": "simulated", "members": 1, "steps": 5})
    for _ in range(2):
        soil_pipeline.run(home, "site_context")
    tracker = Tracker(home)
    (version,) = tracker.versions("soil-flux-soilformer")
    run = tracker.client.get_run(version.run_id)
    assert run.data.params["origin"] == "simulated" and run.data.metrics["error/clay"] > 0
    assert len(run.inputs.dataset_inputs) == 1

    import mlflow.pyfunc

    served = mlflow.pyfunc.load_model(f"{run.info.artifact_uri}/model")
    assert served.predict(pd.DataFrame({"clay": [20.0], "silt": [30.0]}))["sand"][0] == pytest.approx(50)
    assert site_context(home)["ph_lo"].notna().all()
    assert "simulated soil table" in sections(home, tracker)[0].blocks[0]
