"""The package as users get it. Building it fetches the build backend, so `make test` leaves these out."""

import os
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pandas as pd
import pytest
import requests

from soil_pipeline_tests.processes import Processes, free_port

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]
SMALL_DEMO = {"SOIL__MODEL__STEPS": "10", "SOIL__SIMULATION__YEARS": "1", "SOIL__SOILFORMER__STEPS": "10"}


def wheel(folder):
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(_):
    return f"git+{ROOT.as_uri()}"


def install(source, folder):
    """A new environment with the package alone, which borrows its dependencies from this one."""
    venv.create(folder, symlinks=True)
    subprocess.run([*PIP, "--python", folder / "bin/python", "install", "--no-deps", source], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "soil-pipeline"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_and_the_ui_work_outside_the_checkout(source, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    command, ports = install(origin := source(tmp_path), tmp_path / "environment"), (free_port(), free_port())
    variables = SMALL_DEMO | {"SOIL_HOME": "demo", "SOIL__TRACKING__UI_PORT": str(ports[1])}

    subprocess.run([command, "init", "demo", "--template", "demo"], check=True)
    pd.read_csv("demo/sites.csv", dtype=str).head(3).to_csv("demo/sites.csv", index=False)
    subprocess.run([command, "run"], env=os.environ | variables, check=True)
    assert {"random", "loso"} <= set(pd.read_csv("demo/reports/metrics.csv")["scheme"])
    assert "data:image/png" in Path("demo/reports/report.html").read_text()
    assert str(origin) in next(Path("demo").rglob("requirements.txt")).read_text()

    with Processes(tmp_path) as processes:
        ui = processes.start("ui", [command, "ui", "--port", ports[0]], variables)
        try:
            processes.wait_until(lambda: "MLflow:" in processes.log("ui"))
            assets = requests.post(f"http://127.0.0.1:{ports[0]}/graphql", json={"query": "{assetNodes {id}}"})
            assert "loso_fold" in assets.text
            assert all("<html" in requests.get(f"http://127.0.0.1:{port}").text for port in ports)
        finally:
            ui.send_signal(signal.SIGINT)
            stopped = ui.wait(60)
        assert stopped == 0
