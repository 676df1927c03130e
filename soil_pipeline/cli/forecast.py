"""Commands that read a forecast."""

from pathlib import Path
from typing import Annotated

import typer

import soil_pipeline
from soil_pipeline.cli.options import HomeOption, OutOption, show

app = typer.Typer()

FileArgument = Annotated[
    Path | None,
    typer.Argument(
        metavar="[FILE]",
        help="A table of forecast weather (CSV, xlsx, Parquet), or an earth2studio forecast (zarr, netCDF). "
        "Default: each site's own earlier years.",
    ),
]
StartOption = Annotated[
    str | None, typer.Option(metavar="DATE", help="With no file: the start, in UTC. Default: the record's end.")
]
DaysOption = Annotated[int | None, typer.Option(help="With no file: how many days ahead. Default: 42.")]


@app.command()
def downscale(
    file: FileArgument = None,
    out: OutOption = None,
    start: StartOption = None,
    days: DaysOption = None,
    home: HomeOption = None,
) -> None:
    """Turn a forecast into hourly air, sunlight and soil at the sites. Needs no model."""
    show(soil_pipeline.downscale(file, home, out, start, days), out)


@app.command()
def forecast(
    file: FileArgument = None,
    out: OutOption = None,
    chart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .png file for the last start's fan chart.")
    ] = None,
    start: StartOption = None,
    days: DaysOption = None,
    home: HomeOption = None,
) -> None:
    """Predict flux, carbon and colonization for the coming weeks, with 90% intervals."""
    show(soil_pipeline.outlook(file, home, out, chart, start, days), out)
