"""Commands that use the champion."""

from pathlib import Path
from typing import Annotated

import typer

import soil_pipeline
from soil_pipeline.cli.options import HomeOption, OutOption, SiteOption

app = typer.Typer()


@app.command()
def predict(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    site: SiteOption = None,
    out: OutOption = None,
    home: HomeOption = None,
) -> None:
    """Predict flux, with a 90% interval, from files of drivers."""
    from soil_pipeline.export import write_table

    table = soil_pipeline.predict(files, home, site, out)
    if out is None:
        write_table(table)
