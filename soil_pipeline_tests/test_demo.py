"""A shrunken demo through the whole graph, and the manual's examples on it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import dagster as dg
import numpy as np
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline.definitions import build_definitions
from soil_pipeline.defs.instance import open_instance
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.templates import TEMPLATES
from soil_pipeline_tests.homes import command, configure

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The fixture has made the demo already, and SoilFormer gets a short budget.
SHORTCUTS = """
soil-pipeline() {
    case "$*" in
        "init demo "*) ;;
        "soilformer train "*) command soil-pipeline "$@" --steps 20 ;;
        *) command soil-pipeline "$@" ;;
    esac
}
"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    home = soil_pipeline.init(tmp_path_factory.mktemp("user") / "demo", "demo")
    pd.read_csv(home.site_table).iloc[[8, 12, 17]].to_csv(home.site_table, index=False)
    smaller = {
        "model": TEMPLATES["demo"]["model"] | {"steps": 16},
        "simulation": {"years": 2, "deployments_per_year": 3, "sensor_noise": 0.5},
        "experiments": {"ablations": ["attention", "input_mode", "static_inputs", "site_embedding"]},
        "forecast": TEMPLATES["demo"]["forecast"] | {"fine_tune_windows": 2},
        "soilformer": TEMPLATES["demo"]["soilformer"] | {"steps": 20},
    }
    home = configure(home.root, **TEMPLATES["demo"] | smaller)
    finished = command("run", "--home", home.root)
    assert finished.returncode == 0, finished.stderr
    return home, finished


def test_it_ends_with_the_scores_the_report_and_the_command_for_the_ui(demo):
    home, finished = demo
    assert "loso" in finished.stdout
    assert str(home.reports / "report.html") in finished.stdout
    assert "soil-pipeline ui --home" in finished.stdout.splitlines()[-1]
    assert len(finished.stdout.splitlines()) <= 8
    assert "Finding: under the stand-in forecast, R² is" in finished.stdout
    assert not re.search("Warning|[Ff]ailed", finished.stderr + finished.stdout)


def test_every_asset_is_materialized(demo):
    home, _ = demo
    assets = build_definitions(home).resolve_asset_graph().materializable_asset_keys
    with open_instance(home) as instance:
        assert all(instance.get_latest_materialization_events(assets).get(key) for key in assets)
    assert {dg.AssetKey(name) for name in ("soilformer", "dlesym_transfer", "outlook", "ablations")} <= assets


def test_every_output_says_that_it_is_simulated(demo):
    home, finished = demo
    tables = [pd.read_csv(home.reports / name) for name in ("metrics.csv", "ablations.csv")]
    assert {origin for table in tables for origin in table["origin"]} == {"simulated"}
    assert "simulated" in finished.stdout
    assert "The flux in this report is simulated" in (home.reports / "report.html").read_text()


def test_each_ablation_changes_one_setting_and_is_in_mlflow(demo):
    tracker = Tracker(demo[0])
    runs = {run.info.run_name: run.data.params for run in tracker.client.search_runs([tracker.experiment_id])}
    changed = [
        [name for name, value in params.items() if value != runs["random all"][name]]
        for title, params in runs.items()
        if title.startswith("ablation")
    ]
    assert sorted(changed) == [["attention"], *[["input_mode"]] * 3, ["site_embedding"], ["static_inputs"]]


def test_every_head_predicts(demo):
    predictions = pd.read_parquet(demo[0].reports / "predictions.parquet")
    assert np.isfinite(predictions[["flux", "colonized", "mbc", "soc"]]).all(axis=None)
    assert set(predictions["drivers"]) == {"era5"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def examples():
    """`console` blocks need a server, a key or the user's own files, and the Python for SLURM needs a cluster."""
    for page in PAGES:
        if shell := [block for block in blocks(page, "sh") if not block.startswith("make ")]:
            yield pytest.param(["bash", "-ec", SHORTCUTS + "".join(shell)], id=f"{page.stem}-sh")
        if (python := blocks(page, "python")) and page.stem != "cluster":
            yield pytest.param([sys.executable, "-c", "".join(python)], id=f"{page.stem}-python")


@pytest.mark.parametrize("example", list(examples()))
def test_the_manuals_examples_run(demo, example):
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    finished = subprocess.run(example, cwd=demo[0].root.parent, env=variables, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_manuals_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
