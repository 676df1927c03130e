"""Commands that look after a home."""

from typing import Annotated

import typer

import soil_pipeline
from soil_pipeline.cli.options import HomeOption

app = typer.Typer()


@app.command()
def prune(
    home: HomeOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List them, and remove nothing.")] = False,
) -> None:
    """Remove the stores and models that nothing needs."""
    removed = soil_pipeline.prune(home, dry_run)
    for path in removed["path"]:
        typer.echo(path)
    typer.echo(f"{'Would free' if dry_run else 'Freed'} {removed['bytes'].sum() / 1e6:.1f} MB.", err=True)
