"""The `soil-pipeline` command. Its modules import the library inside each command, so that help is quick."""

import gc
import logging
import sys
import warnings

import typer

from soil_pipeline.cli import forecast, maintenance, pipeline, prediction, readings, registry, soilformer
from soil_pipeline.errors import SoilError

app = typer.Typer(
    help="A digital twin of living soil: CO₂ flux with honest intervals.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for commands in (pipeline, readings, prediction, registry, forecast, soilformer, maintenance):
    app.add_typer(commands.app)


def main() -> None:
    gc.set_threshold(200_000, 50, 50)  # Collecting took a third of the time that importing the libraries takes.
    warnings.filterwarnings("ignore", module="joblib.parallel")  # After Ctrl-C it counts the tasks that it dropped.
    notes = logging.getLogger("soil_pipeline")
    notes.addHandler(logging.StreamHandler())
    notes.setLevel(logging.INFO)
    notes.propagate = False
    try:
        app()
    except (SoilError, OSError) as error:
        sys.exit(f"Error: {error}")
    finally:
        gc.freeze()  # Spares the interpreter a last collection.
