"""Commands that show the runs and the registered models, and choose among the models."""

from typing import Annotated

import typer

import soil_pipeline
from soil_pipeline.cli.options import HomeOption, OutOption, show

app = typer.Typer()

_VERSION = "A version's number, champion or latest."


@app.command()
def ui(
    home: HomeOption = None,
    port: Annotated[int | None, typer.Option(help="The port of Dagster's UI. Overrides soil.toml.")] = None,
) -> None:
    """Serve Dagster, MLflow and the report, and keep the home up to date."""
    soil_pipeline.ui(home, port)


@app.command()
def compare(
    a: Annotated[str, typer.Argument(help=_VERSION)],
    b: Annotated[str, typer.Argument(help=_VERSION)],
    by_site: Annotated[bool, typer.Option("--by-site", help="A row for each site.")] = False,
    out: OutOption = None,
    home: HomeOption = None,
) -> None:
    """Score two model versions on the weeks that neither trained on."""
    show(soil_pipeline.compare(a, b, home, by_site, out), out)


@app.command()
def promote(version: Annotated[str, typer.Argument(help=_VERSION)], home: HomeOption = None) -> None:
    """Make a model version the champion, and renew the results with it."""
    typer.echo(f"The champion is version {soil_pipeline.promote(version, home)}.")
