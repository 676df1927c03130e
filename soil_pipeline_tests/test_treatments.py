"""Collars, treatments, responses and what-ifs, on soils of known flux."""

import io

import numpy as np
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline import SoilError
from soil_pipeline_tests.fields import SEASON, estimated, only_at, season, survey, total_of, true_total
from soil_pipeline_tests.homes import command, configure, measured_home

LOGGER, LEVELS = SEASON[["time", "t_soil", "theta_soil"]], [0.5, 0.8, 1.1, 1.6]
BLOCKS, EFFECTS = {"1": 0.6, "2": 1, "3": 1.3, "4": 1.7}, {"control": 1, "compost": 1.2, "trenched": 0.6}


def logged(readings):
    return pd.concat([LOGGER, readings])


@pytest.mark.parametrize("labels", [["collar"], []])
def test_the_clock_does_not_move_a_survey(labels):
    early, late = (total_of(logged(survey(LEVELS, minute)[["time", "flux", *labels]])) for minute in (25, 50))
    assert late == pytest.approx(early, rel=0.02)


def test_a_lost_collar_does_not_move_the_total():
    whole = survey(LEVELS)
    lost = whole[(whole["collar"] != 4) | (whole["time"] < "2023-07-15")]
    assert total_of(logged(lost)) == pytest.approx(total_of(logged(whole)), rel=0.02)


def test_collars_that_differ_widen_the_sites_interval():
    alike, unlike = (estimated(logged(survey(levels))).totals("all").iloc[0] for levels in ([1] * 4, LEVELS))
    assert unlike["total"] == pytest.approx(alike["total"], rel=0.02)
    assert unlike["total_hi"] - unlike["total_lo"] > 1.4 * (alike["total_hi"] - alike["total_lo"])


def test_a_wild_reading_is_judged_within_its_collar(caplog):
    clean = survey([0.3, 0.5, 0.6, 2.6]).reset_index(drop=True)
    spoilt = clean.assign(flux=clean["flux"].mask(clean.index == 5, 8 * clean["flux"]))
    usual = total_of(logged(clean))
    assert "Set aside" not in caplog.text
    assert total_of(logged(spoilt)) == pytest.approx(usual, rel=0.01)
    assert "collar 1 at 2023-07-07" in caplog.text


def trial(root, began=None, **columns):
    """Three treatments in four blocks, with one logger, and a survey that names each row's plot."""
    home, rng = measured_home(root, sites=()), np.random.default_rng(1)
    plots = pd.DataFrame([(f"{name}-{block}", name, block) for name in EFFECTS for block in BLOCKS])
    plots = plots.set_axis(["site", "treatment", "block"], axis=1).assign(lat=45, lon=0, timezone="UTC", **columns)
    plots.assign(treatment_start=began).to_csv(home.site_table, index=False)
    sheets = []
    for plot in plots.itertuples():
        own = survey(np.array([0.9, 1.1]) * BLOCKS[plot.block] * rng.lognormal(0, 0.3 if began else 0.04), rng=rng)
        own["flux"] *= np.where(own["time"] >= (began or "2000"), EFFECTS[plot.treatment], 1)
        sheets.append(own.assign(plot=plot.site))
    pd.concat(sheets).to_csv(home.inbox / "survey.csv", index=False)
    LOGGER.to_csv(home.inbox / "logger.csv", index=False)
    home = configure(root, inbox={"files": {"logger.csv": {"site": plots["site"].tolist()}}})
    soil_pipeline.run(home, "champion")
    return home


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return trial(tmp_path_factory.mktemp("trial"))


def test_blocks_show_an_effect_that_the_totals_hide(home, tmp_path):
    printed = command("contrast", "--control", "Control", "--home", home.root, "--chart", tmp_path / "figure.pdf")
    table = pd.read_csv(io.StringIO(printed.stdout)).set_index("treatment")
    compost, trenched = table.loc["compost"], table.loc["trenched"]
    assert 1.05 < compost["ratio_lo"] < 1.2 < compost["ratio_hi"] < 1.35
    assert 0 < compost["difference_lo"] < 0.2 * 1.15 * true_total() < compost["difference_hi"]
    assert compost["difference"] == pytest.approx(compost["total"] - compost["control_total"], rel=0.01)
    assert trenched["root_share_lo"] < 0.4 < trenched["root_share_hi"]
    assert (compost["plots"], compost["design"], pd.isna(compost["root_share"])) == (4, "blocks", True)
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")


def test_a_contrast_takes_a_period_and_names_a_wrong_control(home):
    table = soil_pipeline.contrast("control", home, "2023-06-01", "2023-06-30")
    assert table["control_total"][0] == pytest.approx(1.15 * true_total("2023-06-01", "2023-06-30"), rel=0.12)
    with pytest.raises(SoilError, match=r"No plot has the treatment 'ambient'\. Choose from 'control'"):
        soil_pipeline.contrast("ambient", home)


def test_totals_by_collar_have_the_sites_as_their_mean(home):
    sites, collars = (soil_pipeline.totals(home, "all", by_collar=each) for each in (False, True))
    np.testing.assert_allclose(collars.groupby("site")["total"].mean(), sites["total"], rtol=0.01)
    assert collars["total"][1] / collars["total"][0] == pytest.approx(1.1 / 0.9, rel=0.06)


def test_one_plot_a_treatment_is_said_to_tell_nothing(tmp_path):
    home = trial(tmp_path)
    sites = pd.read_csv(home.site_table)
    sites.assign(treatment=sites["treatment"].where(sites["block"] == 1)).to_csv(home.site_table, index=False)
    row = soil_pipeline.contrast(home=home).iloc[0]
    assert "cannot be told from that of its place" in row["note"]
    assert row["ratio_lo"] < 1 < row["ratio_hi"]


def test_a_start_date_takes_the_plots_own_levels_out(tmp_path):
    row = soil_pipeline.contrast(home=trial(tmp_path, began="2023-07-01")).iloc[0]
    assert (row["design"], row["from"]) == ("blocks, before and after", "2023-07-01")
    assert 1.1 < row["ratio_lo"] < row["ratio"] < row["ratio_hi"] < 1.3


def test_the_response_finds_q10_and_the_flux_at_ten_degrees():
    row = estimated(logged(survey([1]))).response().iloc[0]
    assert row["q10_lo"] < 2 < row["q10_hi"] < 3
    assert row["r10_lo"] < 2 < row["r10_hi"] < 2.8
    assert row["q10_kind"] == "apparent"


def test_the_q10_of_a_full_record_is_unsure_where_months_depart_from_the_curve():
    months = np.random.default_rng(0).lognormal(0, 0.3, 12)[SEASON["time"].dt.month - 1]
    plain, uneven = (estimated(SEASON.assign(flux=SEASON["flux"] * each)).response().iloc[0] for each in (1, months))
    assert uneven["q10_hi"] / uneven["q10_lo"] > 1.15 > plain["q10_hi"] / plain["q10_lo"]


def test_two_visits_cannot_tell_a_q10():
    row = estimated(logged(survey([1])[:2])).response().iloc[0]
    assert np.isnan(row["q10"])
    assert "cannot tell" in row["note"]


def test_warming_keeps_to_the_direct_effect_though_the_season_is_steeper():
    rooted = SEASON.assign(flux=SEASON["flux"] * np.exp(0.5 * np.cos((SEASON.index - 2600) / 1394)))
    result = estimated(logged(survey([1], field=rooted)))
    row = result.scenario(warming=2).iloc[0]
    assert result.response()["q10"].item() > 2.4
    assert 1.11 < row["ratio"] < 1.19
    assert row["ratio_lo"] < 2**0.2 < row["ratio_hi"]
    assert row["difference"] == pytest.approx(row["scenario_total"] - row["total"], rel=1e-4)
    assert (row["outside"], result.scenario(warming=9)["outside"].item()) == ("", "t_soil")


def test_a_long_record_moves_the_direct_q10():
    steep = SEASON.assign(flux=SEASON["flux"] * 2 ** ((SEASON["t_soil"] - 10) / 10))
    assert estimated(steep).response()["direct_q10"].item() > 3


def test_wetting_follows_the_soil_and_needs_moisture():
    assert estimated(SEASON).scenario(wetting=0.03)["ratio"].item() == pytest.approx((0.27 / 0.24) ** 0.3, abs=0.025)
    row = estimated(SEASON[["time", "t_soil", "flux"]]).scenario(wetting=0.03).iloc[0]
    assert np.isnan(row["ratio"])
    assert "no moisture" in row["note"]


@pytest.mark.parametrize(("warmer", "factor"), [(3, 1), (0, 1.23)])
def test_common_weather_tells_a_warm_year_from_a_changed_soil(warmer, factor):
    later = season(2024, warmer)
    years = [SEASON, later.assign(flux=factor * later["flux"])]
    result = estimated(pd.concat(years))
    totals, months = result.totals("year"), result.totals("month").set_index("period")["total"]
    assert months["2024-04":"2024-10"].sum() / months["2023-04":"2023-10"].sum() > 1.15
    common = totals["common_total"] / totals["total"]
    assert (common[0] / common[1] > 1.1) == bool(warmer)


def test_a_homes_own_input_and_events_explain_what_the_soil_does_not(tmp_path):
    days, cuts = np.arange(len(SEASON)) / 24, np.arange(20, 214, 31)
    since_cut = days - np.append(-99, cuts)[np.searchsorted(cuts, days, "right")]
    truth = SEASON.assign(LAI=2 + np.sin(days / 2.3))
    truth["flux"] *= np.exp(0.25 * (truth["LAI"] - 2) - 0.5 * np.exp(-since_cut / 10))
    home = measured_home(tmp_path, sites=())
    pd.DataFrame({"site": ["a"], "lat": 45, "lon": 0, "timezone": "UTC"}).to_csv(home.site_table, index=False)
    only_at(truth, np.arange(11, len(truth), 24 * 4), "flux").assign(site="a").to_csv(home.inbox / "a.csv")

    def error():
        soil_pipeline.run(tmp_path, "predictions")
        return np.log(pd.read_parquet(home.reports / "predictions.parquet")["flux"] / truth["flux"]).std()

    plain = error()
    configure(tmp_path, inbox={"inputs": ["lai"]})
    with_input = error()
    dates = SEASON["time"][24 * cuts].dt.strftime("%F")
    pd.DataFrame({"date": dates, "event": "Cut"}).to_csv(home.event_table, index=False)
    assert with_input < 0.9 * plain
    assert error() < 0.8 * with_input


def test_a_home_with_flux_for_july_alone_falls_back_on_the_base_model(tmp_path):
    home = measured_home(tmp_path, sites=())
    pd.DataFrame({"site": ["a"], "lat": 45, "lon": 0, "timezone": "UTC"}).to_csv(home.site_table, index=False)
    (july := only_at(SEASON, SEASON["time"].dt.month == 7, "flux")).assign(site="a").to_csv(home.inbox / "a.csv")
    soil_pipeline.run(home, "predictions")
    total = soil_pipeline.totals(home).iloc[0]
    assert total["total_lo"] < true_total() < total["total_hi"]
    assert total["total"] == pytest.approx(true_total(), rel=0.1)
    assert total["total"] == pytest.approx(total_of(july), rel=0.01)
    assert "season" in pd.read_parquet(home.reports / "predictions.parquet")["outside"][0]
