"""Commands that use the champion."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import soil_pipeline
from soil_pipeline.cli.options import HomeOption, OutOption, SiteOption, show

app = typer.Typer()

FromOption = Annotated[str | None, typer.Option("--from", metavar="DAY", help="The first day, as 2024-05-01.")]
ToOption = Annotated[str | None, typer.Option("--to", metavar="DAY", help="The last day, which is included.")]
ChartOption = Annotated[Path | None, typer.Option(metavar="FILE", help="A .png, .pdf or .svg file for the figure.")]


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
    start: FromOption = None,
    end: ToOption = None,
    by_collar: Annotated[bool, typer.Option("--by-collar", help="A row for each collar.")] = False,
    out: OutOption = None,
    home: HomeOption = None,
) -> None:
    """Sum soil respiration in g C/m², with a 90% interval, by local days."""
    show(soil_pipeline.totals(home, by, start, end, out, by_collar), out)


@app.command()
def contrast(
    control: Annotated[
        str | None, typer.Option(metavar="NAME", help='Default: a treatment called like "control".')
    ] = None,
    start: FromOption = None,
    end: ToOption = None,
    out: OutOption = None,
    chart: ChartOption = None,
    home: HomeOption = None,
) -> None:
    """Compare each treatment's total with the control's, with plots as the replicates."""
    show(soil_pipeline.contrast(control, home, start, end, out, chart), out)


@app.command()
def response(out: OutOption = None, chart: ChartOption = None, home: HomeOption = None) -> None:
    """Give each site's Q10 and its flux at 10 °C, with 90% intervals."""
    show(soil_pipeline.response(home, out, chart), out)


@app.command()
def scenario(
    warming: Annotated[float, typer.Option(metavar="°C", help="How much warmer the soil is.")] = 0,
    wetting: Annotated[float, typer.Option(metavar="m³/m³", help="How much wetter it is. Negative is drier.")] = 0,
    start: FromOption = None,
    end: ToOption = None,
    out: OutOption = None,
    chart: ChartOption = None,
    home: HomeOption = None,
) -> None:
    """Give the change in each site's total in a warmer or wetter soil."""
    show(soil_pipeline.scenario(home, warming, wetting, start, end, out, chart), out)


@app.command(hidden=True)
def train_base(
    data: Annotated[Path, typer.Argument(metavar="DIR", help="Holds the measurements, in flux/ and campaigns/.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The package keeps its own in soil_pipeline/base_model.")],
) -> None:
    """Train the base model that ships in the package."""
    from soil_pipeline.workflow.model.base_model import train_base_model

    train_base_model(data, out)
