"""The packaged model, calibrated at sites whose flux follows a law that it was not trained on."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soil_pipeline.flux.calibration.blend import fit_blend
from soil_pipeline.flux.calibration.conditions import conditions_of
from soil_pipeline.flux.calibration.estimate import base_flux
from soil_pipeline.flux.calibration.totals import Sums
from soil_pipeline.flux.validation.evaluation import evaluate
from soil_pipeline.flux.validation.metrics import score
from soil_pipeline.flux.validation.splits import Splitter
from soil_pipeline.flux.validation.tasks import hidden_readings
from soil_pipeline.flux.validation.visits import leave_visits_out
from soil_pipeline.workflow.model.base_model import base_model
from soil_pipeline_tests.homes import GRAMS_PER_HOUR, readings, site_table, traces_of

TABLE = readings("field", start="2023-03-01", days=150, level=7.0)
TRUE = TABLE["flux"].to_numpy()
VISITS = np.arange(12) * (24 * 12 + 2) + 130


@pytest.fixture(scope="module")
def model():
    return base_model("sensor", 60)


def seeing(rows, flux=TRUE):
    return traces_of(TABLE.assign(flux=pd.Series(flux).iloc[rows]))


def test_twelve_visits_find_the_level_and_narrow_the_interval(model):
    blind, visited = (model.predict(seeing(rows)) for rows in ([], VISITS))
    assert score(TRUE, blind["flux"]).r2 < 0
    assert score(TRUE, visited["flux"]).r2 > 0.6
    assert np.mean((visited["flux_lo"] < TRUE) & (visited["flux_hi"] > TRUE)) > 0.85
    assert np.mean(visited["flux_hi"] / visited["flux"]) < np.mean(blind["flux_hi"] / blind["flux"])


def test_a_gap_is_filled_and_the_readings_are_kept(model):
    gap = np.arange(1500, 1836)
    outputs = model.predict(seeing(np.delete(np.arange(len(TRUE)), gap)))
    assert np.flatnonzero(~outputs["measured"]).tolist() == gap.tolist()
    np.testing.assert_allclose(np.delete(outputs["flux"], gap), np.delete(TRUE, gap), rtol=1e-6)
    assert score(TRUE[gap], outputs["flux"][gap]).r2 > 0.8


@pytest.mark.parametrize("wild", [95.0, 0.0])
def test_one_wild_visit_is_set_aside(model, wild):
    spoilt = TRUE.copy()
    spoilt[VISITS[5]] = wild
    clean, outputs = (model.predict(seeing(VISITS, flux)) for flux in (TRUE, spoilt))
    assert score(TRUE, outputs["flux"]).r2 > score(TRUE, clean["flux"]).r2 - 0.05
    assert np.flatnonzero(outputs["measured"]).tolist() == np.delete(VISITS, 5).tolist()


@settings(max_examples=25)
@given(
    flux=st.lists(st.floats(-5, 100, width=32), max_size=5),
    hours=st.integers(5, 200),
    t_soil=st.floats(-60, 80),
    theta_soil=st.floats(0, 1),
)
def test_any_possible_readings_give_an_ordered_interval(model, flux, hours, t_soil, theta_soil):
    table = TABLE.head(hours).assign(t_soil=t_soil, theta_soil=theta_soil, flux=np.nan)
    table.loc[np.arange(len(flux)) * (hours // 5), "flux"] = flux
    estimate = model.estimate(traces_of(table))
    bounds = np.array(
        [
            np.minimum(table["flux"].fillna(0), 0),
            *(estimate.outputs[name][:hours] for name in ("flux_lo", "flux", "flux_hi")),
        ]
    )
    assert np.isfinite(bounds).all()
    assert (np.diff(bounds, axis=0) >= 0).all()
    assert np.isfinite(estimate.carbon(np.zeros(len(estimate.driven), int))).all()


def test_a_forecast_reads_only_the_known_flux(model):
    past = traces_of(TABLE.head(2000))
    honest, spoilt = (model.predict(seeing(slice(None), TRUE * factor), known=past) for factor in (1, 3))
    np.testing.assert_array_equal(honest["flux"], spoilt["flux"])
    assert honest["flux"][2000:2500].mean() == pytest.approx(TRUE[2000:2500].mean(), rel=0.15)


def test_a_site_does_not_depend_on_the_others(model):
    alone = model.predict(seeing(VISITS))
    both = model.predict(traces_of(pd.concat([TABLE.assign(flux=TABLE["flux"].iloc[VISITS]), readings("other")])))
    np.testing.assert_allclose(both["flux_hi"][: len(TABLE)], alone["flux_hi"], rtol=1e-3)


@pytest.mark.parametrize(("mode", "step"), [("sensor", 30), ("sensor", 180), ("era5", 60)])
def test_the_base_model_works_in_other_modes_and_steps(model, mode, step):
    table = TABLE.assign(t_soil_era5=TABLE["t_soil"], theta_soil_era5=TABLE["theta_soil"], ssrd=0.0)
    table = table.drop(columns=["flux", *(["t_soil", "theta_soil"] if mode == "era5" else [])])
    flux = base_model(mode, step).predict(traces_of(table, step_minutes=step))["flux"]
    assert np.nanmean(flux) == pytest.approx(
        model.predict(seeing([]))["flux"].mean(), rel=0.15 if mode == "era5" else 0.02
    )


def test_inputs_outside_training_are_named(model):
    assert model.outside_training(traces_of(TABLE)) == {"field": {}}
    assert model.outside_training(traces_of(TABLE.assign(theta_soil=0.9))) == {
        "field": {"theta_soil": "volumetric soil moisture 0.9 m³/m³ (training: 0.02 to 0.65)"}
    }


def test_noise_about_zero_sums_as_the_readings_do(model):
    noise = np.random.default_rng(0).normal(0.02, 0.3, 960)
    table = TABLE.head(960).assign(flux=noise)
    (whole,) = Sums.of(model.estimate(traces_of(table))).totals("all").itertuples()
    assert whole.total == pytest.approx(noise.sum() * GRAMS_PER_HOUR, rel=1e-4)
    assert whole.total_lo < whole.total < whole.total_hi < 2
    gappy = table.assign(flux=table["flux"].where(np.arange(960) % 240 < 120))
    assert model.predict(traces_of(gappy))["flux"].mean() < 0.06  # Raised to zero, the readings' mean is 0.13.


def test_one_visit_is_not_a_measured_day():
    daily = base_model("sensor", 1440)
    visited = daily.estimate(
        traces_of(TABLE.assign(flux=TABLE["flux"].iloc[np.arange(12) * 288 + 6]), step_minutes=1440)
    )
    (whole,) = Sums.of(visited).totals("all").itertuples()
    assert whole.measured == 0
    assert whole.total_lo < TRUE.sum() * GRAMS_PER_HOUR < whole.total_hi
    assert daily.predict(traces_of(TABLE, step_minutes=1440))["measured"].mean() > 0.95


def test_totals_hold_every_hour_of_their_local_days_and_say_what_they_cover(model):
    table = TABLE.head(24 * 20).assign(flux=2.0).drop(range(24 * 14 + 4, 24 * 15 + 11))
    sums = Sums.of(model.estimate(traces_of(table, site_table(["field"]).assign(timezone="America/New_York"))), "D")
    days, months = sums.totals("day").set_index("period"), sums.totals("month")
    hours = {"2023-02-28": 24, "2023-03-01": 24, "2023-03-12": 23, "2023-03-15": 24, "2023-03-16": 24}
    np.testing.assert_allclose(days["total"][list(hours)], np.array([*hours.values()]) * 2 * GRAMS_PER_HOUR, rtol=0.04)
    np.testing.assert_allclose(days["covered"][list(hours)], [5 / 24, 1, 1, 0, 17 / 24], rtol=1e-5)
    assert months[["from", "to"]].to_numpy().tolist() == [["2023-02-28"] * 2, ["2023-03-01", "2023-03-20"]]
    assert months["partial"].all()
    assert not days["partial"].any()
    assert sums.totals("all")["total"].item() == pytest.approx(days["total"].sum())


def test_errors_that_last_do_not_average_out_of_a_total(model):
    estimate = model.estimate(seeing(VISITS))
    totals = {by: Sums.of(estimate, "D").totals(by) for by in ("day", "all")}
    widths = {kind: table["total_hi"] - table["total_lo"] for kind, table in totals.items()}
    assert 2 * np.linalg.norm(widths["day"]) < widths["all"].item() < widths["day"].sum()
    assert totals["all"]["total_lo"].item() < TRUE.sum() * GRAMS_PER_HOUR < totals["all"]["total_hi"].item()


def test_a_visit_that_is_left_out_cannot_inform_its_own_prediction(model):
    changed = TRUE.copy()
    changed[VISITS[3]] *= 1.5
    first, second = (leave_visits_out(model.estimate(seeing(VISITS, flux))) for flux in (TRUE, changed))
    assert np.isclose(first["flux"], second["flux"], rtol=1e-6).tolist() == [visit == 3 for visit in range(12)]


def test_the_tasks_hide_what_they_say():
    traces = traces_of(TABLE.head(24 * 140))
    hidden = hidden_readings(replace(traces, about=traces.about | {"lon": np.zeros(1)}), np.ones(24 * 140, bool))
    hours = np.flatnonzero(~hidden["spot"]) % 24
    assert len(hours) == 12
    assert ((hours >= 8) & (hours <= 16)).all()
    assert (hidden["gap"].mean(), hidden["tail"][-1], hidden["tail"].mean()) == (0.2, True, 0.25)


def test_the_network_prevails_where_it_is_better_but_not_at_a_site_of_visits(model):
    traces = traces_of(pd.concat([readings("chambers"), TABLE.assign(flux=TABLE["flux"].iloc[VISITS])]))
    conditions = list(conditions_of(traces, "sensor"))
    flux, step, base = traces.channel("flux"), np.arange(traces.bounds[-1]), base_flux(traces, conditions, model.base)
    held = (step > 600) & (step < 900)
    good, bad = (fit_blend(traces, conditions, base, network, ~held, held) for network in (flux, np.full_like(flux, 2)))
    assert good.known.weight > 0.9 > 0.2 > bad.known.weight > bad.new.weight
    assert (good.share("chambers"), good.share("field")) == (good.known, good.new)
    assert (bad.share("elsewhere").weight, bad.has_a_say("elsewhere"), bad.has_a_say("field")) == (0, False, True)


def test_a_new_site_takes_the_level_of_its_neighbours_and_little_of_a_distant_sites(model):
    measured = pd.concat([readings(site, start="2023-03-01", days=150, level=7.0) for site in "abcd"])

    def mean_flux(lat, **changes):
        traces = traces_of(measured, site_table(list("abcd")).assign(lat=lat))
        conditions, steps = list(conditions_of(traces, "sensor")), np.ones(traces.bounds[-1], bool)
        base = base_flux(traces, conditions, model.base)
        blend = replace(fit_blend(traces, conditions, base, base, steps, ~steps), **changes)
        return replace(model, blend=blend).predict(seeing([]))["flux"].mean()

    alone = model.predict(seeing([]))["flux"].mean()
    assert alone < 0.5 * TRUE.mean()
    assert mean_flux(lat=40.0) == pytest.approx(TRUE.mean(), rel=0.2)
    assert alone < mean_flux(lat=50.0) < 1.2 * alone
    assert mean_flux(lat=40.0, trained=["field"]) == alone


def test_the_uncalibrated_prediction_of_a_fold_reads_no_test_flux(model):
    traces = traces_of(pd.concat([readings("a", days=30), readings("b", days=30)]))
    split = Splitter(traces, model.settings).split("loso", "b")
    spoilt = replace(traces, channels=traces.channels | {"flux": traces.channel("flux") * (1 + split.test)})
    first, second = (evaluate(model, each, split).predictions for each in (traces, spoilt))
    pd.testing.assert_frame_equal(first.drop(columns="observed"), second.drop(columns="observed"))
