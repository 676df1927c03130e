"""What the last run left behind, by which the next can tell that nothing is to do, or that outputs are damaged."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from soil_pipeline.home import STATE, Home
from soil_pipeline.storage import published
from soil_pipeline.workflow.forecast.files import STAND_IN
from soil_pipeline.workflow.stored import READINGS, SITE_READINGS, SOILS

# Other commands write in these too. The readings are checked whenever they are used.
_NO_OUTPUTS = {"dagster", "mlflow", "locks", "logs", "running", "receipt"}
_NO_OUTPUTS |= {stage.name for stage in (READINGS, SITE_READINGS, SOILS)}
_STOCK, _RECEIPT = "stock.json", "receipt.json"


def damaged_at(home: Home) -> float:
    """When an output was last found missing or altered. What was made before then has to be checked."""
    stock, now = _read(home, _STOCK), _outputs(home)
    if stock and stock["files"].items() <= now.items():
        return stock["damaged_at"]
    return distrust(home)


def distrust(home: Home) -> float:
    """Has every asset check its outputs again."""
    _take_stock(home, found := time.time())
    return found


@contextmanager
def changing_outputs(home: Home) -> Iterator[None]:
    """What changes within the block is no damage."""
    found = damaged_at(home)
    try:
        yield
    finally:
        _take_stock(home, found)


def write_receipt(home: Home, receipt: dict[str, Any]) -> None:
    _write(home, _RECEIPT, receipt)


def read_receipt(home: Home) -> dict[str, Any]:
    """Empty once any output has changed."""
    damaged_at(home)
    return _read(home, _RECEIPT)


def _take_stock(home: Home, found: float) -> None:
    (home.state("receipt") / _RECEIPT).unlink(missing_ok=True)
    _write(home, _STOCK, {"damaged_at": found, "files": _outputs(home)})


def _outputs(home: Home) -> dict[str, str]:
    """Each file's size and the time of its last change, which no program can set."""
    state = home.root / STATE
    places = [path for path in state.glob("*") if path.name not in _NO_OUTPUTS]
    found = {}
    for place in (home.reports, home.forecasts / STAND_IN, state / "mlflow" / "artifacts", *places):
        for folder, _, names in os.walk(place):
            for name in names:
                with suppress(FileNotFoundError):
                    status = os.stat(path := f"{folder}/{name}")  # noqa: PTH116  Path takes three times as long.
                    found[path] = f"{status.st_size} {status.st_ctime_ns}"
    return found


def _read(home: Home, name: str) -> dict[str, Any]:
    try:
        return json.loads((home.state("receipt") / name).read_text())
    except (FileNotFoundError, ValueError):
        return {}


def _write(home: Home, name: str, content: dict[str, Any]) -> None:
    with published(home.state("receipt") / name) as draft:
        draft.write_text(json.dumps(content))
