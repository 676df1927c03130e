"""The `era5` and `cosore` templates, from `init` to the report, against loopback servers."""

import shutil

import dagster as dg
import pandas as pd

import soil_pipeline
from soil_pipeline.defs.instance import open_instance
from soil_pipeline.sources import era5
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.record.trace_store import present_traces
from soil_pipeline.workflow.templates import TEMPLATES
from soil_pipeline_tests.homes import configure, readings
from soil_pipeline_tests.sources.servers import KEY, Files
from soil_pipeline_tests.sources.soils import write_dataset

BRIEF = {"model": {"steps": 20, "members": 1}, "inbox": {"settle_seconds": 0}}


def new_home(root, template, **changes):
    soil_pipeline.init(root, template)
    chosen, changes = TEMPLATES[template], BRIEF | changes
    return configure(root, **{name: {**chosen.get(name, {}), **changes.get(name, {})} for name in {*chosen, *changes}})


def logged_sources(home):
    tracker = Tracker(home)
    runs = tracker.client.search_runs([tracker.experiment_id])
    return {used.dataset.name for run in runs for used in run.inputs.dataset_inputs}


def test_era5_template_goes_from_coordinates_to_a_model_and_then_takes_readings(tmp_path, cds, sda, maps):
    home = new_home(
        tmp_path,
        "era5",
        era5={"url": cds.url, "start": "2024-04-01", "end": "2024-06-15"},
        surveys={"ssurgo": sda.url, "soilgrids": maps.url, "mlra": f"{maps.url}/MLRA_52.shp.zip"},
    )
    home.site_table.write_text("site,lat,lon,timezone\nloam,41.5,-93,UTC\n../a|b,42.6,-93,UTC\n")
    assert set(soil_pipeline.run(home)["origin"]) == {"simulated"}
    assert {"reanalysis-era5-land-timeseries", "SSURGO", "SoilGrids", "MLRA map"} <= logged_sources(home)
    report = (home.reports / "report.html").read_text()
    assert all(text in report for text in ("20.0 (SSURGO)", "23.3 (SoilGrids)", "Copernicus"))
    assert not [path for path in home.root.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]

    calls = len(cds.calls + sda.calls + maps.calls)
    readings("loam", "2024-04-01", days=70).to_parquet(home.inbox / "with probes.parquet")
    readings("../a|b", "2024-04-01", days=70)[["site", "time", "flux"]].to_parquet(home.inbox / "chamber.parquet")
    assert set(soil_pipeline.cv("loso", home, input_mode="hybrid")["fold"]) == {"loam", "../a|b"}
    assert present_traces(home).traces.origin == "measured"
    assert len(cds.calls + sda.calls + maps.calls) == calls


def test_era5_is_asked_again_each_day_only_while_it_is_preliminary(tmp_path, cds, monkeypatch):
    def runs_on(day):
        monkeypatch.setattr(era5, "utc_now", lambda: pd.Timestamp(day))
        soil_pipeline.run(home, "era5_weather")
        with open_instance(home) as instance:
            return len(instance.fetch_materializations(dg.AssetKey("era5_weather"), 10).records)

    home = new_home(
        tmp_path, "era5", era5={"url": cds.url, "start": "2024-04-01", "end": "2024-04-03"}, surveys={"enabled": False}
    )
    home.site_table.write_text("site,lat,lon\nloam,41.5,-93\n")
    days = ["2024-04-20 08:00", "2024-04-20 20:00", "2024-04-21", "2024-09-01", "2024-09-20"]
    assert list(map(runs_on, days)) == [1, 1, 2, 3, 3]


def test_cosore_template_trains_on_measured_flux_and_gives_credit(tmp_path):
    write_dataset(tmp_path / "repository" / "d1_ONE", 45, [(0, "Rs", "None"), (1, "Rh", "Trenched")])
    write_dataset(tmp_path / "repository" / "d2_TWO", 46, extra="CSR_ACKNOWLEDGMENT: Thanks to <our> funder\n")
    write_dataset(tmp_path / "repository" / "d3_SECRET", 47, extra="CSR_EMBARGO:\n")
    shutil.make_archive(tmp_path / "archive", "zip", tmp_path / "repository")
    with Files(tmp_path) as server:
        home = new_home(tmp_path / "home", "cosore", cosore={"source": f"{server.url}/archive.zip"})
        metrics = soil_pipeline.run(home)
    assert set(metrics["origin"]) == {"measured"}
    assert set(metrics.loc[metrics["scheme"] == "loso", "fold"]) == {"forest_45", "forest_46"}
    assert set(pd.read_parquet(home.reports / "predictions.parquet")["site"]) == {"d1_ONE", "d1_ONE_rh", "d2_TWO"}
    assert "COSORE" in logged_sources(home)
    report = (home.reports / "report.html").read_text()
    assert all(text in report for text in ("First Contributor", "Thanks to &lt;our&gt; funder", "under embargo"))
