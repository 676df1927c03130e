"""The command that shows how a file is read."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import soil_pipeline
from soil_pipeline.cli.options import HomeOption, OutOption, SiteOption, show

app = typer.Typer()


@app.command()
def inspect(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    site: SiteOption = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="The zone of times without an offset, like Europe/Berlin.")
    ] = None,
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="How to read 01/02/2024.")] = None,
    year: Annotated[
        int | None, typer.Option(min=1950, max=2100, help="Of the first row, if the file has none.")
    ] = None,
    out: OutOption = None,
    home: HomeOption = None,
) -> None:
    """Print a logger file or an ERA5 file as it is read, with all that was assumed or left out. Needs no home."""
    show(soil_pipeline.inspect(file, site, timezone, date_order, home, out, year), out)
