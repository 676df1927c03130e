"""A home's sites, and what is known of their soil."""

import logging
from itertools import takewhile
from pathlib import Path

import pandas as pd

from soil_pipeline.channels import PROPERTIES
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.home import Home
from soil_pipeline.sites import SITE_COLUMNS, check_sites, read_sites
from soil_pipeline.sources.features import ENDINGS, read_site_features
from soil_pipeline.storage import Source, file_digest, fingerprint, keep_if_whole
from soil_pipeline.workflow.record.cosore import present_cosore, with_cosore_sites
from soil_pipeline.workflow.record.surveys import SURVEYED, Survey, surveys
from soil_pipeline.workflow.soilformer.estimates import estimate_properties, present_table, stored_model, stored_table
from soil_pipeline.workflow.stored import SITE_CONTEXT, get_or_build

log = logging.getLogger(__name__)

CONTEXT_COLUMNS = [*SURVEYED, "mlra"]
OWN = "user"
_CONTEXT = "context.parquet"


def site_files(home: Home) -> list[Path]:
    """sites.csv, and any GIS file of the same name beside it."""
    return [path for path in (home.site_table, *map(home.site_table.with_suffix, ENDINGS)) if path.exists()]


def load_sites(home: Home) -> pd.DataFrame:
    """Every site of the home, with the properties that the user gave. COSORE's are there once it is imported."""
    files = site_files(home)
    tables = [read_sites(path) if path == home.site_table else read_site_features(path) for path in files]
    sites = pd.concat(tables or [check_sites(pd.DataFrame(columns=SITE_COLUMNS), home.site_table)], ignore_index=True)
    if len(twice := sites.loc[sites["site"].duplicated(), "site"]):
        raise SoilError(f"Site {listed(twice)} is in more than one of {listed(files)}. List each site once.")
    if sites.empty and not home.settings.cosore.enabled:
        raise SoilError(f"{home.site_table} lists no site. Add a row with each site's name, lat and lon.")
    return with_cosore_sites(home, sites)


def build_site_context(home: Home) -> Path:
    """Fills each site's blanks from SSURGO, else SoilGrids, else SoilFormer, and stores the table.

    `<name>_source` says where each value came from, and `<name>_lo` and `<name>_hi` hold an estimate's 90% interval.
    """
    own, settings = load_sites(home), home.settings.soilformer
    sites = _surveyed(own, list(surveys(home).values())).assign(row=_row_names(own))
    model = None if settings.source == "none" else stored_model(home, present_table(home) or stored_table(home))

    def write(draft: Path) -> None:
        estimates = estimate_properties(model, sites, settings)
        _fill(sites, estimates, _estimator(home))
        sites.join(estimates.filter(regex="_(lo|hi)$")).to_parquet(draft / _CONTEXT)

    folder = get_or_build(SITE_CONTEXT.folder(home, sites.to_csv(), model and model.name, settings), write)
    SITE_CONTEXT.make_present(home, folder)
    return folder


def site_context(home: Home) -> pd.DataFrame:
    """The sites as the network sees them. One whose row is newer than the stored table has no estimates yet."""
    own, stored = load_sites(home), pd.DataFrame({"row": []})
    if (folder := SITE_CONTEXT.present(home)) and keep_if_whole(folder):
        stored = pd.read_parquet(folder / _CONTEXT)
    rows = _row_names(own)
    if rows.tolist() == stored["row"].tolist():
        return stored.drop(columns="row")
    newer = _surveyed(own, list(surveys(home).values())).assign(row=rows)[~rows.isin(stored["row"])]
    if home.settings.soilformer.source != "none" and len(
        blank := newer.loc[newer[SURVEYED].isna().any(axis=1), "site"]
    ):
        log.warning("Site %s lacks SoilFormer's estimates until the next `soil-pipeline run`.", listed(blank))
    parts = [part for part in (stored, newer) if len(part)] or [newer]
    return pd.concat(parts).set_index("row").loc[rows].reset_index(drop=True)


def _row_names(sites: pd.DataFrame) -> pd.Series:
    return pd.util.hash_pandas_object(sites.astype("str"), index=False).astype("str")


def _estimator(home: Home) -> str:
    simulated = home.settings.soilformer.source == "simulated"
    return "SoilFormer estimate from simulated soils" if simulated else "SoilFormer estimate"


def run_survey(home: Home, name: str) -> pd.DataFrame:
    """Asks one survey about the sites that the sources before it leave with a blank, and returns its answers."""
    every = surveys(home)
    sites = _surveyed(load_sites(home), [every[other] for other in takewhile(name.__ne__, every)])
    with home.lock(name):
        every[name].update(sites)
    answers = every[name].known(sites)
    return sites[["site"]].join(answers)[answers["asked"].notna()]


def _surveyed(sites: pd.DataFrame, sources: list[Survey]) -> pd.DataFrame:
    own = sites["properties_source"].fillna(OWN)
    sites = sites.assign(**{f"{name}_source": own.where(sites[name].notna()) for name in CONTEXT_COLUMNS})
    for survey in sources:
        _fill(sites, survey.known(sites)[survey.columns], survey.name)
    return sites


def _fill(sites: pd.DataFrame, values: pd.DataFrame, source: str) -> None:
    for name in values.columns.intersection(CONTEXT_COLUMNS):
        found = values[name].astype(sites[name].dtype)
        if name in PROPERTIES:
            found = found.where(found.between(PROPERTIES[name].low, PROPERTIES[name].high)).round(4)
        if other := {"clay_pct": "sand_pct", "sand_pct": "clay_pct"}.get(name):
            found = found.clip(upper=100 - sites[other].fillna(0))  # The two may come from different sources.
        blank = sites[name].isna() & found.notna()
        sites.loc[blank, name] = found[blank]
        sites.loc[blank, f"{name}_source"] = source


def site_sources(home: Home, context: pd.DataFrame) -> list[Source]:
    """The data sets behind `site_context`."""
    sources = [Source(path.name, file_digest(path)) for path in site_files(home)]
    if folder := present_cosore(home):
        sources.append(Source("COSORE", folder.name))
    origins = context[[f"{name}_source" for name in CONTEXT_COLUMNS]].set_axis(CONTEXT_COLUMNS, axis=1)
    for name in [*(survey.name for survey in surveys(home).values()), _estimator(home)]:
        if (taken := origins == name).any(axis=None):
            sources.append(Source(name, fingerprint(context[CONTEXT_COLUMNS].where(taken).to_numpy().tolist())))
    return sources
