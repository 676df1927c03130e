"""The transfer test and the outlook, through Dagster and MLflow."""

import shutil
from dataclasses import replace

import dagster as dg
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import soil_pipeline
from soil_pipeline.defs.instance import open_instance
from soil_pipeline.errors import SoilError
from soil_pipeline.flux.calibration.estimate import CARBON_PER_MINUTE
from soil_pipeline.flux.network.workers import train_all
from soil_pipeline.forecast.history import History
from soil_pipeline.forecast.reading import read_forecast
from soil_pipeline.forecast.transfer import fine_tune, scorable
from soil_pipeline.traces.store import read_traces, schema_faults
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.forecast.downscaling import forecast_store
from soil_pipeline.workflow.forecast.outlook import needed_folders
from soil_pipeline.workflow.forecast.section import sections
from soil_pipeline.workflow.forecast.transfer import stored_transfer
from soil_pipeline.workflow.model.validation import stored_folds
from soil_pipeline.workflow.record.site_table import load_sites
from soil_pipeline.workflow.record.trace_store import present_record
from soil_pipeline_tests.daemon import Daemon
from soil_pipeline_tests.forecast.files import forecast, saved
from soil_pipeline_tests.homes import QUICK, SITES, configure, readings, site_table

START = pd.Timestamp("2023-01-20")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    root = soil_pipeline.init(tmp_path_factory.mktemp("demo"), "demo").root
    pd.read_csv(root / "sites.csv")[:2].to_csv(root / "sites.csv", index=False)
    home = configure(
        root,
        data={"weather": "generated"},
        model=QUICK | {"input_mode": "era5-extended"},
        simulation={"years": 1, "deployments_per_year": 5},
        forecast={"stand_in": True, "fine_tune_epochs": 2},
    )
    soil_pipeline.run(home, ["dlesym_transfer", "outlook"])
    return home


@pytest.fixture
def measured(finished_home, tmp_path):
    shutil.copytree(finished_home.root, tmp_path / "home")
    return configure(tmp_path / "home", model=QUICK, inbox={"settle_seconds": 0}, automation={"quiet_seconds": 0})


def warm_and_cold(path, spread=5.0, **options):
    soil = 285 + spread * np.array([-1, 0, 1])[:, None, None]
    return saved(forecast(starts=[START], days=7, members=3, nside=2, stl1=soil, swvl1=0.25, **options), path)


def test_the_stand_ins_error_grows_with_lead_time(demo):
    sites, history = load_sites(demo), History(present_record(demo))
    t_air = read_forecast(demo.forecasts / "stand-in.zarr", sites)["t_air"].isel(site=0, lead=slice(-1))
    valid = (t_air["start"] + t_air["lead"] * np.timedelta64(1, "h")).values
    errors = t_air.values - history.record(sites["site"][0])["t_air"][valid.ravel()].to_numpy().reshape(3, 1, -1)
    assert errors[..., :4].std() < 0.6 * errors[..., -60:].std()


def test_the_forecasts_store_has_the_schema_of_any_other(demo):
    path = forecast_store(demo)
    assert (path.name, schema_faults(path)) == ("training_data_dlesym.zarr", [])
    attributes = xr.open_zarr(path, consolidated=False).attrs
    assert (attributes["source"], attributes["derived"]) == ("stand-in", "ssrd t_soil theta_soil")
    assert all(np.isfinite(values).all() for values in read_traces(path).channels.values())


def test_every_arm_is_scored_on_the_same_hours_and_logged(demo):
    transfer, tracker = stored_transfer(demo), Tracker(demo)
    assert transfer.scores["n"].tolist() == [3 * 42 * 24] * 2 * 3 * 3
    assert transfer.scores["r2"].nunique() == len(transfer.scores)
    (run,) = tracker.client.search_runs([tracker.experiment_id], "run_name = 'transfer test (stand-in)'")
    assert run.data.metrics["fine_tuned_forecast_r2"] == pytest.approx(transfer.verdicts[1].forecast_r2)
    logged = tracker.client.get_metric_history(run.info.run_id, "flux_crps_by_week")
    assert [point.value for point in logged] == pytest.approx(
        transfer.weeks.query("variable == 'flux'")["crps"].tolist()
    )


def test_the_checks_report_the_verdicts(demo):
    with open_instance(demo) as instance:
        assert {each.stage for each in stored_transfer(demo).verdicts} == {"zero_shot", "fine_tuned", "calibrated"}
        for verdict in stored_transfer(demo).verdicts:
            key = dg.AssetCheckKey(dg.AssetKey("dlesym_transfer"), verdict.stage)
            check = instance.get_latest_asset_check_evaluation_record(key).evaluation
            assert check.passed == (verdict.result == "passed")
            assert "under the stand-in" in check.description


def test_fine_tuning_never_sees_the_held_out_site(demo):
    history, fold = History(present_record(demo)), stored_folds(demo)[0]
    traces = scorable(read_traces(forecast_store(demo)), history, "era5-extended")

    def tuned(tripled):
        flux = traces.channel("flux") * traces.per_step(np.where(tripled, 3, 1)).astype("float32")
        changed = replace(traces, channels=traces.channels | {"flux": flux})
        weights = fine_tune({fold.fold: fold.model}, changed, history, demo.settings.forecast, train_all)
        return weights[fold.fold, "forecast"]

    held_out = traces.about["group"] == fold.fold
    plain, own, others = (tuned(tripled) for tripled in (held_out & False, held_out, ~held_out))
    assert all(np.array_equal(plain[name], own[name]) for name in plain)
    assert not all(np.array_equal(plain[name], others[name]) for name in plain)
    assert all(np.array_equal(plain[name], fold.model.weights[name]) for name in plain if "scaler" in name)


def test_every_output_calls_the_stand_in_one(demo):
    table = pd.read_parquet(demo.reports / "outlook.parquet")
    assert set(table["source"]) == set(pd.read_csv(demo.reports / "outlook_summary.csv")["source"]) == {"stand-in"}
    assert table.groupby("site")["colonized"].is_monotonic_increasing.all()
    shown = sections(demo, Tracker(demo))
    assert [section.title for section in shown] == ["Outlook", "Skill under a forecast"]
    assert all("is a stand-in" in section.blocks[0] for section in shown)


def test_a_second_run_makes_nothing_anew(demo):
    folders = needed_folders(demo, Tracker(demo))
    made = {folder: folder.stat().st_mtime_ns for folder in folders}
    soil_pipeline.run(demo, ["dlesym_transfer", "outlook"])
    assert len(made) == 4
    assert {folder: folder.stat().st_mtime_ns for folder in needed_folders(demo, Tracker(demo))} == made


def test_the_outlook_widens_with_the_ensemble_and_adds_up(measured, tmp_path):
    wide = soil_pipeline.outlook(warm_and_cold(tmp_path / "a.zarr"), measured, chart=tmp_path / "fan.png")
    narrow = soil_pipeline.outlook(warm_and_cold(tmp_path / "b.nc", 0.0, grid="latlon"), measured)
    assert list(wide)[:6] == ["site", "start", "time", "flux", "flux_lo", "flux_hi"]
    assert len(wide) == len(SITES) * 7 * 24
    for name in ("flux", "carbon"):
        assert wide[name].between(wide[f"{name}_lo"], wide[f"{name}_hi"]).all()
        assert (wide[f"{name}_hi"] - wide[f"{name}_lo"]).mean() > 1.5 * (
            narrow[f"{name}_hi"] - narrow[f"{name}_lo"]
        ).mean()
    by_site = wide.groupby("site")
    assert np.allclose(by_site["carbon"].last(), by_site["flux"].sum() * 60 * CARBON_PER_MINUTE)
    assert (tmp_path / "fan.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SoilError, match=r"must end in \.png"):
        soil_pipeline.outlook(tmp_path / "b.nc", measured, chart=tmp_path / "fan.pdf")


def test_the_outlook_is_calibrated_on_earlier_readings_alone(measured, tmp_path):
    path, table = warm_and_cold(tmp_path / "f.nc"), pd.concat(map(readings, SITES))

    def flux(tripled):
        table.assign(flux=table["flux"] * np.where(tripled, 3, 1)).to_csv(measured.inbox / "readings.csv", index=False)
        return soil_pipeline.outlook(path, measured)["flux"]

    plain, later, earlier = map(flux, (False, table["time"] >= START, table["time"] < START))
    assert plain.equals(later)
    assert (earlier / plain).mean() == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("start", ["2017-01-02", "2024-05-01 06:00"])
def test_a_start_far_from_the_record_and_a_new_site_get_an_outlook(measured, tmp_path, start):
    site_table([*SITES, "new"]).to_csv(measured.site_table, index=False)
    table = soil_pipeline.outlook(saved(forecast(starts=[start], days=1, nside=2), tmp_path / "f.nc"), measured)
    assert table.groupby("site").size().tolist() == [24] * 4
    assert ((table["flux_lo"] < table["flux"]) & (table["flux"] < table["flux_hi"])).all()
    assert ((table["carbon_lo"] < table["carbon"]) & (table["carbon"] < table["carbon_hi"])).all()


def test_a_new_file_renews_the_outlook(measured):
    with open_instance(measured) as instance:
        daemon = Daemon(measured, instance)
        daemon.settle()
        warm_and_cold(measured.forecasts / "2023-01-20.zarr")
        daemon.reload()
        (run,) = daemon.settle()
    assert run.tags["changed"].startswith("forecasts/2023-01-20.zarr")
    assert set(pd.read_csv(measured.reports / "outlook_summary.csv")["site"]) == set(SITES)
    assert "Outlook" in (measured.reports / "report.html").read_text()


def test_tables_in_the_folder_give_each_site_its_latest_start(measured):
    for name, start in (("north/old", "2023-01-10"), ("north/new", "2023-01-20"), ("south", "2023-01-15")):
        (path := measured.forecasts / f"{name}.csv").parent.mkdir(exist_ok=True)
        pd.DataFrame({"date": pd.date_range(start, periods=5), "t_air": 9, "precip": 1}).to_csv(path, index=False)
    soil_pipeline.run(measured, ["outlook", "dlesym_transfer"])
    summary = pd.read_csv(measured.reports / "outlook_summary.csv")
    assert dict(zip(summary["site"], summary["start"].str[:10], strict=True)) == {
        "north": "2023-01-20",
        "south": "2023-01-15",
    }
    assert stored_transfer(measured).scores["n"].max() == 2 * 5 * 24


def test_sites_whose_records_end_apart_get_what_each_would_alone(measured):
    def outlook(**days):
        table = pd.concat(readings(site, days=count) for site, count in days.items())
        table.to_csv(measured.inbox / "readings.csv", index=False)
        return soil_pipeline.outlook(home=measured, days=5).query("site == 'south'").reset_index(drop=True)

    together, alone = outlook(north=84, south=60), outlook(south=60)
    assert together["start"][0] == pd.Timestamp("2023-01-19", tz="UTC")
    pd.testing.assert_frame_equal(together, alone, rtol=1e-3)


def test_soil_temperature_alone_gives_an_outlook_at_the_sites_level(measured):
    table = readings("north", start="2021-11-20", days=450, level=6).drop(columns="theta_soil")
    table[:-240].to_csv(measured.inbox / "readings.csv", index=False)
    outlook = soil_pipeline.outlook(home=measured, days=10)
    assert set(outlook["source"]) == {"earlier years"}
    assert table["flux"][-240:].reset_index(drop=True).between(outlook["flux_lo"], outlook["flux_hi"]).mean() > 0.8
    assert outlook["flux"].mean() == pytest.approx(table["flux"].mean(), rel=0.35)


def test_a_planned_biosensor_gets_its_dates_without_a_forecast(demo, tmp_path, caplog):
    shutil.copytree(demo.root, root := tmp_path / "home")
    site, deployed = load_sites(demo)["site"][0], pd.Timestamp("2031-06-01", tz="UTC")
    pd.DataFrame({"site": [site], "deployed_at": deployed}).to_csv(root / "deployments.csv", index=False)
    soil_pipeline.outlook(home=root, days=2)
    assert f"ends before the biosensor of site '{site}'" in caplog.text
    last = soil_pipeline.outlook(home=root, start="2031-05-30", days=60).query("site == @site").iloc[-1]
    assert last["source"] == "earlier years"
    assert deployed < last["colonized_at_lo"] < last["colonized_at"] < last["time"]


def test_a_forecast_of_the_future_is_not_scored(measured):
    saved(forecast(starts=["2024-05-01"], nside=2), measured.forecasts / "f.nc")
    soil_pipeline.run(measured, "dlesym_transfer")
    assert "no forecast covers a flux reading" in stored_transfer(measured).skipped
    with open_instance(measured) as instance:
        key = dg.AssetCheckKey(dg.AssetKey("dlesym_transfer"), "zero_shot")
        check = instance.get_latest_asset_check_evaluation_record(key).evaluation
    assert not check.passed and check.description.startswith("Not tested")
