"""Commands that read a forecast."""

from pathlib import Path
from typing import Annotated

import typer

import soil_pipeline
from soil_pipeline.cli.options import HomeOption, OutOption, show

app = typer.Typer()

FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="An earth2studio forecast: zarr or netCDF.")]


@app.command()
def downscale(file: FileArgument, out: OutOption = None, home: HomeOption = None) -> None:
    """Turn a forecast into hourly air, sunlight and soil at the sites. Needs no model."""
    show(soil_pipeline.downscale(file, home, out), out)


@app.command()
def forecast(
    file: FileArgument,
    out: OutOption = None,
    chart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .png file for the last start's fan chart.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Predict flux, carbon and colonization under a forecast, with 90% intervals."""
    show(soil_pipeline.outlook(file, home, out, chart), out)
