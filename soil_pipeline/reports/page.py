"""Lays sections out as one self-contained page."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import TypeAlias

import pandas as pd
from jinja2 import Environment, PackageLoader

from soil_pipeline import __version__
from soil_pipeline.reports.drawing import Picture
from soil_pipeline.reports.explorer import Explorer
from soil_pipeline.reports.headings import readable

Block: TypeAlias = str | list[str] | pd.DataFrame | Picture | Explorer


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs, lists, tables and pictures. All text is escaped."""

    title: str
    blocks: Sequence[Block]


def render_page(title: str, sections: Sequence[Section], facts: Sequence[str] = (), warning: str = "") -> str:
    """The `facts` follow the date under the title, and a `warning` stands out above all else."""
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    environment.filters |= {"readable": readable, "kind": lambda block: type(block).__name__}
    environment.tests["numeric"] = lambda cell: bool(re.fullmatch(r"-?[\d,.]+%?( \(.* to .*\))?|\d{4}-\d\d-\d\d", cell))
    environment.globals["plotly"] = lambda: (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
    facts = [f"Made on {datetime.date.today()}", *facts]
    return environment.get_template("page.html").render(
        title=title, facts=facts, warning=warning, sections=sections, version=__version__
    )
