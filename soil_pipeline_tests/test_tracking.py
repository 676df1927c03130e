"""MLflow in a home's own database and on a real server."""

import shutil
import subprocess
import traceback
from pathlib import Path

import pytest

import soil_pipeline
from soil_pipeline import SoilError
from soil_pipeline.home import Home
from soil_pipeline.storage import Source, sealed
from soil_pipeline.tracking import ENVIRONMENT, Run, Tracker
from soil_pipeline.workflow.model.decisions import history
from soil_pipeline_tests.homes import measured_home
from soil_pipeline_tests.processes import Processes, free_port, listens

NAME = "soil-flux"


def tracker_in(root, **settings):
    return Tracker(Home.open(soil_pipeline.init(root), {"tracking": settings}))


def crown(tracker, fingerprint):
    """Registers a model of one file, and makes it the champion."""
    folder = tracker.home.state("models") / fingerprint
    with sealed(folder) as draft:
        (draft / "weights").write_text(fingerprint)
    run_id = tracker.log(Run("model", fingerprint, [Source("traces", "0")]))
    version = tracker.register(tracker.settings.model_name, folder, "soil_pipeline.serving", run_id)
    tracker.set_champion(tracker.settings.model_name, version)
    return version


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("server"), free_port()
    command = ["mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    with Processes(folder) as processes:
        processes.start("mlflow", command, ENVIRONMENT | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
        processes.wait_until(lambda: listens(port))
        yield f"127.0.0.1:{port}"


def test_the_champion_that_sqlite_gives_is_the_one_that_mlflow_has(tmp_path):
    tracker = tracker_in(tmp_path)
    assert tracker.champion(NAME) is None
    first, second = crown(tracker, "a"), crown(tracker, "b")
    assert (tracker.champion(NAME), tracker.champion("another")) == (second, None)
    tracker.client.set_registered_model_alias(NAME, "champion", "1")
    assert tracker.champion(NAME) == first
    tracker.client.delete_model_version(NAME, "1")
    assert tracker.champion(NAME) is None


def test_a_run_names_its_commit_and_a_model_its_requirements(tmp_path):
    tracker = tracker_in(tmp_path)
    run = tracker.client.get_run(crown(tracker, "a").run_id)
    (requirements,) = tmp_path.rglob("requirements.txt")
    assert requirements.read_text().startswith("soil-pipeline") and "\ntorch==" in requirements.read_text()
    head = subprocess.run(["git", "rev-parse", "HEAD"], cwd=Path(__file__).parent, capture_output=True, text=True)
    assert run.data.tags["code_version"].startswith(f"{soil_pipeline.__version__}+{head.stdout[:7]}".rstrip("+"))


@pytest.mark.parametrize("name", ["Müller's field (2), 50% #1", "a+b &c;d"])
def test_a_moved_home_keeps_its_models(tmp_path, name):
    version = crown(tracker_in(tmp_path / f"old {name}"), "a")
    tracker = Tracker(Home.open(shutil.move(tmp_path / f"old {name}", tmp_path / name)))
    tracker.fetch(tracker.champion(NAME), tracker.home.root / "fetched")
    assert (tracker.home.root / "fetched" / "weights").read_text() == version.fingerprint
    crown(tracker, "b")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_copy_mends_its_own_registry(tmp_path):
    version = crown(tracker_in(tmp_path / "original"), "a")
    copy = Tracker(Home.open(shutil.copytree(tmp_path / "original", tmp_path / "copy")))
    (registered,) = copy.home.state("mlflow").rglob("weights")
    registered.write_text("")
    assert crown(copy, "a") == version
    assert registered.read_text() == "a"


def test_a_deleted_experiment_is_named(tmp_path):
    tracker = tracker_in(tmp_path)
    tracker.client.delete_experiment(tracker.experiment_id)
    with pytest.raises(SoilError, match=r"was deleted.*tracking\.experiment"):
        crown(Tracker(tracker.home), "a")


def test_a_damaged_database_is_named(tmp_path):
    tracker = tracker_in(tmp_path)
    (tracker.home.state("mlflow") / "mlflow.db").write_text("not a database" * 100)
    with pytest.raises(SoilError, match=r"mlflow\.db.*backup"):
        tracker.champion(NAME)


def test_homes_on_a_server_do_not_take_each_others_champion(server, tmp_path):
    first, second = (tracker_in(tmp_path / name, uri=f"http://{server}") for name in ("first", "second"))
    version = crown(first, "a")
    with pytest.raises(SoilError, match=r"belongs to another home.*tracking\.model_name"):
        second.champion(NAME)
    assert crown(tracker_in(tmp_path / "third", uri=f"http://{server}", model_name="peat"), "b").number == 1
    first.client.delete_registered_model_tag(NAME, "home")
    second.fetch(second.champion(NAME), tmp_path / "shared")
    assert (tmp_path / "shared" / "weights").read_text() == version.fingerprint


def test_two_homes_with_the_same_data_keep_their_own_runs_on_one_server(server, tmp_path):
    homes = []
    for name in ("meadow", "forest"):
        tracking = {"uri": f"http://{server}", "model_name": name, "experiment": "shared"}
        homes.append(measured_home(tmp_path / name, ["north"], model={"steps": 2, "members": 1}, tracking=tracking))
    with Tracker(homes[0]).open(Run("under way", "0", [Source("traces", "0")])) as under_way:
        assert [soil_pipeline.train(home) for home in homes] == [1, 1]
        assert Tracker(homes[0]).client.get_run(under_way.id).info.status == "RUNNING"
    assert soil_pipeline.train(homes[0], steps=3, register=True) == 2
    for home, decisions in zip(homes, (2, 1), strict=True):
        tracker = Tracker(home)
        assert len(history(tracker)) == decisions
        assert tracker.client.get_run(tracker.champion(home.root.name).run_id).data.tags["home_name"] == home.root.name


def test_a_servers_password_is_in_no_link_or_error(server, tmp_path):
    secret = "open-sesame"
    assert tracker_in(tmp_path / "up", uri=f"http://me:{secret}@{server}").run_url("1").startswith(f"http://{server}/#")
    down = tracker_in(tmp_path / "down", uri=f"http://me:{secret}@127.0.0.1:{free_port()}")
    with pytest.raises(SoilError, match=r"does not answer.*tracking\.uri") as refusal:
        down.champion(NAME)
    assert secret not in "".join(traceback.format_exception(refusal.value))


def test_a_variable_overrides_the_file_and_an_argument_the_variable(tmp_path, monkeypatch):
    soil_pipeline.init(tmp_path)
    monkeypatch.setenv("SOIL__TRACKING__UI_PORT", "5001")
    assert Home.open(tmp_path).settings.tracking.ui_port == 5001
    assert Home.open(tmp_path, {"tracking": {"ui_port": 5002}}).settings.tracking.ui_port == 5002
