from dataclasses import replace

import numpy as np
import pytest

from soil_pipeline.config.simulation import SimulationSettings
from soil_pipeline.flux.network.colonization import colonization_dates, colonized_probability
from soil_pipeline.land.soil import Soil
from soil_pipeline.land.sun import top_of_atmosphere
from soil_pipeline.simulation.demo_sites import demo_sites
from soil_pipeline.simulation.sensors import as_sensed
from soil_pipeline.simulation.twin import generated_weather, simulate

SETTINGS = SimulationSettings(deployments_per_year=5)
SITES = demo_sites()


@pytest.fixture(scope="module")
def weather():
    return generated_weather(SITES, SETTINGS, 60)


@pytest.fixture(scope="module")
def traces(weather):
    return simulate(weather, SETTINGS)


def by_site(traces, name):
    return traces.channels[name].reshape(20, -1)


def lags(traces):
    return (traces.about["colonized_at"] - traces.about["deployed_at"]) / np.timedelta64(1, "D")


def test_a_days_sunlight_matches_the_worked_example_of_fao_56():
    time = np.arange("2023-09-03", "2023-09-04", np.timedelta64(5, "m"), dtype="datetime64[s]")
    megajoules = top_of_atmosphere(time, np.array([-20.0]), np.array([0.0])).mean() * 0.0864
    assert megajoules == pytest.approx(32.2, rel=0.01)


def test_the_weather_has_each_sites_climate(weather):
    np.testing.assert_allclose(by_site(weather, "t_air").mean(1), SITES["t_mean"], atol=1)
    np.testing.assert_allclose(by_site(weather, "precip").sum(1) / 3, SITES["rain_mm"], rtol=0.35)
    brightest_hour = by_site(weather, "ssrd").reshape(20, -1, 24).mean(1).argmax(1) + 0.5
    np.testing.assert_allclose(brightest_hour + SITES["lon"] / 15, 12, atol=0.6)


def test_the_soil_is_calmer_than_the_air_and_never_over_full(weather):
    assert (by_site(weather, "t_soil_era5").min(1) > by_site(weather, "t_air").min(1)).all()
    assert (by_site(weather, "theta_soil_era5").max(1) <= Soil.of(SITES).porosity + 0.01).all()


def test_a_sites_weather_follows_from_the_seed_alone(weather):
    one, year = {name: values[3:4] for name, values in SITES.items()}, replace(SETTINGS, years=1, seed=1)
    np.testing.assert_array_equal(
        generated_weather(one, SETTINGS, 60).channels["precip"], by_site(weather, "precip")[3]
    )
    assert not np.allclose(generated_weather(one, year, 60).channels["t_air"][:99], by_site(weather, "t_air")[3, :99])


def test_growing_season_flux_is_in_the_measured_range_at_every_site(traces):
    medians = np.median(by_site(traces, "flux"), axis=1)
    assert traces.about["length"].tolist() == [1008] * 300
    assert ((medians > 0.2) & (medians < 3)).all()


def test_colonization_is_sooner_with_warmth_and_a_larger_inoculum(traces):
    warmth = traces.channels["t_soil"].reshape(300, -1)[:, :240].mean(1)
    inoculum = np.log(traces.about["mbc_init"] / traces.about["soc_initial"])
    assert np.corrcoef(np.log(lags(traces)), [warmth, inoculum])[0, 1:].max() < -0.25


def test_a_bump_gives_its_date_and_probability(traces):
    days_late = (traces.time - traces.per_step(traces.about["colonized_at"])) / np.timedelta64(1, "D")
    outputs = {"colonization": np.exp(-0.5 * (days_late / 1.5) ** 2)}
    dates, inside = colonization_dates(traces, outputs), (lags(traces) > 5) & (lags(traces) < 37)
    np.testing.assert_array_equal(dates[inside], traces.about["colonized_at"][inside])
    assert np.isnat(dates[lags(traces) > 46]).all()
    np.testing.assert_allclose(colonized_probability(traces, outputs)[traces.bounds[1:] - 1][inside], 1, atol=0.01)


def test_noise_leaves_the_clean_channels_alone(weather, traces):
    noisy = simulate(weather, replace(SETTINGS, sensor_noise=1))
    np.testing.assert_equal({name: noisy.channels[name] for name in traces.channels}, traces.channels)
    error = as_sensed(noisy).channels["t_soil"] - traces.channels["t_soil"]
    assert 0.2 < np.nanstd(error) < 0.5
    assert 0.005 < np.isnan(error).mean() < 0.05


def test_a_gap_in_the_drivers_is_a_gap_in_the_flux(weather):
    first = weather.select(np.arange(20) == 0)
    first.channels["t_soil_era5"][100:150] = np.nan
    flux = simulate(first, SimulationSettings()).channels["flux"]
    assert np.flatnonzero(np.isnan(flux)).tolist() == list(range(100, 150))
