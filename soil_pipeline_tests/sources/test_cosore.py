import gzip
import shutil

import numpy as np
import pandas as pd
import pytest

from soil_pipeline import SoilError
from soil_pipeline.sources.cosore import read_cosore
from soil_pipeline.sources.cosore_faults import CORRECTIONS, DOUBTS, LEFT_OUT
from soil_pipeline.workflow.record.cosore import cosore_readings, import_cosore
from soil_pipeline.workflow.record.site_table import load_sites
from soil_pipeline_tests.homes import configure, readings
from soil_pipeline_tests.sources.servers import IMPATIENT, Files, Reply
from soil_pipeline_tests.sources.soils import write_dataset

PORTS = [(1, "Rs", "None"), (3, "Rs", "None"), (4, "Rs", "Warmed"), (5, "Rh", "Trenched"), (6, "NEE", "None")]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("served") / "cosore-02f32e8"
    datasets = root / "inst" / "extdata" / "datasets"
    write_dataset(datasets / "d1_PORTS", 45.0, PORTS)
    write_dataset(datasets / "d2_NEAR", 45.2)
    write_dataset(datasets / "d3_CHAINED", 45.4)
    write_dataset(datasets / "d4_FAR", 45.7)
    write_dataset(datasets / "d5_EMBARGOED", 10, extra="CSR_EMBARGO: until next year\n")
    write_dataset(datasets / "d6_NEE", 20, [(0, "NEE", "None")])
    shutil.rmtree(write_dataset(datasets / "d7_EMPTY", 30) / "data")
    (write_dataset(datasets / "d8_DAMAGED", 31) / "data" / "data.RDS").write_bytes(b"\x1f\x8b cut")
    write_dataset(datasets / "d20191214_PANG", 32)
    write_dataset(datasets / "TEST_custom", 34)
    write_dataset(root / "tests" / "d9_TEST", 33)
    shutil.make_archive(root.parent / "archive", "zip", root.parent, root.name)
    return root


def home_with(root, source, sites="", **settings):
    (root / "sites.csv").write_text(f"site,lat,lon,group,clay_pct\n{sites}\n")
    return configure(root, cosore={"enabled": True, "source": str(source)} | IMPATIENT | settings)


def test_ports_become_sites_and_each_data_set_has_a_fate(repository):
    datasets, sites, rows = read_cosore(repository)
    assert datasets.set_index("dataset").query("status == 'left out'")["note"].str[:14].to_dict() == {
        "d20191214_PANG": "flux, moisture",
        "d5_EMBARGOED": "under embargo",
        "d6_NEE": "no untreated o",
        "d7_EMPTY": "it has no data",
        "d8_DAMAGED": "cannot be read",
    }
    assert sites["site"].tolist() == ["d1_PORTS", "d1_PORTS_rh", "d2_NEAR", "d3_CHAINED", "d4_FAR"]
    assert sites["group"].tolist() == [*["forest_45_0"] * 4, "forest_45_7"]
    np.testing.assert_equal(sites["ra_fraction"].to_numpy(), [np.nan, 0, np.nan, np.nan, np.nan])
    base, means = readings("d1_PORTS", days=70), rows.groupby("site")[["flux", "t_soil"]].mean()
    assert means.loc["d1_PORTS"].tolist() == pytest.approx([3 * base["flux"].mean(), base["t_soil"].mean()], rel=1e-4)
    assert means.at["d1_PORTS_rh", "flux"] == pytest.approx(6 * base["flux"].mean(), rel=1e-4)


def test_the_archive_is_downloaded_whole_and_once(repository, tmp_path):
    with Files(repository.parent) as server:
        home = home_with(tmp_path, f"{server.url}/archive.zip")
        assert load_sites(home).empty
        whole = (repository.parent / "archive.zip").read_bytes()
        for fault in ("cut", Reply(200, whole[: len(whole) // 2]), Reply(503, b"")):
            server.fail("GET", fault, times=2)
            with pytest.raises(SoilError, match=r"no answer in 2 attempts.*cosore\.source"):
                import_cosore(home)
        folder = import_cosore(home)
    assert import_cosore(home) == folder
    assert load_sites(home)["site"].tolist() == read_cosore(repository).sites["site"].tolist()


def test_the_users_sites_join_the_groups_of_their_neighbours(repository, tmp_path):
    own = "plain,45.75,-90,,\nnamed,45.01,-90,ours,\nalone,1,1,,\nd2_NEAR,45.2,-90,,33"
    import_cosore(home := home_with(tmp_path, repository, own))
    sites = load_sites(home).set_index("site")
    assert sites.loc[["plain", "alone"], "group"].tolist() == ["forest_45_7", "alone"]
    assert set(sites.index[sites["group"] == "ours"]) == {"named", "d1_PORTS", "d1_PORTS_rh", "d2_NEAR", "d3_CHAINED"}
    assert sites.loc["d2_NEAR", ["clay_pct", "land_cover"]].tolist() == [33, "Wetland"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"source": "nowhere"}, "does not exist"),
        ({"source": "sites.csv"}, "not a whole zip"),
        ({"source": "."}, "has no COSORE data set"),
        ({"datasets": ["d0"]}, "no data set 'd0'"),
        ({"datasets": ["d5_EMBARGOED"]}, "no usable data set .*under embargo"),
    ],
)
def test_mistakes_name_the_setting(repository, tmp_path, settings, message):
    with pytest.raises(SoilError, match=message):
        import_cosore(home_with(tmp_path, **{"source": repository} | settings))


def corrected(tmp_path, name, rows):
    cosore = read_cosore(write_dataset(tmp_path / name, 45, rows=rows))
    assert cosore.datasets["status"].tolist() == ["corrected"]
    return cosore.readings


def test_a_twelve_hour_clock_is_restored_where_the_order_of_rows_tells(tmp_path):
    true = readings("a", "2014-06-01 06:00", days=3).assign(port=1)[:54]  # The last day has only a morning.
    local = true["time"] - pd.Timedelta(hours=6)
    shown = local.dt.floor("D") + pd.to_timedelta((local.dt.hour + 11) % 12 + 1, "h") + pd.Timedelta(hours=6)
    rows = corrected(tmp_path, "d20190610_SIHI_H2", true.assign(time=shown))
    assert rows["time"].tolist() == true["time"][:48].tolist()


def test_a_faulty_sensor_is_dropped_at_its_port_and_period_only(tmp_path):
    base = readings("a", "2019-03-31", days=2)
    rows = corrected(tmp_path, "d20190526_PENNINGTON", pd.concat([base.assign(port=8), base.assign(port=1)]))
    assert rows["t_soil"].isna().tolist() == [True] * 24 + [False] * 72


def test_a_wrong_clock_is_set_back(tmp_path):
    rows = corrected(tmp_path, "d20190430_DESAI", readings("a", "2012-01-01 06:00", days=1).assign(port=1))
    assert rows["time"].min() == pd.Timestamp("2012-01-01")


def test_every_known_fault_is_handled(real_data):
    faults = pd.read_csv(real_data / "cosore_native" / "known_faults.csv", index_col="dataset")
    found_by_reading = faults["status"].str.contains("no data file|embargoed|no Rs or Rh|no CO2 flux")
    assert set(faults.index[(faults["status"] != "usable") & ~found_by_reading]) <= set(LEFT_OUT)
    assert set(faults["corrections"].dropna().index) - set(LEFT_OUT) == set(CORRECTIONS)
    assert set(faults["doubts"].dropna().index) - set(LEFT_OUT) == set(DOUBTS)


def test_real_data_sets_agree_with_the_benchmark(real_data, tmp_path):
    import_cosore(home := home_with(tmp_path, real_data / "cosore_native"))
    records, folders = cosore_readings(home), (real_data / "flux", real_data / "flux" / "trenched")
    assert len(records) == 4
    reference = pd.concat(pd.read_parquet(folder / "traces.parquet") for folder in folders)
    for site in ("d20190517_MAURITZ", "d20190517_MAURITZ_rh", "d20200212_KAYE_UNE"):
        theirs = reference[reference["site"] == site].set_index("time").tz_convert(None)
        ours = records[site].reindex(theirs.index)
        for channel in ("flux", "t_soil", "theta_soil"):
            assert np.isclose(ours[channel], theirs[channel], atol=0.006, equal_nan=True).mean() > 0.999
    assert load_sites(home).set_index("site").at["d20190517_MAURITZ_rh", "group"] == "sdsu_santa_margarita_ecological"


def test_a_data_file_that_unpacks_too_far_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr("soil_pipeline.sources.cosore.MOST_FILE_BYTES", 2**20)
    (write_dataset(tmp_path / "d1", 45) / "data" / "data.RDS").write_bytes(gzip.compress(bytes(2**21)))
    with pytest.raises(SoilError, match="is over 1 MB"):
        read_cosore(tmp_path)
