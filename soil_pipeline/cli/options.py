"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

HomeOption = Annotated[
    Path | None, typer.Option("--home", metavar="DIR", help="The home. Default: SOIL_HOME, else this folder.")
]
OutOption = Annotated[
    Path | None,
    typer.Option("--out", metavar="FILE", help="A .csv or .parquet file. Default: standard output."),
]
SiteOption = Annotated[str | None, typer.Option("--site", help="The site of files that have no site column.")]
