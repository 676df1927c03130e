"""A user's day with `soil-pipeline ui`, in Chromium. `make test-browser` runs it."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
import tomllib

import dagster as dg
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from soil_pipeline import SoilError, ui
from soil_pipeline.defs.instance import open_instance
from soil_pipeline.defs.runs import is_busy
from soil_pipeline_tests.homes import SITES, configure, measured_home, readings
from soil_pipeline_tests.processes import free_port

pytestmark = pytest.mark.browser

PATIENCE_SECONDS = 600
LOOPBACK_ONLY = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture
def settings():
    return {
        "model": {"steps": 20, "members": 1},
        "experiments": {"ablations": []},
        "inbox": {"settle_seconds": 0},
        "automation": {"quiet_seconds": 2, "ui_port": free_port(), "report_port": free_port()},
        "tracking": {"ui_port": free_port()},
    }


@pytest.fixture
def home(tmp_path, settings):
    return measured_home(tmp_path, **settings)


@pytest.fixture
def servers(home):
    line = [sys.executable, "-m", "soil_pipeline", "ui", "--home", home.root]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        yield process
        process.terminate()


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or pytest.fail("This test needs `chromium` on PATH.")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=LOOPBACK_ONLY).new_page(
            viewport={"width": 1280, "height": 1000}
        )
        page.route("**/mlflow/assistant/**", lambda route: route.abort())  # It would look for language models.
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        yield page


def finished_runs(home, asset, since=0):
    """Waits until Dagster is idle after a new run for the asset, and returns those runs."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    with open_instance(home) as instance:
        while time.monotonic() < deadline:
            time.sleep(1)
            busy, runs = is_busy(instance), instance.get_runs()
            assert all(run.asset_selection == {dg.AssetKey("refused_files")} for run in runs if run.is_failure)
            new = [run for run in reversed(runs) if dg.AssetKey(asset) in run.asset_selection][since:]
            if new and not busy and all(run.is_finished for run in runs):
                return new
    pytest.fail(f"No run has materialized {asset}.")


def retrain(page, home, dagster):
    finished_runs(home, "traces")
    page.goto(f"{dagster}/locations/soil_pipeline/jobs/retrain")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_role("button", name="Confirm").click()  # The report has no folds to show yet.
    finished_runs(home, "champion")
    page.goto(f"{dagster}/assets/champion")
    expect(page.get_by_text("Version 1 becomes the champion").first).to_be_visible()


def materialize_all(page, home, dagster):
    page.goto(f"{dagster}/asset-groups")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_role("button", name="Launch backfill").click()
    finished_runs(home, "report", since=2)
    assert set(pd.read_csv(home.reports / "metrics.csv")["scheme"]) == {"random", "loyo", "loso"}


def open_the_report(page, dagster):
    page.goto(f"{dagster}/assets/report")
    page.goto(page.get_by_role("link", name="Open the report").first.get_attribute("href"))
    expect(page.get_by_role("heading", name="Year by year")).to_be_visible()


def drop_a_file(page, home, dagster):
    (home.inbox / "north").mkdir()
    readings("north", "2023-02-12", days=30).drop(columns="site").to_csv(home.inbox / "north" / "new.csv", index=False)
    assert len(finished_runs(home, "flux_model", since=1)) == 1
    page.goto(f"{dagster}/assets/champion")
    score = page.get_by_role("row").filter(has_text="challenger_rmse").get_by_text(re.compile(r"^0\.\d{1,5}$"))
    score.scroll_into_view_if_needed()
    expect(score).to_be_in_viewport(ratio=1)
    page.goto(f"{dagster}/runs")
    expect(page.get_by_text("inbox/north/new.csv").first).to_be_visible()


def paste_a_remedy(page, home, dagster):
    before = len(finished_runs(home, "refused_files"))
    (home.inbox / "ports.csv").write_text("time,port,flux\n2023-03-01 10:00,1,2\n2023-03-01 10:00,2,2\n")
    assert finished_runs(home, "refused_files", since=before)[-1].is_failure
    page.goto(f"{dagster}/assets")
    expect(page.get_by_text("Failed").first).to_be_visible()
    page.goto(f"{dagster}/assets/field_readings?view=checks")
    remedy = page.locator("pre").filter(has_text="inbox.files").first.inner_text()
    assert list(tomllib.loads(remedy)["inbox"]["files"]["ports.csv"]["sites"]) == ["1", "2"]


def try_a_width(page, home, dagster):
    page.goto(f"{dagster}/assets/flux_model")
    page.get_by_role("button", name="Materialize").first.click(modifiers=["Shift"])
    expect(page.get_by_role("dialog").get_by_text("learning_rate").first).to_be_visible()
    page.locator(".CodeMirror").evaluate("({CodeMirror: box}) => box.setValue(box.getValue().replace(': 64', ': 8'))")
    page.get_by_role("dialog").get_by_role("button", name="Materialize").click()
    finished_runs(home, "flux_model", since=3)


def backfill_loso(page, home, dagster):
    page.goto(f"{dagster}/assets/loso_fold?view=partitions")
    page.get_by_role("button", name="Materialize…").click()
    page.get_by_role("dialog").get_by_role("button", name="All", exact=True).click()
    page.get_by_role("button", name="Launch backfill").click()
    assert len(finished_runs(home, "loso_fold", since=1)) == 1
    assert set(pd.read_csv(home.reports / "metrics.csv").query("scheme == 'loso'")["fold"]) == set(SITES)


def compare_in_mlflow(page, mlflow):
    page.set_viewport_size({"width": 1600, "height": 1400})
    page.goto(mlflow)
    for name in ("trial width=8", "version 2:"):
        page.get_by_role("row").filter(has=page.get_by_role("link", name=name)).get_by_role("checkbox").first.check()
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.get_by_role("heading", name="Comparing 2 Runs")).to_be_visible()
    expect(page.get_by_role("link", name="rmse", exact=True)).to_be_visible()
    page.goto(mlflow)
    page.get_by_role("link", name="version 2:").click()
    expect(page.get_by_role("link", name="Dagster run")).to_be_attached()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("scores.csv").first.click()
    expect(page.get_by_role("cell", name="north").first).to_be_visible()


def test_from_a_new_home_to_a_retrained_model(home, settings, servers, page):
    dagster, mlflow = (servers.stdout.readline().split()[1] for _ in range(2))
    with pytest.raises(SoilError, match="already running"):
        ui(home)
    retrain(page, home, dagster)
    open_the_report(page, dagster)

    settings["automation"]["retrain_on_arrival"] = True
    configure(home.root, **settings)
    drop_a_file(page, home, dagster)
    materialize_all(page, home, dagster)
    backfill_loso(page, home, dagster)
    try_a_width(page, home, dagster)
    paste_a_remedy(page, home, dagster)
    compare_in_mlflow(page, mlflow)

    started = psutil.Process(servers.pid).children(recursive=True)
    listening = [link.laddr.ip for each in started for link in each.net_connections() if link.status == "LISTEN"]
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    os.killpg(servers.pid, signal.SIGINT)  # As a terminal does on Ctrl-C.
    assert servers.wait(60) == 0
    assert not [each for each in started if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
