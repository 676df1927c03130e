"""Only what can be inferred is filled, and what is doubtful says so."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from soil_pipeline import SoilError, fill_table, train_soilformer
from soil_pipeline.config.soilformer import SoilFormerSettings
from soil_pipeline.soilformer.features import describe
from soil_pipeline.soilformer.findings import Findings
from soil_pipeline.soilformer.fitting import fit, held_out_rows
from soil_pipeline.soilformer.generated import generated_table
from soil_pipeline.soilformer.grouping import site_codes
from soil_pipeline_tests.soilformer.test_filling import MEASURED


@pytest.fixture(scope="module")
def truth():
    return generated_table(300, seed=2)


def test_context_is_left_alone_unless_it_is_asked_for(model, truth):
    table = truth.head(6).assign(lat=[np.nan] * 5 + [41.5], top=np.nan).drop(columns="lon")
    filled = fill_table(table, model)
    pd.testing.assert_frame_equal(filled[["lat", "top"]], table[["lat", "top"]])
    assert not {"lon", "lat_lo", "top_lo"} & set(filled)

    asked = fill_table(table, model, columns=["Lat", "top"])
    assert asked["top"].notna().all() and asked["clay"].equals(table["clay"])
    assert asked.loc[:2, ["lat", "lat_lo", "lat_hi"]].nunique().eq(1).all()
    assert asked.at[0, "lat_lo"] < asked.at[0, "lat"]
    assert asked.loc[3:, "lat"].tolist() == [41.5] * 3


def test_a_column_that_the_model_lacks_cannot_be_asked_for(model, truth):
    with pytest.raises(SoilError, match=r"cannot fill 'sample_id'\. Choose from 'lat'"):
        fill_table(truth, model, columns="sample_id")


def test_a_site_gets_one_class_where_sites_have_one(model, truth):
    table = truth.assign(land_cover=[None, "peat bog"] + [None] * (len(truth) - 2))
    filled = fill_table(table, model)
    assert filled.groupby("site")["land_cover"].nunique().eq(1).all()
    assert filled["land_cover"].head(3).eq("peat bog").all()


def test_a_site_without_a_laboratory_value_is_set_apart(model, truth, caplog):
    table = truth.head(6).copy()
    table.loc[1:, MEASURED] = np.nan
    filled = fill_table(table, model)
    assert filled["fill_basis"].tolist() == ["sample", "site", "site", "context", "context", "context"]
    assert filled["cec"].notna().tolist() == filled["cec_hi"].notna().tolist() == [True] * 3 + [False] * 3
    assert "3 rows are not filled" in caplog.text
    assert fill_table(table, model, from_context=True)[MEASURED].notna().all(axis=None)


def test_peat_is_flagged_and_its_interval_reaches_it(model, truth):
    mineral = truth.dropna().head(30).assign(site=range(30), bulk_density=np.nan)
    peat = mineral.assign(site=range(30, 60), organic_carbon=30.0, nitrogen=2.0, cec=110.0)
    filled = fill_table(pd.concat([mineral, peat]), model)
    assert filled["fill_outside_range"][:30].mean() < 0.15
    assert filled["fill_outside_range"][30:].all()
    assert (filled["bulk_density_lo"][30:] < 1 / (0.62 + 0.06 * 30) + 0.05).mean() > 0.85


def test_means_add_up_where_medians_fall_short(model, truth):
    known = truth[truth["organic_carbon"].notna()]
    table = known[["site", "top", "bottom", "ph_h2o"]]
    median, mean = (fill_table(table, model, mean=mean, from_context=True) for mean in (False, True))
    assert median["organic_carbon"].sum() < 0.95 * known["organic_carbon"].sum()
    assert mean["organic_carbon"].sum() == pytest.approx(known["organic_carbon"].sum(), rel=0.04)
    assert mean[["clay", "silt", "sand"]].sum(axis=1).to_numpy() == pytest.approx(100)


def test_training_states_the_error_of_a_column_that_a_site_lacks(model, truth):
    scores = Findings.load(model).scores.loc["bulk_density"]
    filled = fill_table(truth.drop(columns="bulk_density"), model)
    assert scores["error"] < 0.85 * scores["error_column"]
    assert (filled["bulk_density"] - truth["bulk_density"]).abs().mean() == pytest.approx(
        scores["error_column"], rel=0.25
    )
    covered = truth["bulk_density"].between(filled["bulk_density_lo"], filled["bulk_density_hi"])
    assert 0.8 < covered[truth["bulk_density"].notna()].mean() < 0.97


def test_nothing_of_a_member_is_fitted_on_its_held_out_sites():
    table, settings = generated_table(16), SoilFormerSettings(members=1, steps=2)
    (held_out,) = held_out_rows(site_codes(table, "site"), settings.members, settings.seed)
    changed = table.assign(cec=table["cec"].mask(held_out, 10 * table["cec"]))
    first, second = (fit(describe(each, Path("table"), "site"), settings)[0].members[0] for each in (table, changed))
    assert first.encoding.as_json() == second.encoding.as_json()
    assert first.network.levels.equal(second.network.levels)
    assert first.processes[0].weights.equal(second.processes[0].weights)


def test_a_filled_table_is_not_trained_on(model, truth, tmp_path):
    fill_table(truth.head(30), model, tmp_path / "filled.csv")
    with pytest.raises(SoilError, match="was written by `fill`"):
        train_soilformer(tmp_path / "filled.csv", tmp_path / "model")
