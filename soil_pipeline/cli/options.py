"""What several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    import pandas as pd

HomeOption = Annotated[
    Path | None, typer.Option("--home", metavar="DIR", help="The home. Default: SOIL_HOME, else this folder.")
]
OutOption = Annotated[
    Path | None,
    typer.Option("--out", metavar="FILE", help="A .csv or .parquet file. Default: standard output."),
]
SiteOption = Annotated[str | None, typer.Option("--site", help="The site of files that have no site column.")]


def show(table: "pd.DataFrame", out: Path | None) -> None:
    """Prints a command's result, unless it went to --out."""
    from soil_pipeline.export import write_table

    if out is None:
        write_table(table)
