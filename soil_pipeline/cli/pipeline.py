"""Commands that make a home and bring it up to date."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

import soil_pipeline
from soil_pipeline.channels import InputMode
from soil_pipeline.cli.options import HomeOption, OutOption, show

app = typer.Typer()

ModeOption = Annotated[InputMode | None, typer.Option(help="Overrides soil.toml.")]
AttentionOption = Annotated[bool | None, typer.Option("--attention/--no-attention", help="Overrides soil.toml.")]

_NEXT_STEPS = {
    "measured": "List your sites in sites.csv, and put your files in inbox/. ",
    "era5": "List your sites in sites.csv, and put your CDS key in ~/.cdsapirc. ",
}


@app.command()
def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR")],
    template: Annotated[str, typer.Option(help="demo, measured, cosore or era5.")] = "measured",
) -> None:
    """Make a home: the folder that holds a project."""
    soil_pipeline.init(directory, template)
    typer.echo(f"Made {directory}. {_NEXT_STEPS.get(template, '')}Then:", err=True)
    typer.echo(f"  soil-pipeline run --home {shlex.quote(str(directory))}", err=True)


@app.command()
def run(
    home: HomeOption = None,
    select: Annotated[list[str] | None, typer.Option(metavar="ASSET", help="Only this and what it needs.")] = None,
) -> None:
    """Bring every asset and partition up to date."""
    from soil_pipeline.home import Home
    from soil_pipeline.workflow.model.validation import summarize

    opened = Home.open(home)
    metrics = soil_pipeline.run(opened, select or ())
    if len(metrics):
        typer.echo(summarize(metrics).to_string(index=False, float_format="{:.3f}".format))
    if not select or "report" in select:
        typer.echo(f"Report: {opened.reports / 'report.html'}")
        typer.echo(f"Explore it: soil-pipeline ui --home {shlex.quote(str(opened.root))}")


@app.command()
def train(home: HomeOption = None, input_mode: ModeOption = None, attention: AttentionOption = None) -> None:
    """Train and register a model."""
    typer.echo(f"Registered version {soil_pipeline.train(home, input_mode, attention)}.")


@app.command()
def cv(
    scheme: Annotated[Literal["random", "loyo", "loso"], typer.Option(help="What is left out.")],
    home: HomeOption = None,
    input_mode: ModeOption = None,
    attention: AttentionOption = None,
    out: OutOption = None,
) -> None:
    """Cross-validate by a random split, by year or by site."""
    show(soil_pipeline.cv(scheme, home, input_mode, attention, out), out)
