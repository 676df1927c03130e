"""Finds the sites of an experiment in sites.csv, by the plots, treatments and blocks that a table names."""

import csv
import io
import re
from collections import Counter, defaultdict
from itertools import permutations
from typing import NamedTuple

import pandas as pd

from soil_pipeline.sources.loggers.request import MOST_LINES, Request, folded
from soil_pipeline.tables import read_table
from soil_pipeline.tables.text import TextFile

Key = tuple[str, ...]
_ONE_FIELD_DEGREES = 0.1


class Plot(NamedTuple):
    """What a row says of its plot. Any part may be blank."""

    field: str  # From the column `site`, or else the file's site.
    block: str
    label: str
    treatment: str


class Site(NamedTuple):
    name: str
    is_the_plot: bool  # Else the plot is a part of it, like a collar.


def key(name: str) -> Key:
    """`Plot 03-warm` and `plot3_Warm` are one name. But `+N` is not `-N`."""
    parts = re.findall(r"\d+|[^\W\d_]+|[+<>]|^[-−]|[-−]$", re.sub(r"(?<=\d)\.0$", "", folded(name)))
    return tuple(part.lstrip("0") or "0" for part in parts or name.split())


def identified(plots: list[Plot], request: Request) -> dict[Plot, Site]:
    """The site of each plot that identifies one: by its name, by its treatment and block, or as the file's own."""
    index = _Index(request)
    found = {plot: Site(name, True) for plot in plots if (name := index.by_name(plot))}
    named_fields, claimed = {plot.field for plot in found}, {site.name for site in found.values()}
    treatments: dict[str, set[str]] = defaultdict(set)
    for plot in plots:
        treatments[plot.field] |= {plot.treatment} - {""}
    by_treatment = {}
    for plot in (plot for plot in plots if plot not in found):
        treated = [site for site in index.by_treatment(plot) if site not in claimed]
        has_named_fellows = bool(plot.treatment) and plot.field in named_fields
        is_one_site = index.is_field(plot.field) and len(treatments[plot.field]) <= 1 and not has_named_fellows
        if len(treated) == 1 and plot.block and treated[0] in index.blocks:
            by_treatment[plot] = treated[0]
        elif is_one_site and index.admits(plot.field, plot):
            found[plot] = Site(plot.field, False)
        elif len(treated) == 1 and not has_named_fellows:
            by_treatment[plot] = treated[0]
    plots_of = Counter(by_treatment.values())
    return found | {plot: Site(name, plots_of[name] == 1) for plot, name in by_treatment.items()}


class _Index:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.treatments, self.blocks = (
            {site: key(value) for site, value in request.listed(name).items()} for name in ("treatment", "block")
        )
        self.names = defaultdict(list)
        for site in request.listed("site"):
            self.names[key(site)].append(site)

    def is_field(self, name: str) -> bool:
        """Whether rows may stay with this site. A file's own site is checked later, and refused by name."""
        return self.request.is_site(name) or (bool(name) and (self.request.any_site or name == self.request.site))

    def admits(self, site: str, plot: Plot) -> bool:
        """Whether nothing that sites.csv says of the site speaks against it."""
        pairs = ((self.treatments, plot.treatment), (self.blocks, plot.block))
        return all(not given or known.get(site, key(given)) == key(given) for known, given in pairs)

    def by_name(self, plot: Plot) -> str:
        """The site that is named by the most of the plot's parts, in any order."""
        needed = plot.label or plot.treatment
        if not needed:
            return ""
        parts = [*filter(None, plot), *["plot"] * bool(plot.label)]
        # Within a site, plots 1, 2 and 3 may just be its collars.
        is_vague = not plot.treatment and plot.label.isdecimal() and self.request.is_site(plot.field)
        for count in range(len(parts), 0 if plot.label else 1, -1):
            for chosen in permutations(parts, count):
                if needed in chosen and (plot.field in chosen[: count - 1] or not is_vague):
                    sites = [site for site in self.names.get(sum(map(key, chosen), ()), []) if self.admits(site, plot)]
                    if len(sites) == 1 or needed in sites:
                        return needed if needed in sites else sites[0]
        return ""

    def by_treatment(self, plot: Plot) -> list[str]:
        if not plot.treatment:
            return []
        listed = [site for site, treatment in self.treatments.items() if treatment == key(plot.treatment)]
        return [site for site in listed or self.names.get(key(plot.treatment), []) if self.admits(site, plot)]


def proposed_names(lacking: list[Plot], plots: list[Plot], request: Request) -> dict[Plot, str]:
    """Names for new sites that `identified` will find: the plot's label, with more where that is not enough."""
    labels = [key(plot.label) for plot in plots]
    by_label = len(set(labels)) == len(plots) and not any(request.is_site(plot.label) for plot in lacking)

    def name(plot: Plot) -> str:
        if by_label and plot.label:
            return f"{plot.field or 'plot'}-{plot.label}" if plot.label.isdecimal() else plot.label
        return "-".join(filter(None, plot))

    return {plot: name(plot) for plot in lacking}


def rows_to_paste(names: dict[Plot, str], request: Request) -> str:
    """Rows in the columns of the home's sites.csv, under the header that it then needs."""
    columns, separator = ["site", "lat", "lon", "timezone"], ","
    if request.site_table and request.site_table.exists():
        columns = read_table(request.site_table, ["site"]).columns.tolist()
        separator = TextFile(request.site_table).separator
    added = [name for name in ("treatment", "block") if name not in columns and any(getattr(p, name) for p in names)]
    text = io.StringIO()
    writer = csv.DictWriter(text, columns + added, extrasaction="ignore", delimiter=separator, lineterminator="\n")
    writer.writeheader()
    for plot, name in list(names.items())[:MOST_LINES]:
        writer.writerow(
            _place_of(plot.field, request) | {"site": name, "treatment": plot.treatment, "block": plot.block}
        )
    how = "Give sites.csv this header, add these rows" if added else "Add these rows to sites.csv, without the header"
    return f"{how}, and check lat and lon:\n\n{text.getvalue().strip()}"


def _place_of(field: str, request: Request) -> dict[str, str]:
    """That of the plot's field, or of the home's only field."""
    sites = request.sites
    if sites is None or sites.empty:
        return {}
    own = sites[sites["site"] == field]
    spread = (sites[["lat", "lon"]].max() - sites[["lat", "lon"]].min()).max()
    if own.empty and spread > _ONE_FIELD_DEGREES:
        return {}
    row = (sites if own.empty else own).iloc[0]
    place = {name: row[name] for name in ("timezone", "group") if pd.notna(row[name])}
    return place | {name: f"{row[name]:.5f}" for name in ("lat", "lon")}
