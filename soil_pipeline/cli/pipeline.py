"""Commands that make a home and bring it up to date."""

import shlex
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import soil_pipeline
from soil_pipeline.channels import InputMode
from soil_pipeline.cli.options import HomeOption, OutOption, show
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.errors import SoilError, listed

app = typer.Typer()

ModeOption = Annotated[InputMode | None, typer.Option(help="Overrides soil.toml.")]
AttentionOption = Annotated[bool | None, typer.Option("--attention/--no-attention", help="Overrides soil.toml.")]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="model.KEY=VALUE", help="A model setting for this run: a trial.")
]
SchemeOption = Annotated[Literal["random", "loyo", "loso"], typer.Option(help="What is left out.")]

_NEXT_STEPS = {
    "field": "Its sites.csv and inbox/ hold a made-up experiment. ",
    "measured": "List your sites in sites.csv, and put your files in inbox/. ",
    "era5": "List your sites in sites.csv, and put your CDS key in ~/.cdsapirc. ",
}


@app.command()
def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR")],
    template: Annotated[
        str, typer.Option(help="measured, field (a made-up experiment), demo, cosore or era5.")
    ] = "measured",
) -> None:
    """Make a home: the folder that holds a project."""
    soil_pipeline.init(directory, template)
    typer.echo(f"Made {directory}. {_NEXT_STEPS.get(template, '')}Then:", err=True)
    typer.echo(f"  soil-pipeline run --home {shlex.quote(str(directory))}", err=True)


@app.command()
def run(
    home: HomeOption = None,
    select: Annotated[list[str] | None, typer.Option(metavar="ASSET", help="Only this and what it needs.")] = None,
    training: Annotated[bool, typer.Option(help="Without it, the present champion predicts.")] = True,
    verify: Annotated[bool, typer.Option("--verify", help="Check every output against its digest.")] = False,
) -> None:
    """Bring every asset and partition up to date."""
    from soil_pipeline.home import Home
    from soil_pipeline.runner import run_and_sum_up

    opened = Home.open(home)
    for line in run_and_sum_up(opened, select or (), training, verify).summary:
        typer.echo(line)
    if (not select or "report" in select) and (report := opened.reports / "report.html").exists():
        typer.echo(f"Report: {report}")
        typer.echo(f"Explore it: soil-pipeline ui --home {shlex.quote(str(opened.root))}")


@app.command()
def train(
    home: HomeOption = None,
    settings: SetOption = None,
    register: Annotated[
        bool | None, typer.Option(help="Register a trial, and let it challenge the champion. --set alone does not.")
    ] = None,
    input_mode: ModeOption = None,
    attention: AttentionOption = None,
) -> None:
    """Train and register a model, or try other settings."""
    values = _named(input_mode, attention) | _assigned(settings)
    version = soil_pipeline.train(home, register=not settings if register is None else register, **values)
    typer.echo(
        f"Registered version {version}." if version else "The trial is in MLflow. --register makes it a version."
    )


@app.command()
def cv(
    scheme: SchemeOption,
    home: HomeOption = None,
    settings: SetOption = None,
    input_mode: ModeOption = None,
    attention: AttentionOption = None,
    out: OutOption = None,
) -> None:
    """Cross-validate by a random split, by year or by site."""
    show(soil_pipeline.cv(scheme, home, out=out, **_named(input_mode, attention) | _assigned(settings)), out)


@app.command()
def sweep(
    grid: Annotated[list[str], typer.Option("--set", metavar="model.KEY=A,B", help="A setting, with its values.")],
    scheme: SchemeOption = "random",
    home: HomeOption = None,
    out: OutOption = None,
) -> None:
    """Cross-validate every combination of model settings, and name the best."""
    values = {name: [value.strip() for value in text.split(",")] for name, text in _assigned(grid).items()}
    show(soil_pipeline.sweep(values, home, scheme, out), out)


def _named(input_mode: InputMode | None, attention: bool | None) -> dict[str, Any]:
    return {"input_mode": input_mode, "attention": attention}


def _assigned(assignments: list[str] | None) -> dict[str, Any]:
    """Each setting's value as text, from assignments like `model.width=32`."""
    values = {}
    for assignment in assignments or ():
        place, is_whole, value = assignment.partition("=")
        name = place.strip().removeprefix("model.")
        if not is_whole or name not in (known := [setting.name for setting in fields(ModelSettings)]):
            raise SoilError(f"--set {assignment}: write model.KEY=VALUE, where KEY is one of {listed(known, most=50)}.")
        values[name] = value.strip().strip("'\"")
    return values
