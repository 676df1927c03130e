import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from soil_pipeline import SoilError
from soil_pipeline.sources.era5_channels import as_channels
from soil_pipeline.sources.era5_files import read_at, read_era5_file
from soil_pipeline.sources.era5_layouts import is_era5_file
from soil_pipeline_tests.sources.weather import as_running_totals, gridded, raw_weather, time_series_zip, zipped

STAMPS = pd.date_range("2024-06-01", periods=72, freq="h")


def sites(**places):
    return pd.DataFrame([(name, *place) for name, place in places.items()], columns=["site", "lat", "lon"])


def saved(tmp_path, content, **options):
    path = tmp_path / "era5.nc"
    path.write_bytes(content) if isinstance(content, bytes) else content.to_netcdf(path, **options)
    return path


def old_layout(grid):
    return grid.drop_vars(["number", "expver"]).rename(valid_time="time")


LAYOUTS = {
    "time series": lambda: time_series_zip(STAMPS, 42.0, -93.5),
    "netcdf time series": lambda: gridded(STAMPS).squeeze().drop_vars(["number", "expver"]),
    "hourly grid": lambda: gridded(STAMPS, [42.25, 42.0], [-93.75, -93.5]),
    "running totals": lambda: as_running_totals(gridded(STAMPS)),
    "old, 0 to 360": lambda: old_layout(as_running_totals(gridded(STAMPS, [42.1, 42.0], [266.4, 266.5]))),
    "zip named .nc": lambda: zipped(
        {
            "../instant.nc": bytes(gridded(STAMPS)[["stl1", "swvl1", "t2m"]].to_netcdf(engine="netcdf4")),
            "accum.nc": bytes(gridded(STAMPS)[["ssrd", "tp"]].to_netcdf(engine="netcdf4")),
        }
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_hours(tmp_path, layout):
    path = saved(tmp_path, LAYOUTS[layout]())
    assert is_era5_file(path)
    table = read_era5_file(path, sites(a=(42.02, -93.52), far=(10, 10)), None)
    assert set(table["site"]) == {"a"}
    hours, raw = table.set_index("time").loc[STAMPS[:-1]], raw_weather(STAMPS)
    np.testing.assert_allclose(hours["t_soil_era5"], raw["stl1"][:-1] - 273.15, atol=1e-3)
    np.testing.assert_allclose(hours["theta_soil_era5"], raw["swvl1"][:-1], atol=1e-4)
    np.testing.assert_allclose(hours["ssrd"], raw["ssrd"][1:] / 3600, atol=1e-2)
    np.testing.assert_allclose(hours["precip"], raw["tp"][1:] * 1000, atol=1e-4)


@given(st.integers(0, 23), st.integers(48, 100), st.sets(st.integers(48, 99), max_size=5), st.booleans())
def test_amounts_are_right_or_absent_wherever_a_file_starts_or_skips(first, count, skipped, running):
    stamps = pd.date_range("2024-06-01 01:00", periods=130, freq="h")
    grid = as_running_totals(gridded(stamps)) if running else gridded(stamps)
    kept = grid.isel(valid_time=[first + hour for hour in range(count) if hour not in skipped])
    series = kept.squeeze(drop=True).rename(valid_time="stamp").expand_dims(site=["a"])
    found = as_channels(series, land_grid=False).set_index("time")["ssrd"].dropna()
    assert len(found) >= count - 2 * len(skipped) - 1
    np.testing.assert_allclose(found, raw_weather(found.index + pd.Timedelta(hours=1))["ssrd"] / 3600, atol=0.01)


def test_final_data_win_where_an_old_file_has_both_versions(tmp_path):
    grid = old_layout(gridded(STAMPS))
    both = xr.concat([grid + 1, grid.where(grid["time"] < STAMPS[48])], pd.Index([5, 1], name="expver"))
    table = read_at(saved(tmp_path, both), {"a": (42, -93.5)}).set_index("time").loc[STAMPS]
    assert table["preliminary"].tolist() == [0] * 48 + [1] * 24
    np.testing.assert_allclose(table["t_air"] + 273.15 - raw_weather(STAMPS)["t2m"], table["preliminary"], atol=1e-3)


def test_without_a_site_table_cells_are_named_by_their_place(tmp_path):
    assert set(read_era5_file(saved(tmp_path, gridded(STAMPS)), None, "plot")["site"]) == {"plot"}
    table = read_era5_file(saved(tmp_path, gridded(STAMPS, [-1.0], [359.75, 0.0])), None, None)
    assert set(table["site"]) == {"1.00S 0.25W", "1.00S 0.00E"}


def test_a_shore_site_takes_the_next_cell_and_one_at_sea_is_refused(tmp_path, caplog):
    grid = gridded(STAMPS, [42.5, 42.4, 42.3, 42.2, 42.1, 42.0])
    path = saved(tmp_path, grid.where(grid["latitude"] == 42.0))
    assert read_era5_file(path, sites(shore=(42.08, -93.5)), "shore")["t_air"].count() == 72
    assert "'shore' is sea" in caplog.text
    with pytest.raises(SoilError, match="'boat': its cell is sea"):
        read_era5_file(path, sites(boat=(42.5, -93.5)), "boat")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: gridded(STAMPS, longitudes=[93.5]), "covers 42.00N 93.50E, which is not near site 'a'"),
        (lambda: gridded(pd.date_range("2024-01-01", periods=3, freq="MS")), "monthly means"),
        (lambda: gridded(pd.date_range("2024-01-01", periods=3, freq="D")), "daily values"),
        (lambda: gridded(STAMPS) - 273.15, "not in kelvin"),
        (lambda: gridded(STAMPS).drop_vars("number").expand_dims(number=3), "not an ensemble"),
        (lambda: gridded(STAMPS)[["t2m"]].rename(t2m="u10"), "has none of ERA5's"),
        (lambda: time_series_zip(STAMPS, 42, -93.5)[:2000], "cut short"),
        (lambda: bytes(gridded(STAMPS).to_netcdf(engine="netcdf4"))[:9000], "cut short"),
        (lambda: bytes(old_layout(gridded(STAMPS)).to_netcdf(engine="scipy"))[:1500], "cut short"),
        (lambda: zipped({"a.csv": b"valid_time,t2m\n" + bytes(2**28)}), "Unpack it yourself"),
    ],
)
def test_unusable_files_are_refused_by_name(tmp_path, content, message, monkeypatch):
    monkeypatch.setattr("soil_pipeline.sources.archives.MOST_UNPACKING", 20)
    with pytest.raises(SoilError, match=message):
        read_era5_file(saved(tmp_path, content()), sites(a=(42, -93.5)), "a")


def test_other_tables_are_not_taken_for_era5(tmp_path):
    table = pd.DataFrame({"site": ["a"], "time": ["2024-01-01"], "ssrd": [1]})
    table.to_csv(tmp_path / "a.csv")
    table.to_excel(tmp_path / "a.xlsx")
    assert not any(map(is_era5_file, tmp_path.iterdir()))


def test_real_running_totals_add_up_to_the_day(real_data):
    path = real_data / "era5" / "new_era5-land_point_1999-01.nc"
    days = read_era5_file(path, None, "a").set_index("time")[["ssrd", "precip"]].resample("D").sum()[:-1]
    with xr.open_dataset(path) as raw:
        closing = raw.squeeze().isel(valid_time=slice(24, None, 24))
        np.testing.assert_allclose(days["ssrd"] * 3600, closing["ssrd"], rtol=1e-4)
        np.testing.assert_allclose(days["precip"], closing["tp"] * 1000, atol=0.01)


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("timeseries_single-levels_gothenburg_2003.csv", (57.7, 11.97)),
        ("old_single-levels_davos_2020-01.nc", (46.8, 9.83)),
        ("new_point_US-GL2_2025-01.nc", (46.71, -87.41)),
    ],
)
def test_real_sunlight_is_centred_on_solar_noon(real_data, name, place):
    table = read_era5_file(real_data / "era5" / name, sites(a=place), "a").dropna(subset="ssrd")
    solar_hour = (table["time"].dt.hour + 0.5 + place[1] / 15) % 24
    assert np.average(solar_hour, weights=table["ssrd"]) == pytest.approx(12.1, abs=0.35)


@pytest.mark.parametrize(
    ("name", "cells", "channels"),
    [
        ("new_era5-land_coast_2025-02.nc", 818, ["t_air", "precip"]),
        ("zip_2026-02_instant_accum.zip", 441, ["precip"]),
        ("era5_t2m_one-field.grib", 121 * 201, ["t_air"]),
    ],
)
def test_real_grids_give_each_land_cell(real_data, name, cells, channels):
    table = read_era5_file(real_data / "era5" / name, None, None)
    assert (table["site"].nunique(), table.columns[2:].tolist()) == (cells, channels)


def test_real_monthly_means_are_refused(real_data):
    with pytest.raises(SoilError, match="monthly means"):
        read_era5_file(real_data / "era5" / "zip_2024-11_monthly_mixed-expver.zip", None, None)
