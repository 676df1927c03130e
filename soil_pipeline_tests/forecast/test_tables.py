"""Plain tables of forecast weather, as people save them."""

import numpy as np
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline.errors import SoilError
from soil_pipeline_tests.forecast.stations import SOIL, errors, home_with, made_up_station, rmse
from soil_pipeline_tests.homes import site_table

START, END = "2023-07-10", "2023-07-19"


@pytest.fixture(scope="module")
def station():
    return made_up_station("2023-06-01", END)


@pytest.fixture(scope="module")
def home(tmp_path_factory, station):
    return home_with(tmp_path_factory.mktemp("tables"), station)


@pytest.fixture(scope="module")
def weather(station):
    return station.loc[START:, ["t_air", "precip"]].astype(float).round(3).reset_index()


def downscaled(table, home, path):
    {".csv": table.to_csv, ".xlsx": table.to_excel, ".parquet": table.to_parquet}[path.suffix](path, index=False)
    return soil_pipeline.downscale(path, home)


@pytest.fixture(scope="module")
def hourly(weather, home, tmp_path_factory):
    return downscaled(weather, home, tmp_path_factory.mktemp("hourly") / "f.csv")


def test_an_hourly_table_keeps_its_hours_and_gains_soil(hourly, weather, station):
    assert hourly["time"].dt.tz_convert(None).tolist() == weather["time"].tolist()
    assert np.allclose(hourly[["t_air", "precip"]], weather[["t_air", "precip"]], atol=1e-3)
    assert (rmse(errors(hourly, station)[SOIL]) < [1, 0.02]).all()
    assert hourly.loc[0, ["start", "derived", "source"]].tolist() == [
        pd.Timestamp(START, tz="UTC"),
        "ssrd t_soil theta_soil",
        "forecast",
    ]


@pytest.mark.parametrize("ending", [".xlsx", ".parquet", ".csv"])
def test_other_formats_names_units_and_orders_give_the_same(hourly, weather, home, tmp_path, ending):
    table = pd.DataFrame(
        {
            "Site": "plot",
            "issued_at": START,
            "valid_time": weather["time"],
            "Temperature (°F)": weather["t_air"] * 1.8 + 32,
            "Rain (in)": weather["precip"] / 25.4,
        }
    )
    pd.testing.assert_frame_equal(downscaled(table[::-1], home, tmp_path / f"f{ending}"), hourly, atol=2e-3)


@pytest.mark.parametrize("step", ["30min", "3h", "6h"])
def test_any_spacing_keeps_the_rain_and_the_warmth(hourly, weather, home, tmp_path, step):
    halves = weather.set_index("time").reindex(pd.date_range(START, periods=480, freq="30min", name="time")).ffill()
    table = halves.eval("precip = precip / 2").resample(step).agg({"t_air": "first", "precip": "sum"})
    ours = downscaled(table.reset_index(), home, tmp_path / "f.csv")
    assert ours["precip"].sum() == pytest.approx(weather["precip"].sum(), rel=1e-3)
    assert rmse(ours["t_air"] - hourly["t_air"]) < 0.8


def test_a_daily_table_gives_local_days_their_means_and_a_daily_cycle(station, tmp_path):
    home = home_with(tmp_path, station.tz_localize("UTC"), {"timezone": "America/Chicago"})
    rules = {"t_air": "mean", "precip": "sum", "ssrd": "mean"}

    def local_days(table):
        return table.tz_convert("America/Chicago").resample("D").agg(rules)

    days = local_days(station.tz_localize("UTC"))[START:][:-1]
    table = downscaled(days.assign(date=days.index.date), home, tmp_path / "f.csv")
    assert table["start"][0] == pd.Timestamp(f"{START} 05:00", tz="UTC")
    assert np.allclose(local_days(table.set_index("time")), days, rtol=1e-3, atol=0.01)
    assert (rmse(errors(table, station))[["t_air", "t_soil", "ssrd"]] < [1.5, 1.2, 60]).all()


@pytest.mark.parametrize("layout", ["long", "wide"])
def test_members_stay_apart_and_in_order(weather, home, tmp_path, layout):
    members = {number: weather.assign(t_air=weather["t_air"] + number) for number in (0, 2, 10)}
    if layout == "long":
        table = pd.concat(members, names=["Ensemble member", None]).reset_index(level=0).sort_values("time")
    else:
        names = {"t_air": "temperature_2m{} (°C)", "precip": "precipitation{} (mm)"}
        table = weather[["time"]].assign(
            **{
                name.format(f"_member{number:02}" if number else ""): member[channel]
                for number, member in members.items()
                for channel, name in names.items()
            }
        )
    means = downscaled(table, home, tmp_path / "f.csv").groupby("member")[["t_air", "precip"]].mean()
    assert np.allclose(means - weather[["t_air", "precip"]].mean(), [[0, 0], [2, 0], [10, 0]], atol=1e-3)


def test_a_table_without_sites_serves_those_that_lie_together(weather, tmp_path):
    home = home_with(tmp_path)
    site_table().assign(lat=40).to_csv(home.site_table, index=False)
    assert downscaled(weather, home, tmp_path / "f.csv")["site"].nunique() == 3
    site_table().to_csv(home.site_table, index=False)
    assert set(downscaled(weather, home, tmp_path / "South.csv")["site"]) == {"south"}
    with pytest.raises(SoilError, match="names no site, and the sites lie up to 222 km apart"):
        downscaled(weather, home, tmp_path / "f.csv")


def test_earlier_tables_correct_the_bias(station, tmp_path):
    home, warm = home_with(tmp_path, station[["t_air"]]), (station[["t_air"]] + 3).resample("D").mean().reset_index()
    for first in range(0, 35, 5):
        warm[first : first + 5].to_csv(home.forecasts / f"{first}.csv", index=False)
    table = downscaled(warm[-10:], home, tmp_path / "f.csv")
    assert abs(errors(table, station)["t_air"].mean()) < 0.4


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.drop(columns="t_air"), "has no air temperature"),
        (lambda table: table.drop(range(24, 100)), "has no 't_air' from 2023-07-10T23:00:00 to 2023-07-14T04:00:00"),
        (lambda table: pd.concat([table, table.assign(t_air=9)]), "several different rows .* 'member'"),
        (lambda table: table[:1], "fewer than two times"),
        (lambda table: table.assign(t_air=table["t_air"] + 273), "They would fit K"),
        (lambda table: table.assign(site="elsewhere"), "'elsewhere' is not in sites.csv"),
    ],
)
def test_a_table_that_is_no_forecast_is_refused_with_the_cause(weather, home, tmp_path, spoil, message):
    with pytest.raises(SoilError, match=message):
        downscaled(spoil(weather), home, tmp_path / "f.csv")


def test_blank_rain_is_none_and_is_told(hourly, weather, home, tmp_path, caplog):
    table = downscaled(weather.replace({"precip": {0: np.nan}}), home, tmp_path / "f.csv")
    pd.testing.assert_frame_equal(table, hourly)
    assert "blank values of rain are taken as none" in caplog.text
