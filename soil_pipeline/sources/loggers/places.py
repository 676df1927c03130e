"""Gives each row its site and port."""

import numpy as np
import pandas as pd

from soil_pipeline.errors import listed
from soil_pipeline.sites import refuse_unknown_sites
from soil_pipeline.sources.loggers.request import Request, quoted

_MOST_LINES = 60


def labels(cells: pd.Series | None, index: pd.Index) -> pd.Series:
    """A column of names as categories. A blank cell, or a missing column, gives the empty name."""
    if cells is None:
        return pd.Series(pd.Categorical.from_codes(np.zeros(len(index), np.int8), [""]), index)
    found = cells.astype("category").cat
    names = [f"{name:.15g}" if isinstance(name, float) else str(name).strip() for name in found.categories]
    return _relabelled(found.codes.to_numpy(), [*names, ""], index)  # A blank's code is -1.


def sites_of_rows(named: pd.Series, ports: pd.Series, own_site: str | None, request: Request) -> pd.Series:
    """Each row's site. It is blank where soil.toml says to leave the row out."""
    count = len(ports.cat.categories)
    pair_codes = named.cat.codes.to_numpy()
    codes, pairs = pd.factorize(
        pair_codes.astype(np.int64) * count + ports.cat.codes.to_numpy() if count > 1 else pair_codes
    )
    found = [(named.cat.categories[pair // count], ports.cat.categories[pair % count]) for pair in pairs]
    sites = [_site(name, port, own_site, request) for name, port in found]
    if unplaced := [port for (_, port), site in zip(found, sites, strict=True) if site is None]:
        remedy = "Add a column 'site', put the file in inbox/<site>/, or use --site."
        if all(unplaced):
            problem = f"{request.path}: port or plot {listed(unplaced)} has no site. {remedy} Or name each one's site."
            raise request.ask(problem, [f'{quoted(port)} = "a site"' for port in unplaced[:_MOST_LINES]], "sites")
        row = named.index[np.argmax(codes == sites.index(None))]
        raise request.ask(f"{request.path}, row {row} has no site. {remedy}", ['site = "a site"'])
    names = [request.known_as(site or "") for site in sites]
    if request.sites is not None and not request.any_site:
        refuse_unknown_sites(pd.Series([name for name in names if name]), request.sites, request.path)
    return _relabelled(codes, names, named.index)


def _site(named: str, port: str, own_site: str | None, request: Request) -> str | None:
    for label in (port, port.removesuffix(".0"), named):  # Programs write port 1 as 1.0, too.
        if label in request.rule.sites:
            return request.rule.sites[label]
    if named or request.rule.site:
        return named or request.rule.site
    if request.is_site(port):
        return port
    return own_site or (request.path.stem if request.any_site else None)


def _relabelled(codes: np.ndarray, names: list[str], index: pd.Index) -> pd.Series:
    merged, distinct = pd.factorize(pd.Index(names, dtype="str"))
    return pd.Series(pd.Categorical.from_codes(merged, distinct)[codes], index)
