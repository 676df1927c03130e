"""Commands that use the champion."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import soil_pipeline
from soil_pipeline.cli.options import HomeOption, OutOption, SiteOption, show

app = typer.Typer()


@app.command()
def predict(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    site: SiteOption = None,
    out: OutOption = None,
    home: HomeOption = None,
) -> None:
    """Predict flux, with a 90% interval, from files of drivers. The site's flux readings calibrate it."""
    show(soil_pipeline.predict(files, home, site, out), out)


@app.command()
def totals(
    by: Annotated[Literal["day", "month", "year", "all"], typer.Option(help="The period of each row.")] = "year",
    start: Annotated[str | None, typer.Option("--from", metavar="DAY", help="The first day, as 2024-05-01.")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="DAY", help="The last day, which is included.")] = None,
    out: OutOption = None,
    home: HomeOption = None,
) -> None:
    """Sum soil respiration in g C/m², with a 90% interval, by local days."""
    show(soil_pipeline.totals(home, by, start, end, out), out)


@app.command(hidden=True)
def train_base(
    data: Annotated[Path, typer.Argument(metavar="DIR", help="COSORE's traces.parquet, sites.csv and credits.csv.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The package keeps its own in soil_pipeline/base_model.")],
) -> None:
    """Train the base model that ships in the package."""
    from soil_pipeline.workflow.model.base_model import train_base_model

    train_base_model(data, out)
