"""Downloads through the real cdsapi."""

import logging
import traceback
from datetime import date

import numpy as np
import pandas as pd
import pytest

from soil_pipeline import SoilError
from soil_pipeline.config.sources import Era5Settings
from soil_pipeline.sources import era5
from soil_pipeline.workflow.record.assembly import field_readings, home_record
from soil_pipeline.workflow.record.inbox import read_inbox
from soil_pipeline.workflow.record.site_table import load_sites
from soil_pipeline.workflow.record.trace_store import build_traces
from soil_pipeline.workflow.record.weather import download_era5, wanted_hours
from soil_pipeline_tests.homes import configure, readings
from soil_pipeline_tests.sources.servers import IMPATIENT, KEY, Reply
from soil_pipeline_tests.sources.weather import gridded, raw_weather, time_series_zip


@pytest.fixture
def home_with(tmp_path, cds):
    def make(sites="a,42.03,266.38", step_minutes=60, **settings):
        (tmp_path / "sites.csv").write_text(
            "timezone,site,lat,lon\n" + "".join(f"UTC,{row}\n" for row in sites.split())
        )
        chosen = {"url": cds.url, "start": "2024-06-01", "end": "2024-06-10"} | IMPATIENT | settings
        chosen = {name: value for name, value in chosen.items() if value is not None}
        data = {"weather": "era5", "step_minutes": step_minutes}
        return configure(tmp_path, data=data, era5=chosen, inbox={"settle_seconds": 0})

    return make


@pytest.fixture
def today(monkeypatch):
    return lambda day: monkeypatch.setattr(era5, "utc_now", lambda: pd.Timestamp(day))


def download(home):
    return download_era5(home, set(load_sites(home)["site"]), field_readings(home, read_inbox(home)))


def asked_dates(cds):
    return [request["date"][0] for request in cds.requests]


@pytest.mark.parametrize("dataset", ["land-timeseries", "single-levels"])
def test_both_products_give_every_hour(home_with, dataset):
    hours = download(home_with(dataset=dataset, start="2024-05-30"))["a"]
    assert len(hours) == 12 * 24
    np.testing.assert_allclose(hours["t_air"], raw_weather(hours.index)["t2m"] - 273.15, atol=1e-3)
    np.testing.assert_allclose(hours["precip"], raw_weather(hours.index.shift(1, "h"))["tp"] * 1000, atol=1e-4)


def test_only_lacking_days_are_asked_for_once_for_each_cell(home_with, cds):
    download(home_with("a,42.03,266.38\nb,42.01,-93.61"))
    download(home_with(start="2024-05-20", end="2024-06-20"))
    assert asked_dates(cds) == ["2024-06-01/2024-06-11", "2024-05-20/2024-05-31", "2024-06-12/2024-06-21"]
    assert cds.requests[0]["location"]["longitude"] == pytest.approx(-93.61)


def test_near_sites_share_a_gridded_request_on_the_grid(home_with, cds):
    hours = download(home_with("a,42.03,-93.62\nb,43.4,-92.1", dataset="single-levels"))
    assert [request["area"] for request in cds.requests] == [[43.5, -93.5, 42.0, -92.0]]
    assert (hours["a"]["t_air"] - hours["b"]["t_air"]).mean() == pytest.approx(0.75, abs=1e-3)


def test_a_full_cache_needs_neither_key_nor_network(home_with, cds, monkeypatch):
    first, calls = download(home_with()), len(cds.calls)
    monkeypatch.delenv("CDSAPI_KEY")
    pd.testing.assert_frame_equal(download(home_with())["a"], first["a"])
    assert len(cds.calls) == calls


@pytest.mark.parametrize("dataset", ["land-timeseries", "single-levels"])
def test_preliminary_data_are_replaced_once_final_data_exist(home_with, cds, today, monkeypatch, dataset):
    home, cds.expver = home_with(dataset=dataset), "0005"
    for day in ("2024-07-01", "2024-09-30"):
        today(day)
        assert download(home)["a"]["preliminary"].all()
    today("2024-10-01")
    monkeypatch.delenv("CDSAPI_KEY")
    assert download(home)["a"]["preliminary"].all()
    monkeypatch.setenv("CDSAPI_KEY", KEY)
    cds.expver = "0001"
    assert not download(home)["a"]["preliminary"].any()
    download(home)
    assert len(cds.requests) == 2


def test_a_short_reply_is_kept_and_completed(home_with, cds):
    cds.last_stamp = "2024-06-05 23:00"
    with pytest.raises(SoilError, match="is short: it lacks 120 hours from 2024-06-06 to 2024-06-10"):
        download(home_with())
    with pytest.raises(SoilError, match="Site 'a' lacks ERA5"):
        build_traces(home_with())
    cds.last_stamp = "2100"
    assert download(home_with())["a"].notna().all(axis=None)
    assert asked_dates(cds)[1] == "2024-06-06/2024-06-11"


def test_days_that_are_not_published_yet_are_no_fault(home_with, cds, today):
    today("2024-06-15")
    cds.last_stamp = "2024-06-07 23:00"
    assert download(home_with(end="2030-01-01"))["a"]["t_air"].count() == 7 * 24
    assert asked_dates(cds) == ["2024-06-01/2024-06-10"]


@pytest.mark.parametrize("dataset", ["land-timeseries", "single-levels"])
def test_a_sea_cell_has_a_remedy_and_costs_the_other_sites_nothing(home_with, cds, dataset):
    sites = "buoy,-1,-93\na,42,-93"
    with pytest.raises(SoilError, match=r"site 'buoy' .* is sea.*points ="):
        download(home_with(sites, dataset=dataset))
    assert download(home_with(sites, dataset=dataset, points={"buoy": [42, -93]}))["buoy"].notna().all(axis=None)
    assert len(cds.requests) == 2


def test_a_request_that_is_too_large_is_halved(home_with, cds):
    cds.most_days = 4
    assert download(home_with())["a"].notna().all(axis=None)
    cds.most_days = 0
    with pytest.raises(SoilError, match=r"even one day .* too large"):
        download(home_with(end="2024-07-01"))


def test_a_request_past_its_deadline_keeps_its_place_in_the_queue(home_with, cds):
    cds.status = "accepted"
    with pytest.raises(SoilError, match="stays in its queue"):
        download(home_with(deadline_minutes=0.002))
    cds.status = "successful"
    assert download(home_with())["a"].notna().all(axis=None)
    assert len(cds.requests) == 1


def test_a_failed_job_gives_its_reason_and_is_made_anew(home_with, cds):
    cds.status = "failed"
    with pytest.raises(SoilError, match="MARS is down"):
        download(home_with())
    cds.status = "successful"
    cds.fail("GET .*/jobs/0", Reply(404, {"title": "job not found"}))
    assert download(home_with())["a"].notna().all(axis=None)


FAULTS = [
    ("POST", Reply(403, {"title": "required licences not accepted"}), "land-timeseries.tab=download#manage-licences"),
    ("POST", Reply(400, {"title": "invalid request"}), "did not deliver .*invalid request"),
    ("GET .*/processes/", Reply(404, {"title": "process not found"}), "process not found"),
    ("GET .*/results", Reply(404, {"title": "results expired"}), "results expired"),
    ("POST", Reply(429, {"title": "rate limit exceeded"}), r"no answer in 2 attempts \(status 429"),
    ("", Reply(503, b"down"), r"no answer in 2 attempts \(status 503"),
    ("GET .*/jobs/", Reply(200, b"<html>sign in</html>"), "no answer in 2 attempts"),
    ("GET /files", "cut", "no answer in 2 attempts"),
    ("/files", Reply(404, b""), "cut short"),
]


@pytest.mark.parametrize(("pattern", "reply", "message"), FAULTS)
def test_each_fault_is_named_and_leaves_no_data(home_with, cds, pattern, reply, message):
    cds.fail(pattern, reply)
    with pytest.raises(SoilError, match=message):
        download(home := home_with())
    assert not list(home.root.rglob("*.parquet"))


def test_a_passing_outage_and_a_cut_download_are_retried(home_with, cds):
    for pattern, reply in (("POST", Reply(502, b"")), ("GET /files", "cut")):
        cds.fail(pattern, reply, times=1)
    assert download(home_with())["a"].notna().all(axis=None)
    assert not cds.faults


def test_a_reply_without_soil_says_so(home_with, cds):
    cds._file = lambda inputs, stamps: bytes(gridded(stamps).drop_vars("stl1").to_netcdf(engine="netcdf4"))
    with pytest.raises(SoilError, match="has no 't_soil_era5'"):
        download(home_with())


def test_a_reply_for_another_place_is_refused(home_with, cds):
    cds._file = lambda inputs, stamps: time_series_zip(stamps, 42.0, 179.9)
    with pytest.raises(SoilError, match="another place than site 'a'"):
        download(home_with())


@pytest.mark.parametrize(
    ("key", "message"), [("", "there is no key"), ("123:s3cret", "UID:KEY"), ("s3cret", "refused the key")]
)
def test_a_bad_key_has_a_remedy_and_is_never_shown(home_with, monkeypatch, caplog, key, message):
    monkeypatch.setenv("CDSAPI_KEY", key)
    with caplog.at_level(logging.DEBUG), pytest.raises(SoilError, match=f"{message}.*CDSAPI_KEY") as raised:
        download(home_with())
    assert key[-6:] not in caplog.text + "".join(traceback.format_exception(raised.value)) or not key


def test_the_address_and_key_can_come_from_cdsapirc(home_with, cds, monkeypatch, tmp_path):
    monkeypatch.delenv("CDSAPI_KEY")
    (tmp_path / "cdsapirc").write_text(f"url: {cds.url}\nkey: {KEY}\n")
    assert len(download(home_with(url=None))["a"]) == 240


def test_a_damaged_cache_is_named(home_with):
    download(home := home_with())
    (table,) = home.root.rglob("*.parquet")
    table.write_bytes(table.read_bytes()[:999])
    with pytest.raises(SoilError, match="is damaged"):
        download(home)


@pytest.mark.parametrize(
    ("settings", "measured", "period"),
    [
        ({}, [], ("2022-01-01", "2024-12-31")),
        ({}, ["2020-05-01", "2020-09-01"], ("2020-01-01", "2020-12-31")),
        ({}, ["2025-01-10", "2025-03-01"], ("2024-12-11", "2025-03-01")),
        ({"start": date(2025, 2, 1)}, [], ("2025-02-01", "2025-06-09")),
        ({"end": date(2010, 7, 1)}, [], ("2008-01-01", "2010-07-01")),
    ],
)
def test_the_default_period_follows_the_readings(today, settings, measured, period):
    today("2025-06-15")
    hours = wanted_hours(Era5Settings(**settings), pd.DataFrame({"flux": 1.0}, pd.DatetimeIndex(measured)))
    assert (f"{hours[0]:%F}", f"{hours[-1]:%F}") == period


def test_era5_files_in_the_inbox_are_not_downloaded_again(home_with, cds):
    home = home_with(start=None, end=None)
    home.inbox.mkdir()
    (home.inbox / "era5.zip").write_bytes(
        time_series_zip(pd.date_range("2024-06-01", periods=240, freq="h"), 42, -93.6)
    )
    assert download(home) == {}
    readings("a", "2024-06-09", days=4)[["site", "time", "flux"]].to_parquet(home.inbox / "chamber.parquet")
    download(home)
    assert asked_dates(cds) == ["2024-06-11/2024-06-13"]


@pytest.mark.parametrize("step_minutes", [30, 60, 180])
def test_field_readings_line_up_with_era5(home_with, step_minutes):
    home = home_with(step_minutes=step_minutes)
    (home.inbox / "a").mkdir(parents=True)
    (home.inbox / "a" / "chamber.csv").write_text("time,flux,t_soil\n2024-06-03T13:10-05:00,4.5,20\n")
    hours, traces = download(home)["a"], build_traces(home).traces
    (at,) = np.flatnonzero(~np.isnan(traces.channels["flux"]))
    assert (traces.origin, traces.time[at]) == ("measured", np.datetime64("2024-06-03T18:00"))
    during = hours["2024-06-03 18:00":][: max(1, step_minutes // 60)]
    assert traces.channels["ssrd"][at] == pytest.approx(during["ssrd"].mean(), rel=0.02)
    assert np.nansum(traces.channels["precip"]) == pytest.approx(hours["precip"].sum(), rel=1e-4)


def test_new_files_get_the_cached_weather_of_their_own_period(home_with, cds):
    download(home := home_with())
    record = readings("a", "2024-06-10", days=2).set_index("time")[["flux"]]
    joined = home_record(home, read_inbox(home), over={"a": record}).tables["a"]
    assert joined.loc[record.index, "t_soil_era5"].count() == 24
    assert len(cds.requests) == 1


def test_jobs_over_the_queue_limit_wait_their_turn(home_with, cds):
    cds.most_queued = 1
    hours = download(home_with("a,42,-93 b,43,-93 c,44,-93 d,45,-93"))
    assert [table["theta_soil_era5"].count() for table in hours.values()] == [240] * 4
    assert len(cds.rejected) == 3


def test_a_queue_that_stays_full_is_named(home_with, cds):
    cds.most_queued = 0
    with pytest.raises(SoilError, match="keeps rejecting"):
        download(home_with(deadline_minutes=0.002))
