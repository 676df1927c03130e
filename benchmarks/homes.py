"""Homes to time commands on."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import soil_pipeline
from soil_pipeline.config.file import render_settings
from soil_pipeline.home import SETTINGS_FILE, Home


class Cost(NamedTuple):
    seconds: float
    peak_gb: float  # Of the largest process.


def protocol_home(root: Path, **model: Any) -> Home:
    """A new home whose traces are the article's protocol, with the default training."""
    soil_pipeline.init(root, "demo")
    tables = {
        "data": {"weather": "generated", "step_minutes": 30},
        "model": {"input_mode": "era5-extended", **model},
        "simulation": {"deployments_per_year": 5},
    }
    (root / SETTINGS_FILE).write_text(render_settings(tables), encoding="utf-8")
    return Home.open(root)


def timed_command(*arguments: object) -> Cost:
    """Runs `soil-pipeline` in a new process."""
    line = [sys.executable, "-m", "soil_pipeline", *map(str, arguments)]
    started = time.perf_counter()
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), line)
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 1e6)
