import numpy as np
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline_tests.forecast.files import forecast, saved
from soil_pipeline_tests.forecast.stations import SOIL, errors, home_with, made_up_station, rmse
from soil_pipeline_tests.homes import command, configure

START, DAYS = pd.Timestamp("2023-07-10"), 21
LEADS = pd.to_timedelta(np.arange(0, 24 * DAYS + 1, 6), "h")


@pytest.fixture(scope="module")
def station():
    return made_up_station("2023-02-01", "2023-08-31")


def perfect(station, path, starts=(START,), warmer=0, grid="healpix", **fields):
    series = {
        "t2m": station["t_air"] + 273.15 + warmer,
        "tp06": station["precip"].rolling(6, closed="left").sum() / 1e3,
    }
    fields = {
        name: values if values is None or np.isscalar(values) else np.array([values[at + LEADS] for at in starts])
        for name, values in (series | fields).items()
    }
    return saved(forecast(grid, starts, DAYS, nside=2, **fields), path)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, station):
    root = tmp_path_factory.mktemp("fitted")
    return soil_pipeline.downscale(perfect(station, root / "f.nc"), home_with(root, station))


def test_the_table_has_every_hour_from_the_start(fitted):
    assert list(fitted)[:8] == ["site", "start", "member", "time", "t_air", "ssrd", "t_soil", "theta_soil"]
    assert fitted["time"].tolist() == list(pd.date_range(START, periods=24 * DAYS, freq="h", tz="UTC"))
    assert set(fitted["derived"]) == {"ssrd t_soil theta_soil"}


def test_the_air_keeps_the_forecasts_values_and_regains_its_daily_cycle(fitted, station):
    error = errors(fitted, station)["t_air"]
    straight = station["t_air"][START + LEADS].resample("h").interpolate() - station["t_air"]
    assert np.allclose(error[6::6], 0, atol=1e-3)
    assert rmse(error) < 0.35 * rmse(straight.dropna())
    assert errors(fitted, station)["precip"].sum() == pytest.approx(0, abs=1e-3)


def test_derived_sunlight_follows_the_sun(fitted, station):
    assert (fitted["ssrd"][station["ssrd"][START:][: len(fitted)].to_numpy() == 0] == 0).all()
    assert rmse(errors(fitted, station)["ssrd"]) < 50


def test_a_fit_to_the_sites_history_beats_typical_values(fitted, station, tmp_path):
    typical = soil_pipeline.downscale(perfect(station, tmp_path / "f.zarr", grid="latlon"), home_with(tmp_path))
    assert (rmse(errors(fitted, station)[SOIL]) < 0.2 * rmse(errors(typical, station)[SOIL])).all()
    assert (rmse(errors(fitted, station)[SOIL]) < [0.6, 0.01]).all()


def test_nothing_after_a_start_is_used(station, tmp_path):
    path = perfect(station, tmp_path / "f.nc", [START - pd.Timedelta(days=9), START], warmer=2)
    spoiled = station.copy()
    spoiled[START:] *= 1.3
    tables = [
        soil_pipeline.downscale(path, home_with(tmp_path / str(number), record))
        for number, record in enumerate([spoiled, station[station.index < START]])
    ]
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_earlier_starts_correct_the_bias_from_any_file(station, tmp_path):
    home = home_with(tmp_path, station[["t_air"]])
    earlier = [START - pd.Timedelta(days=days) for days in (21, 14, 7)]
    path = perfect(station, tmp_path / "new.nc", warmer=3)

    def bias(home):
        return errors(soil_pipeline.downscale(path, home), station)["t_air"].mean()

    perfect(station, home.forecasts / "another model.nc", earlier, warmer=-9, grid="latlon")
    (home.forecasts / "cut short.nc").write_bytes(b"CDF")
    assert bias(home) == pytest.approx(3, abs=0.1)
    perfect(station, home.forecasts / "earlier.nc", earlier, warmer=3)
    assert bias(home) == pytest.approx(0, abs=0.15)
    assert bias(configure(tmp_path, forecast={"correct_bias": False})) == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize(("name", "hours"), [("ssrd06", 6), ("ssrd", 6), ("ssrd1h", 1)])
def test_a_forecasts_own_soil_and_sunlight_are_used(station, tmp_path, name, hours):
    sunlight = {name: 3600 * station["ssrd"].rolling(hours, closed="left").sum()}
    path = perfect(station, tmp_path / "f.nc", stl1=station["t_soil"] + 273.15, swvl1=0.41, **sunlight)
    table = soil_pipeline.downscale(path, home_with(tmp_path))
    error = errors(table, station)
    assert set(table["derived"]) == {""}
    assert np.allclose(table["theta_soil"], 0.41)
    assert np.allclose(error["t_soil"][6::6], 0, atol=1e-3)
    assert rmse(error["ssrd"]) < 20
    assert abs(error["ssrd"].mean()) < (0.1 if hours == 6 else 5)


def test_a_site_without_history_follows_its_texture(station, tmp_path):
    path = perfect(station, tmp_path / "f.nc", stl1=290.0)
    sand, clay = (
        soil_pipeline.downscale(path, home_with(tmp_path / str(clay), site={"clay_pct": clay, "sand_pct": sand}))
        for clay, sand in ((4, 90), (55, 10))
    )
    assert sand["theta_soil"].max() < clay["theta_soil"].min()
    assert set(sand["derived"]) == {"ssrd theta_soil"}


def test_probes_alone_give_the_soils_level_and_swing(station, tmp_path):
    shaded = station[SOIL].assign(t_soil=station["t_soil"].rolling(20, min_periods=1).mean() - 9)
    table = soil_pipeline.downscale(perfect(station, tmp_path / "f.nc"), home_with(tmp_path, shaded))
    assert (errors(table, shaded)[:24].abs().mean() < [1.2, 0.01]).all()
    assert table["t_soil"].diff().std() == pytest.approx(shaded["t_soil"][START:].diff().std(), rel=0.5)


def test_an_old_record_still_gives_the_fit_but_not_the_state(station, tmp_path):
    table = soil_pipeline.downscale(perfect(station, tmp_path / "f.nc"), home_with(tmp_path, station[:"2023-05-15"]))
    assert rmse(errors(table, station))["t_soil"] < 2


def test_without_rain_the_last_wetting_drains_away(station, tmp_path, caplog):
    record = station[:START].assign(theta_soil=0.1)
    record.iloc[-5:, -1] = 0.3
    table = soil_pipeline.downscale(perfect(station, tmp_path / "f.nc", tp06=None), home_with(tmp_path, record))
    assert table["theta_soil"].is_monotonic_decreasing
    assert table["theta_soil"].iloc[[0, -1]].tolist() == pytest.approx([0.3, 0.13], abs=0.01)
    assert "has no rain ('tp06' or 'tp6')" in caplog.text


@pytest.mark.parametrize("minutes", [30, 180])
def test_a_home_on_another_step_gets_much_the_same(fitted, station, tmp_path, minutes):
    record = station.resample("30min").ffill().eval("precip = precip / 2")
    home = home_with(tmp_path, record, data={"step_minutes": minutes})
    table = soil_pipeline.downscale(perfect(station, tmp_path / "f.nc"), home)
    assert (rmse(table[SOIL] - fitted[SOIL]) < [0.5, 0.004]).all()


def test_a_logger_that_writes_every_three_hours_is_enough(fitted, station, tmp_path):
    sparse = station.assign(precip=station["precip"].rolling(3).sum())[::3]
    table = soil_pipeline.downscale(perfect(station, tmp_path / "f.nc"), home_with(tmp_path, sparse))
    assert (rmse(table[SOIL] - fitted[SOIL]) < [0.5, 0.004]).all()


def test_a_daily_weather_station_is_enough(fitted, station, tmp_path):
    days = station.resample("D", offset="6h").agg({"t_air": "mean", "precip": "sum", "ssrd": "mean"})
    home = home_with(tmp_path, station[SOIL])
    days.reset_index().assign(site="plot").to_parquet(home.inbox / "station.parquet")
    table = soil_pipeline.downscale(perfect(station, tmp_path / "f.nc"), home)
    assert (rmse(table[SOIL] - fitted[SOIL]) < [1.2, 0.015]).all()


@pytest.mark.parametrize("days", [30, 150])
def test_a_soil_that_ignores_the_rain_is_not_made_to_follow_it(station, tmp_path, days):
    """As one does that is fed by groundwater."""
    record = station.assign(theta_soil=0.3 + 0.01 * np.sin(np.arange(len(station)) / 300))
    path = perfect(station, tmp_path / "f.nc", tp06=0.002)
    table = soil_pipeline.downscale(path, home_with(tmp_path, record[START - pd.Timedelta(days=days) :]))
    assert rmse(errors(table, record))["theta_soil"] < 0.015


@pytest.mark.parametrize("lat", [-89.9, 0, 80])
def test_wild_weather_gives_possible_values_anywhere(tmp_path, lat):
    rng = np.random.default_rng(0)
    file = forecast(members=3, nside=2, t2m=rng.uniform(220, 320, (3, 1, 9)), tp06=rng.exponential(0.1, (3, 1, 9)))
    table = soil_pipeline.downscale(saved(file, tmp_path / "f.nc"), home_with(tmp_path, site={"lat": lat}))
    assert table.notna().all(axis=None)
    assert table["theta_soil"].between(0, 0.48).all()
    assert table["ssrd"].between(0, 1361).all()
    assert table.groupby("member")["t_soil"].mean().nunique() == 3


def test_the_command_on_the_real_forecast(real_data, tmp_path):
    path, out = real_data / "healpix" / "dlwp-hpx32_forecast.nc", tmp_path / "out.csv"
    done = command("downscale", path, "--out", out, "--home", home_with(tmp_path).root)
    assert (done.returncode, done.stdout) == (0, "")
    table = pd.read_csv(out)
    assert len(table) == 2 * 24
    assert table["t_air"].between(-15, 15).all()


def test_a_refused_file_of_the_history_is_named(station, tmp_path, caplog):
    home = home_with(tmp_path)
    (home.inbox / "notes.csv").write_text("a,b\n1,2\n")
    soil_pipeline.downscale(perfect(station, tmp_path / "f.nc"), home)
    assert "The results lack inbox/notes.csv" in caplog.text
    assert "notes.csv" in caplog.text
