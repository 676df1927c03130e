import json
import shutil

import numpy as np
import pandas as pd
import pytest

from soil_pipeline import SoilError, fill_table, train_soilformer
from soil_pipeline.soilformer.findings import Findings
from soil_pipeline.soilformer.generated import generated_table
from soil_pipeline_tests.homes import command
from soil_pipeline_tests.soilformer.conftest import with_extras
from soil_pipeline_tests.soilformer.test_ingestion import write_release

TEXTURE = ["clay", "silt", "sand"]
MEASURED = [*TEXTURE, "organic_carbon", "nitrogen", "bulk_density", "ph_h2o", "ph_cacl2", "cec"]


@pytest.fixture(scope="module")
def truth():
    return with_extras(generated_table(200, seed=1))


@pytest.fixture(scope="module")
def holes(truth):
    hidden = np.random.default_rng(0).random((len(truth), len(MEASURED))) < 0.2
    return truth.assign(**truth[MEASURED].mask(hidden))


@pytest.fixture(scope="module")
def filled(model, holes):
    return fill_table(holes, model)


def relative_error(filled, holes, truth):
    """Over the error of each column's median."""
    hidden = truth[MEASURED].where(holes[MEASURED].isna())
    return ((filled[MEASURED] - hidden).abs().mean() / (hidden - hidden.median()).abs().mean()).mean()


def test_observed_cells_come_back_unchanged_and_no_blank_is_left(holes, filled):
    assert list(filled.columns[: holes.shape[1]]) == list(holes.columns)
    assert filled.notna().all(axis=None)
    given = holes.drop(columns="retention")
    pd.testing.assert_frame_equal(filled[given.columns].where(given.notna()), given)


def test_fills_are_accurate_and_their_intervals_hold_at_unseen_sites(truth, holes, filled):
    assert relative_error(filled, holes, truth) < 0.4
    covered = [
        truth[name].between(filled[f"{name}_lo"], filled[f"{name}_hi"])[holes[name].isna() & truth[name].notna()]
        for name in MEASURED
    ]
    assert 0.85 < pd.concat(covered).mean() < 0.95


def test_other_samples_of_the_site_help(model, truth, holes, filled):
    alone = fill_table(holes.assign(site=holes.index), model)
    assert relative_error(filled, holes, truth) < 0.8 * relative_error(alone, holes, truth)


def test_fills_are_physical(holes, filled):
    assert filled[TEXTURE].sum(axis=1).to_numpy() == pytest.approx(100, abs=0.01)
    for name in MEASURED:
        assert filled[name].between(filled[f"{name}_lo"], filled[f"{name}_hi"]).all()
        assert (filled[f"{name}_lo"] >= 0).all()


def test_row_order_other_sites_and_the_site_column_do_not_matter(model, holes, filled):
    some = holes.head(90).sample(frac=1, random_state=0).drop(columns="site")
    pd.testing.assert_frame_equal(fill_table(some, model)[MEASURED], filled.loc[some.index, MEASURED], rtol=1e-3)


def test_vectors_are_filled_whole_or_in_part(model, truth):
    table = truth.dropna().head(40).assign(retention=[None] * 39 + ["[0.4, nan]"])
    filled = fill_table(table, model)
    assert np.abs(np.stack(filled["retention"]) - np.stack(truth["retention"][table.index]))[:39].mean() < 0.012
    low, value, high = (filled[f"retention{end}"].iloc[-1] for end in ("_lo", "", "_hi"))
    assert low[0] == value[0] == high[0] == 0.4
    assert low[1] < value[1] < high[1]


def test_classes_are_filled_with_a_probability_and_an_unseen_one_stays(model, truth):
    table = truth.astype({"tilled": "boolean"})
    table.loc[::3, ["land_cover", "tilled"]] = None
    table.loc[1, "land_cover"] = "=peat bog"
    filled = fill_table(table, model)
    assert filled.loc[1, "land_cover"] == "=peat bog"
    for name in ("land_cover", "tilled"):
        assert (filled[name] == truth[name])[::3].mean() > 0.95
        assert filled[f"{name}_probability"][::3].between(0.25, 1).all()


def test_a_missing_column_is_estimated_and_a_respelled_one_is_found(model, truth):
    filled = fill_table(truth.drop(columns="ph_cacl2").rename(columns={"ph_h2o": "pH(H2O)"}), model)
    assert (filled["ph_cacl2"] - truth["ph_cacl2"]).abs().mean() < 0.3
    assert "pH(H2O)_lo" in filled and "ph_h2o" not in filled


def test_a_value_below_the_detection_limit_is_not_a_blank(model):
    filled = fill_table(pd.DataFrame({"nitrogen": ["<0.02", "< LOD", "0.2"], "organic_carbon": 2.0}), model)
    assert filled.loc[0, ["nitrogen_lo", "nitrogen", "nitrogen_hi"]].tolist() == [0, 0.01, 0.02]
    assert 0 < filled.loc[1, "nitrogen"] < 0.01


@pytest.mark.parametrize("rows", [0, 1])
def test_a_table_with_nothing_to_fill(model, truth, rows):
    table = truth.dropna().head(rows)
    assert fill_table(table, model)["cec"].tolist() == table["cec"].tolist()


def test_identifiers_keep_their_form_and_a_blank_sample_is_filled(model, tmp_path):
    (tmp_path / "table.csv").write_text("id,lab_no,top,clay\n7,007,0,\n8,010,10,25\n")
    filled = fill_table(tmp_path / "table.csv", model, from_context=True)
    assert filled[["id", "lab_no", "top"]].to_dict("list") == {"id": [7, 8], "lab_no": ["007", "010"], "top": [0, 10]}
    pd.DataFrame({"clay": [None, 20, None]}).to_parquet(tmp_path / "table.parquet")
    assert fill_table(tmp_path / "table.parquet", model, from_context=True)["clay"].count() == 3


def test_an_element_that_was_never_measured_is_not_made_up(tmp_path):
    train_soilformer(write_release(tmp_path / "release"), tmp_path / "model", members=1, steps=1)
    filled = fill_table(tmp_path / "release" / "tabular_data.csv", tmp_path / "model")
    assert filled["curve"][1] == pytest.approx([0.4, 0.3, np.nan], nan_ok=True)


def test_a_change_of_unit_is_pointed_out(model, holes, caplog):
    fill_table(holes.head(30).assign(bulk_density=1400), model)
    assert "'bulk_density' lie far from" in caplog.text


def test_it_learns_the_relations_of_the_table(model):
    effects = Findings.load(model).interactions
    assert effects.at["ph_h2o", "ph_cacl2"] > 0.2
    assert effects.at["organic_carbon", "nitrogen"] > 0.2
    assert effects.at["clay", "sand"] < -0.1
    assert effects.at["bulk_density", "organic_carbon"] < -0.1
    assert (model / "report.html").read_text().count("<img") == 2


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"yield": [1.0]}, "none of the model's columns"),
        ({"clay": ["1", "heavy"]}, "row 1, column 'clay': 'heavy' is not a number"),
        ({"retention": ["[1, 2, 3]"]}, "does not hold 2 numbers"),
        ({"clay": [1.0], "clay_lo": [0.0]}, "already has column 'clay_lo'"),
    ],
)
def test_bad_tables_are_refused(model, table, message):
    with pytest.raises(SoilError, match=message):
        fill_table(pd.DataFrame(table), model)


def test_a_damaged_or_absent_model_is_refused(model, holes, tmp_path):
    with pytest.raises(SoilError, match="holds no SoilFormer"):
        fill_table(holes, tmp_path)
    shutil.copytree(model, tmp_path / "copy")
    (tmp_path / "copy" / "soilformer.safetensors").write_bytes(b"")
    with pytest.raises(SoilError, match="damaged"):
        fill_table(holes, tmp_path / "copy")


def test_no_file_of_the_user_is_overwritten(model, tmp_path):
    generated_table(10).to_csv(table := tmp_path / "table.csv", index=False)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(SoilError, match="would replace"):
        train_soilformer(table, tmp_path)
    with pytest.raises(SoilError, match="is an input"):
        fill_table(table, model, table)


@pytest.mark.parametrize(
    ("table", "message"), [(generated_table(3), "9 rows to learn from"), (generated_table(20)[["cec"]], "one feature")]
)
def test_too_little_to_learn_from(tmp_path, table, message):
    table.to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(SoilError, match=message):
        train_soilformer(tmp_path / "table.csv", tmp_path / "model")


def test_the_commands_replace_an_earlier_model_and_fill_a_csv(model, tmp_path):
    table, out = tmp_path / "table.csv", shutil.copytree(model, tmp_path / "model")
    generated_table(12).assign(site="Müller Nord", constant=1).to_csv(table, sep=";", decimal=",", index=False)
    trained = command("soilformer", "train", table, "--out", out, "--group", "Site", "--steps", 3, "--simulated")
    assert trained.stdout.startswith("feature,cells,error,error_column,error_alone,"), trained.stderr
    assert json.loads((out / "soilformer.json").read_text())["origin"] == "simulated"
    result = command("soilformer", "fill", table, "--model", out, "--out", tmp_path / "filled.csv")
    assert "simulated" in result.stderr
    printed = command("soilformer", "fill", table, "--model", out, "--columns", "cec, Clay", "--mean", "--from-context")
    assert printed.stdout.partition("\n")[0].endswith(
        "constant,clay_lo,clay_hi,cec_lo,cec_hi,fill_basis,fill_outside_range"
    )
    filled = pd.read_csv(tmp_path / "filled.csv")
    assert filled.notna().all(axis=None)
    assert filled["cec"].where(generated_table(12)["cec"].notna()).equals(generated_table(12)["cec"])
