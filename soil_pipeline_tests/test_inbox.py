import os
import re
import threading
import tomllib

import dagster as dg
import pandas as pd
import pytest

from soil_pipeline import SoilError
from soil_pipeline.defs.readings import field_readings, files_readable
from soil_pipeline.workflow.record import inbox
from soil_pipeline.workflow.record.site_readings import file_readings, inbox_readings
from soil_pipeline_tests.homes import configure, measured_home, readings, site_table


@pytest.fixture
def home(tmp_path):
    home = measured_home(tmp_path, sites=(), inbox={"settle_seconds": 0})
    site_table().to_csv(home.site_table, index=False)
    return home


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files that get parsed."""
    names, take_in = [], inbox.take_in
    monkeypatch.setattr(inbox, "take_in", lambda request: names.append(request.name) or take_in(request))
    return names


def drop(home, name, text):
    path = home.inbox / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text if isinstance(text, str) else text.to_csv(index=False))
    return path


def every(step, count, start="2024-07-01", **channels):
    return pd.DataFrame({"time": pd.date_range(start, periods=count, freq=step), **channels})


def records(home):
    return inbox_readings(home, inbox.read_inbox(home))


def test_overlapping_downloads_count_once(home):
    whole = every("15min", 12, t_air=range(12), precip=1)
    for name, rows in {"a": whole[:7], "b": whole[2:], "copy": whole[2:]}.items():
        drop(home, f"north/{name}.csv", rows)
    drop(home, "north/hourly.csv", every("h", 3, precip=4))
    assert records(home)["north"].to_dict("list") == {"t_air": [1.5, 5.5, 9.5], "precip": [4, 4, 4]}


def test_ports_weigh_the_same_and_a_logger_outranks_a_chamber(home):
    ports = [every("20min", 6, port=1, flux=1, t_soil=20), every("h", 2, port=2, flux=3, t_soil=22)]
    drop(home, "north/chamber.csv", pd.concat(ports))
    drop(home, "North/logger.csv", every("30min", 2, t_soil=10))
    assert records(home)["north"].to_dict("list") == {
        "t_soil": [10, 21],
        "flux": [2, 2],
        "flux@1": [1, 1],
        "flux@2": [3, 3],
    }


def test_a_daily_table_does_not_disturb_an_hourly_one(home):
    drop(home, "north/hourly.csv", every("h", 24, t_soil=10, precip=0))
    drop(home, "north/daily.csv", every("D", 2, t_soil=15, precip=24))
    record = records(home)["north"]
    assert record["t_soil"][:25].tolist() == [10] * 24 + [15]
    assert record["precip"].tolist() == [0] * 24 + [1] * 24


def test_a_stations_extremes_fill_the_hours_that_a_logger_lacks(home):
    drop(home, "north/hourly.csv", every("h", 24, t_air=10))
    drop(home, "north/daily.csv", every("D", 2, tmin=12, tmax=20))
    air = records(home)["north"]["t_air"]
    assert air[:24].eq(10).all() and (len(air), air[24:].min(), air[24:].max()) == (48, 12, 20)


def test_a_deeper_probe_or_a_models_is_not_averaged_in(home):
    drop(home, "north/top.csv", every("h", 2, Tsoil_5cm=20))
    drop(home, "north/deep.csv", every("h", 2, Tsoil_50cm=10))
    model = every("h", 2, **{"soil_temperature_6cm (°C)": 0}).to_csv(index=False)
    drop(home, "north/model.csv", f"latitude,longitude,utc_offset_seconds\n1,2,0\n\n{model}")
    assert records(home)["north"]["t_soil"].tolist() == [20, 20]


def test_plots_share_a_loggers_drivers_but_not_its_flux(home):
    shared = {"field/*": {"site": ["north", "South"]}, "gone/*": {"clock": "local"}}
    home = configure(home.root, inbox={"files": shared})
    drop(home, "field/logger.csv", every("h", 2, t_soil=10, flux=1))
    drop(home, "south/own.csv", every("h", 1, t_soil=14))
    tables = {site: table.dropna(axis=1).to_dict("list") for site, table in records(home).items()}
    assert tables == {"north": {"t_soil": [10, 10]}, "south": {"t_soil": [14, 10]}}
    notes = " ".join(inbox.read_inbox(home).caveats().notes)
    assert "its 'flux' is left out" in notes and "'gone/*' in soil.toml matches no file" in notes


def test_lab_values_follow_their_sites_bulk_density(home):
    home = configure(home.root, inbox={"files": {"*": {"layer_cm": 10}}})
    drop(home, "north/lab.csv", "date,soc (g/kg)\n2024-07-01,20\n")
    for density in (1.0, 1.5):
        site_table().assign(bulk_density=density).to_csv(home.site_table, index=False)
        assert records(home)["north"]["soc"].tolist() == pytest.approx([2000 * density])


def test_files_of_two_treatments_do_not_share_a_site(home):
    drop(home, "north/a.csv", every("h", 2, treatment="control", flux=4))
    assert list(records(home)) == ["north"]
    drop(home, "north/b.csv", every("h", 2, treatment="trenched", flux=2))
    assert records(home) == {}
    assert "treatments are never averaged" in inbox.stored_inbox(home).refused[0].problem
    site_table().assign(treatment=["control", "trenched", None]).to_csv(home.site_table, index=False)
    assert {site: table["flux"].mean() for site, table in records(home).items()} == {"north": 4, "south": 2}


def test_a_sensor_stuck_across_daily_files_is_masked(home):
    table = readings("north", days=5)
    table.loc[48:95, "t_soil"] = 7
    for day in range(5):
        drop(home, f"{day}.csv", table[24 * day : 24 * day + 24])
    assert records(home)["north"]["t_soil"].isna().sum() == 48


def test_only_what_changed_is_parsed_again(home, parsed):
    first = drop(home, "north/a.csv", every("h", 2, flux=1))
    records(home)
    first.touch()
    site_table(["north", "south", "west"]).to_csv(home.site_table, index=False)
    drop(home, "west/b.csv", every("h", 2, flux=2))
    assert list(records(home)) == ["north", "west"]
    assert parsed == ["north/a.csv", "west/b.csv"]


def test_corrections_take_effect(home):
    path = drop(home, "north/a.csv", every("h", 2, flux=1))
    before = path.stat()
    records(home)
    drop(home, "north/a.csv", every("h", 2, flux=2))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert records(home)["north"]["flux"].tolist() == [2, 2]
    site_table().assign(timezone="Europe/Berlin").to_csv(home.site_table, index=False)
    assert records(home)["north"].index[0] == pd.Timestamp("2024-06-30 22:00")
    home = configure(home.root, inbox={"settle_seconds": 0, "files": {"north/*": {"site": "south"}}})
    assert list(records(home)) == ["south"]
    path.unlink()
    assert records(home) == {}
    assert not list(home.state("readings").glob("*/"))


def test_a_station_outranks_era5_and_era5_fills_in(home):
    hours = "".join(f"2024-07-01 0{hour}:00,293.15,40,-90\n" for hour in range(3))
    drop(home, "era5.csv", f"valid_time,t2m,latitude,longitude\n{hours}")
    drop(home, "north/station.csv", every("h", 2, t_air=10))
    assert records(home)["north"]["t_air"].tolist() == pytest.approx([10, 10, 20])


def test_a_damaged_cache_is_made_again(home):
    drop(home, "north/a.csv", every("h", 2, flux=1))
    records(home)
    for path in home.state("readings").rglob("*.*"):
        path.write_text("damaged")
    assert records(home)["north"]["flux"].tolist() == [1, 1]


def test_a_growing_file_waits_and_a_fresh_copy_does_not(home):
    path, done = drop(home, "north/a.csv", every("h", 2, flux=1)), threading.Event()
    home = configure(home.root, inbox={"settle_seconds": 0.5})
    assert len(records(home)["north"]) == 2

    def copy_slowly():
        while not done.wait(0.01):
            with path.open("a") as file:
                file.write("2024-07-02 00:00,5\n")

    copier = threading.Thread(target=copy_slowly)
    path.touch()
    copier.start()
    try:
        [file] = inbox.read_inbox(home).files
    finally:
        done.set()
        copier.join()
    assert (file.waiting, file.account.rows_read) == (True, 2)
    assert len(records(home)["north"]) == 3


def test_bad_files_are_named_in_a_failed_check_and_hold_up_nothing(home):
    drop(home, "north/good.csv", every("h", 3, flux=[1, 2, 500]))
    bad = [
        drop(home, "north/words.csv", "time,flux\n2024-07-01,lots\n"),
        drop(home, "north/fake.xlsx", "time,flux"),
        drop(home, "nowhere/a.csv", every("h", 2, flux=1)),
        drop(home, "ports.csv", every("h", 2, port=1, flux=1)),
        drop(home, "huge.csv", ""),
    ]
    os.truncate(bad[-1], 10**11)
    for name in (".hidden", "~$book.xlsx", "next.csv.part"):
        drop(home, name, "junk")
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("site", ["north"])
        result = dg.materialize(
            [field_readings, files_readable], instance=instance, partition_key="north", resources={"home": home}
        )
    [check] = result.get_asset_check_evaluations()
    assert (check.passed, check.metadata["refused"].value) == (False, len(bad))
    assert all(str(path) in check.description.replace("\\", "") and path.exists() for path in bad)
    [remedy] = re.findall(r"^```toml\n(.*?)^```", check.description, re.MULTILINE | re.DOTALL)
    assert list(tomllib.loads(remedy)["inbox"]["files"]["ports.csv"]) == ["sites"]
    listed = result.asset_materializations_for_node("field_readings")[0].metadata["files"].records
    assert {"north/words.csv", "north/fake.xlsx"} < {row.data["file"] for row in listed}
    [row] = [row for row in listed if row.data["status"] == "read"]
    assert (row.data["rows read"], row.data["values masked"]) == ("3", "flux impossible: 1")
    assert [source.name for source in inbox.read_inbox(home).sources] == ["inbox/north/good.csv"]


def test_a_file_given_to_a_command_needs_a_known_site(home):
    path = home.root / "drivers.csv"
    every("h", 2, t_soil=10).to_csv(path, index=False)
    assert list(file_readings(home, [path], "south")) == ["south"]
    for site, message in [(None, "has no site"), ("west", "not in sites.csv")]:
        with pytest.raises(SoilError, match=message):
            file_readings(home, [path], site)
