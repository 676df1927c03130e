import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr

from soil_pipeline.errors import SoilError
from soil_pipeline.forecast import reading
from soil_pipeline.forecast.reading import read_forecast
from soil_pipeline_tests.forecast.files import forecast, places, saved, smooth

SITES = places((42.03, -93.62), (-17.0, 179.9), (51.5, -0.1))
EXPECTED = smooth(SITES["lat"], SITES["lon"]).to_numpy() - 273.15
LAYOUTS = {
    "whole": lambda file: file,
    "no members": lambda file: file.isel(ensemble=0, drop=True),
    "one start": lambda file: file.isel(ensemble=0, time=0),
    "transposed": lambda file: file.transpose(*reversed(file["t2m"].dims)),
    "from memory": lambda file: file.to_dataarray("variable").to_dataset(name="fields"),
    "university": lambda file: file.rename(t2m="t2m0", lead_time="step").assign_coords(step=6 * np.arange(9)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("grid", "name"), [("healpix", "f.zarr"), ("latlon", "f.nc")])
def test_every_layout_gives_the_same_values(tmp_path, grid, name, layout):
    found = read_forecast(saved(LAYOUTS[layout](forecast(grid, tp06=0.003)), tmp_path / name), SITES)
    assert found["lead"].values.tolist() == list(range(6, 49, 6))
    assert found["start"].values.tolist() == [np.datetime64("2023-01-20T00:00:00").item()]
    assert np.allclose(found["t_air"], EXPECTED, atol=0.03)
    assert np.allclose(found["precip"], 0.5)


def test_starts_members_and_leads_keep_their_places_across_slabs(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "SLAB_VALUES", 1)
    kelvin = np.random.default_rng(0).uniform(260, 300, (3, 2, 9))
    file = forecast(starts=["2023-02-01", "2023-01-20"], members=3, nside=2, t2m=kelvin, tp06=None)
    found = read_forecast(saved(file, tmp_path / "f.zarr", encoding={"t2m": {"chunks": (2, 1, 4, 6, 2, 2)}}), SITES)
    assert np.allclose(found["t_air"][..., 0], kelvin.transpose(1, 0, 2)[::-1, :, 1:] - 273.15, atol=1e-3)


def test_tp6_is_a_logarithm_with_a_floor(tmp_path):
    tp6 = np.where(np.arange(9) % 2, np.log1p(0.012 / 1e-8), -0.3)
    found = read_forecast(saved(forecast(tp06=None, tp6=tp6), tmp_path / "f.nc"), SITES)
    assert np.allclose(found["precip"][0, 0, :2, 0], [2, 0], rtol=1e-4)


def test_the_older_netcdf_clock_and_the_input_history(tmp_path):
    file = forecast(t2m=np.array([0, 0, 0, *[280] * 6]))
    since = {"units": "hours since 0001-01-01 00:00:00.0", "calendar": "proleptic_gregorian"}
    hours = netCDF4.date2num(np.datetime64("2023-01-20T06:00").item(), **since)
    leads = ("lead_time", np.arange(-12, 37, 6), {"units": "hours", "calendar": "proleptic_gregorian"})
    file = file.assign_coords(time=("time", [float(hours)], since), lead_time=leads)
    found = read_forecast(saved(file, tmp_path / "f.nc"), SITES)
    assert found["start"].values[0] == np.datetime64("2023-01-20T06:00")
    assert found["lead"].values.tolist() == [6, 12, 18, 24, 30, 36]


def test_native_times_in_zarr_and_nanoseconds_in_netcdf(tmp_path):
    file, group = forecast(), zarr.open_group(tmp_path / "f.zarr", mode="w")
    for name, variable in file.variables.items():
        group.create_array(name, data=variable.values, dimension_names=variable.dims)
    units = {"time": {"units": "nanoseconds since 1970-01-01"}, "lead_time": {"units": "nanoseconds"}}
    saved(file, tmp_path / "f.nc", encoding=units)
    xr.testing.assert_identical(read_forecast(tmp_path / "f.zarr", SITES), read_forecast(tmp_path / "f.nc", SITES))


def test_chunks_without_a_site_are_not_read(tmp_path):
    path = saved(forecast(), tmp_path / "f.zarr", encoding={"t2m": {"chunks": (1, 1, 9, 1, 16, 16)}})
    for face in set(range(12)) - {2, 7}:
        (path / f"t2m/c/0/0/0/{face}/0/0").write_bytes(b"no chunk")
    assert np.allclose(read_forecast(path, SITES[:1])["t_air"], EXPECTED[0], atol=0.03)
    with pytest.raises(SoilError, match="cannot be read"):
        read_forecast(path, SITES)


@pytest.mark.parametrize("sea", [np.nan, 0])
def test_soil_is_taken_from_the_land_cells(tmp_path, sea):
    file = forecast("latlon", swvl1=lambda lat, lon: np.where(lon < 1, 0.3, sea))
    found = read_forecast(saved(file, tmp_path / "f.nc"), places((40, 2), (40, 100)))
    assert np.allclose(found["theta_soil"][..., 0], 0.3)
    assert found["theta_soil"][..., 1].isnull().all()


def test_sites_outside_a_box_are_left_out(tmp_path, caplog):
    path = saved(forecast("latlon").sel(lat=slice(50, 30), lon=slice(250, 280)), tmp_path / "f.nc")
    assert read_forecast(path, SITES)["site"].values.tolist() == ["site 0"]
    assert "'site 1', 'site 2'" in caplog.text
    with pytest.raises(SoilError, match="covers none of the sites"):
        read_forecast(path, SITES[1:])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.rename(t2m="z500"), "no air temperature, 't2m'. It has 'z500', 'tp06'"),
        (lambda file: file.assign(t2m=file["t2m"] - 273.15), "'t2m' is blank or impossible .* its unit is K"),
        (lambda file: file.where(file["lead_time"] < np.timedelta64(30, "h")), "lead 30 h"),
        (lambda file: file.isel(face=slice(6)), "no grid that we know"),
        (lambda file: file.isel(lead_time=[0]), "some above zero"),
        (lambda file: file.isel(lead_time=1, drop=True), "no 'lead_time'"),
        (lambda file: file.assign_coords(lead_time=10**6 * np.arange(9)), "none past 366 days"),
        (lambda file: file.drop_vars("time"), "'time' must hold the date"),
        (lambda file: file.expand_dims(level=2), "'t2m' has the dimensions 'level'"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, spoil, message):
    with pytest.raises(SoilError, match=message):
        read_forecast(saved(spoil(forecast(nside=2)), tmp_path / "f.nc"), SITES)


def test_other_files_are_refused(tmp_path):
    (tmp_path / "f.nc").write_text("site,time\n")
    (tmp_path / "f.zarr").mkdir()
    zarr.open_group(tmp_path / "unnamed.zarr", mode="w").create_array("t2m", data=np.ones(3))
    for name in ("f.nc", "f.zarr", "unnamed.zarr", "absent.nc"):
        with pytest.raises(SoilError, match=name):
            read_forecast(tmp_path / name, SITES)


def test_the_real_forecast(real_data, tmp_path):
    path, sites = real_data / "healpix" / "dlwp-hpx32_forecast.nc", places((62, 130), (65, 2), (-23.7, 134))
    found = read_forecast(path, sites)
    assert dict(found.sizes) == {"start": 2, "member": 1, "lead": 4, "site": 3}
    assert np.allclose(read_forecast(path, sites, "nearest")["t_air"], found["t_air"], atol=2.5)
    with xr.open_dataset(path, decode_timedelta=False) as file:  # Its values at lead 0 are known.
        shifted = saved(file.assign_coords(step=file["step"].values + 6), tmp_path / "f.nc")
    first = read_forecast(shifted, sites, "nearest")["t_air"][0, 0, 0] + 273.15
    assert np.allclose(first, [238.4, 275.3, 299.5], atol=0.06)


def test_sums_are_read_under_the_names_of_earth2studio_1(tmp_path):
    file = forecast(tp06=None, **{"tp:sum:12h": 0.006, "ssrd:sum:6h": 6 * 3600 * 150.0})
    found = read_forecast(saved(file, tmp_path / "f.nc"), SITES)
    assert np.allclose(found["precip"], 0.5) and np.allclose(found["ssrd"], 150)


def test_rain_of_an_unknown_period_is_named(tmp_path, caplog):
    assert "precip" not in read_forecast(saved(forecast(tp06=None, tp=0.006), tmp_path / "f.nc"), SITES)
    assert "'tp' is not read" in caplog.text
