"""Gives each row its site and its collar."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sites import refuse_unknown_sites
from soil_pipeline.sources.loggers.design import Key, Plot, Site, identified, key, proposed_names, rows_to_paste
from soil_pipeline.sources.loggers.header import Column
from soil_pipeline.sources.loggers.labels import categories, combinations, plain_label, plain_labels, present
from soil_pipeline.sources.loggers.probes import Owner
from soil_pipeline.sources.loggers.request import folded, quoted
from soil_pipeline.sources.loggers.table import Table

LABEL_ROLES = ("site", "block", "plot", "treatment", "subplot", "collar", "label", "rep")
_FINEST_FIRST = ("collar", "ring", "port", "")
_NO_SITE = "Add a column 'site', put the file in inbox/<site>/, or use --site."


class Place(NamedTuple):
    """What a row says of where it was read."""

    plot: Plot
    collar: str
    named: str  # In the column `site`.


def placed(table: Table, rows: pd.DataFrame, owner: Owner, has_flux: bool) -> pd.DataFrame:
    """`rows` with their `site` and `port`, and without those that soil.toml says to leave out."""
    codes, places = _places(table, rows, owner, has_flux)
    sites = _sites(table, places)
    if unplaced := [place for place in places if place not in sites]:
        row = rows.index[np.argmax(codes == places.index(unplaced[0]))]
        sites |= _without_a_site(table, unplaced, places, row)
    request, names = table.request, [sites[place].name for place in places]
    if request.sites is not None and not request.any_site:
        needed = {*names, *request.sharing} - {"", request.site if request.sharing else ""}
        refuse_unknown_sites(pd.Series(list(needed)), request.sites, table.path)
    for place, name in zip(places, names, strict=True):
        if name and place.plot.treatment:
            table.account.treatments[name] = place.plot.treatment
    ports = [_port(place, sites[place]) for place in places]
    rows = rows.assign(site=categories(codes, names, rows.index), port=categories(codes, ports, rows.index))
    return table.kept(rows, rows["site"] != "", "not wanted")


def _port(place: Place, site: Site) -> str:
    """Where a site holds several plots, collar 1 of one is not collar 1 of another."""
    parts = [place.collar] if site.is_the_plot else [place.plot.block, place.plot.label, place.collar]
    return "/".join(filter(None, parts))


def _places(table: Table, rows: pd.DataFrame, owner: Owner, has_flux: bool) -> tuple[np.ndarray, list[Place]]:
    request, index, sheet = table.request, rows.index, table.sheet.name
    treatments = table.roles.get("treatment", [])
    # In a trial's table, a treatment's replicate is its block.
    block = table.column("block") or (table.column("rep") if treatments and not table.column("plot") else None)
    collar = _collar_column(table, rows, has_flux, block)
    columns = [block, table.column("plot"), table.column("subplot"), collar, *treatments]
    named = table.labels(table.column("site"), index)
    codes, found = combinations([named, *(plain_labels(table.labels(column, index)) for column in columns)])
    sheet_site = request.rule.sites.get(sheet, request.known_as(sheet) if request.is_site(sheet) else None)
    file_site = sheet_site or request.site or table.header.own_site()
    places, spellings = [], dict[Key, str]()
    for site, block_label, plot_label, subplot, collar_label, *factors in found:
        field = request.known_as(owner.site or site or file_site)
        treatment = "-".join(filter(None, factors))
        plot = Plot(field, block_label, owner.plot or plot_label, spellings.setdefault(key(treatment), treatment))
        spot = "/".join(filter(None, [subplot, collar_label, owner.collar]))
        places.append(Place(plot, spot, sheet if sheet_site == "" else site))
    table.account.by_labels |= bool(sheet or not file_site or any(place.plot[1:] != ("", "", "") for place in places))
    if collar and collar.name.lower() not in ("port", "collar"):
        table.account.note(f"Collars are told apart by '{collar.name}'.")
    return codes, places


def _collar_column(table: Table, rows: pd.DataFrame, has_flux: bool, block: Column | None) -> Column | None:
    """The first that has labels. An instrument without a multiplexer writes port 0, and the label says more."""

    def named_by(column: Column) -> pd.Series:
        return plain_labels(table.labels(column, rows.index, use=False))

    def coarseness(column: Column) -> int:
        return next(rank for rank, word in enumerate(_FINEST_FIRST) if word in column.name.lower())

    ranked = sorted(table.roles.get("collar", []), key=coarseness)
    if has_flux and not table.named(table.request.rule.port_column):
        ranked += sorted(table.roles.get("label", []), key=lambda column: "label" not in column.name.lower())
        ranked += [column for column in table.roles.get("rep", []) if column != block and not table.format.chamber]
    blank = {"0"} if table.format.chamber else set()
    best = next((column for column in ranked if set(present(named_by(column))) - blank), None)
    file = table.column("file") if table.format.chamber and not table.request.rule.port_column else None
    if file and best not in table.roles.get("collar", []) and not (best and named_by(best).nunique() > 1):
        files_a_day = named_by(file).groupby(rows["time"].dt.normalize()).nunique()
        return file if files_a_day.median() > 1 else best
    return best


def _sites(table: Table, places: list[Place]) -> dict[Place, Site]:
    """The site of each place that has one. Its name is blank where soil.toml says to leave the rows out."""
    request = table.request
    sites = {place: Site(name, False) for place, name in _mapped(table, places).items()}
    by_design = identified(list(dict.fromkeys(place.plot for place in places if place not in sites)), request)
    for place in places:
        if place in sites:
            continue
        if place.plot in by_design:
            sites[place] = by_design[place.plot]
        elif not place.plot.field and request.is_site(place.collar):
            sites[place] = Site(request.known_as(place.collar), False)
        elif not place.plot.field and request.any_site and not place.plot.treatment:
            sites[place] = Site(table.path.stem, False)
    treatments: dict[str, set[str]] = defaultdict(set)
    for place, site in sites.items():
        treatments[site.name] |= {place.plot.treatment} - {""}
    return {place: site for place, site in sites.items() if not site.name or len(treatments[site.name]) <= 1}


def _mapped(table: Table, places: list[Place]) -> dict[Place, str]:
    """By `sites` in soil.toml. Its keys are plots, if any is; else collars. They may be treatments and names, too."""
    request = table.request
    rule = {folded(plain_label(label)): request.known_as(site) for label, site in request.rule.sites.items()}
    by_plot = any(folded(place.plot.label) in rule for place in places)
    found, used = {}, {folded(table.sheet.name)}
    for place in places if rule else []:
        labels = (place.plot.label if by_plot else place.collar, place.plot.treatment, plain_label(place.named))
        if keys := [folded(label) for label in labels if label and folded(label) in rule]:
            found[place] = rule[keys[0]]
            used.add(keys[0])
    if (idle := rule.keys() - used) and not table.sheet.name:
        tell = table.account.note if found else table.account.doubt
        tell(f"soil.toml gives a site to {listed(sorted(idle))}, but no row here has that label.")
    treatments = {place.plot.treatment: found[place] for place in found if place.plot.treatment and found[place]}
    if len(set(treatments.values())) < len(treatments):
        raise SoilError(f"{table.path}: `sites` in soil.toml gives several treatments one site. Give each its own.")
    return found


def _without_a_site(table: Table, unplaced: list[Place], places: list[Place], row: int) -> dict[Place, Site]:
    """Asks for their sites. For a mere look, plots go by the names that they would get."""
    request, plots = table.request, list(dict.fromkeys(place.plot for place in unplaced))
    if all(plot.label or plot.treatment for plot in plots):
        names = proposed_names(plots, list(dict.fromkeys(place.plot for place in places)), request)
        problem = f"sites.csv has no site for {listed(map(_described, plots), 4)}."
        if any(plot.treatment for plot in plots):
            problem += " Treatments are never averaged, and are spelled as in sites.csv."
        elif not any(plot.field for plot in plots):
            problem += " If they are the collars of one site, put the file in inbox/<site>/, or use --site."
        if not request.any_site:
            raise SoilError(f"{table.path}: {problem} {rows_to_paste(names, request)}")
        table.account.doubt(f"{problem} {rows_to_paste(names, request)}")
        return {place: Site(names[place.plot], True) for place in unplaced}
    if all(place.plot.field and not place.plot.treatment for place in places):
        return {place: Site(place.plot.field, False) for place in unplaced}  # To be refused by name.
    if any(place.plot.treatment for place in places):
        raise SoilError(f"{table.path}, row {row} names no plot and no treatment, as others do. Fill them in.")
    example = quoted(next(iter(request.listed("site")), "a site"))
    if all(place.collar for place in unplaced):
        collars = list(dict.fromkeys(place.collar for place in unplaced))
        problem = f"{table.path}: port or collar {listed(collars)} has no site. {_NO_SITE} Or name each one's site."
        raise request.ask(problem, [f"{quoted(collar)} = {example}" for collar in collars], "sites")
    raise request.ask(f"{table.path}, row {row} has no site. {_NO_SITE}", [f"site = {example}"])


def _described(plot: Plot) -> str:
    parts = zip(("block", "plot", "treatment"), plot[1:], strict=True)
    return ", ".join(f"{kind} {label}" for kind, label in parts if label)
