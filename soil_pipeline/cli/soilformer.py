"""Commands that fill soil tables."""

import csv
from pathlib import Path
from typing import Annotated

import typer

import soil_pipeline
from soil_pipeline.config.soilformer import Size, SoilFormerSettings

commands = typer.Typer(help="Fill the blanks of any soil table. Needs no home.", no_args_is_help=True)
app = typer.Typer()
app.add_typer(commands, name="soilformer")

TableArgument = Annotated[Path, typer.Argument(metavar="TABLE")]


@commands.command()
def train(
    table: TableArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the model and its report.")],
    group: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column that names each row's site.")] = None,
    size: Annotated[Size, typer.Option(help="The network. The published one needs a GPU.")] = "small",
    members: Annotated[int, typer.Option(min=1, max=64, help="Networks in the ensemble.")] = SoilFormerSettings.members,
    steps: Annotated[int | None, typer.Option(min=1, help="Default: by the amount of data.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    photos: Annotated[bool, typer.Option(help="Use the photos that the table names.")] = True,
    photo_encoder: Annotated[str, typer.Option(help="A model's name or folder.")] = SoilFormerSettings.photo_encoder,
    simulated: Annotated[bool, typer.Option("--simulated", help="Mark the table as not measured.")] = False,
) -> None:
    """Train on a CSV, xlsx or Parquet table, or a folder of them, and print the scores at held-out sites."""
    from soil_pipeline.export import write_table

    scores = soil_pipeline.train_soilformer(
        table,
        out,
        group,
        size=size,
        members=members,
        steps=steps,
        seed=seed,
        photos=photos,
        photo_encoder=photo_encoder,
        origin="simulated" if simulated else "measured",
    )
    write_table(scores.round(4))


@commands.command()
def fill(
    table: TableArgument,
    model: Annotated[Path, typer.Option(metavar="DIR", help="The folder that `soilformer train` wrote.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv, .xlsx or .parquet file. Default: standard output.")
    ] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="A,B", help="What to fill. Default: all but places, dates, depths and codes.")
    ] = None,
    mean: Annotated[bool, typer.Option("--mean", help="Fill with means, not medians: for sums and stocks.")] = False,
    from_context: Annotated[
        bool, typer.Option("--from-context", help="Also fill the sites that have no laboratory value.")
    ] = False,
) -> None:
    """Give the same rows with their blanks filled, and a 90% interval for each number."""
    names = next(csv.reader([columns], skipinitialspace=True)) if columns else None
    soil_pipeline.fill_table(table, model, out or "-", columns=names, mean=mean, from_context=from_context)
