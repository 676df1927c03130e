"""Lays sections out as one self-contained page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader

from soil_pipeline import __version__
from soil_pipeline.channels import Origin
from soil_pipeline.reports.drawing import Picture

FLUX = "Soil CO₂ flux"


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs, tables and pictures. All text is escaped."""

    title: str
    blocks: Sequence[str | pd.DataFrame | Picture]


def render_page(name: str, origin: Origin, sections: Sequence[Section], subject: str = FLUX) -> str:
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    environment.filters["cell"] = format_cell
    environment.tests["table"] = lambda block: isinstance(block, pd.DataFrame)
    return environment.get_template("page.html").render(
        name=name, subject=subject, of_flux=subject == FLUX, origin=origin, sections=sections, version=__version__
    )


def format_cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d}"
    if isinstance(value, float):
        return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 3}f}"
    return str(value)
