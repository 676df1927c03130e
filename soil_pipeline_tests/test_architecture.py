import ast
import subprocess
import sys
from pathlib import Path

import pytest

import soil_pipeline

PACKAGE = Path(soil_pipeline.__file__).parent
# From the top down. A module imports from its own line and the lines below.
LAYERS = [
    "__main__ cli",
    "runner ui_servers report_server",
    "definitions",
    "defs",
    "workflow serving",
    "tracking",
    "reports",
    "forecast",
    "flux soilformer",
    "simulation",
    "traces",
    "drivers",
    "land",
    "sources",
    "home sites tables export workbook storage",
    "config channels land_cover device optimizer errors __init__",
]
RANK = {name: rank for rank, line in enumerate(LAYERS) for name in line.split()}


def imports():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((part, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield part, node.module


def loaded_by(*modules):
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    return set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split())


def test_imports_point_down():
    ours = [(part, module.split(".")[1]) for part, module in imports() if module.startswith("soil_pipeline.")]
    assert {(part, target) for part, target in ours if RANK[target] < RANK[part]} == set()


@pytest.mark.parametrize(
    ("library", "users"), [("mlflow", {"tracking"}), ("dagster", {"defs", "definitions", "runner", "ui_servers"})]
)
def test_frameworks_stay_at_the_edge(library, users):
    assert {part for part, module in imports() if module.split(".")[0] == library} <= users


def test_help_loads_no_heavy_library():
    assert not loaded_by("soil_pipeline.cli") & {"numpy", "pandas", "pydantic", "dagster", "torch"}


def test_the_graph_loads_without_torch_or_mlflow():
    assert not loaded_by("soil_pipeline.definitions") & {"torch", "mlflow", "matplotlib"}


def test_training_needs_only_torch_and_numpy():
    assert not loaded_by("soil_pipeline.flux.network.passes", "soil_pipeline.simulation.twin") & {
        "pandas",
        "pydantic",
        "scipy",
        "xarray",
        "joblib",
    }
