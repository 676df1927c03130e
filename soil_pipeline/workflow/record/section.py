import pandas as pd

from soil_pipeline.channels import PROPERTIES
from soil_pipeline.home import Home
from soil_pipeline.reports.page import Section
from soil_pipeline.sources.era5 import DATASETS
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.record.cosore import cosore_table
from soil_pipeline.workflow.record.site_table import CONTEXT_COLUMNS, site_context
from soil_pipeline.workflow.record.trace_store import present_traces

_CREDITS = {
    "SSURGO": "SSURGO: Soil Survey Staff, Natural Resources Conservation Service, USDA, through Soil Data Access.",
    "SoilGrids": "SoilGrids 2.0: ISRIC, CC BY 4.0; Poggio et al. 2021, doi:10.5194/soil-7-217-2021.",
    "COSORE": "COSORE: CC BY 4.0; Bond-Lamberty et al. 2020, doi:10.1111/gcb.15353. Ports are averaged on the time "
    "step and corrected as noted. Please credit the people below, who measured each data set.",
} | {
    name: f"ERA5 ({name}): contains modified Copernicus Climate Change Service information."
    for name in DATASETS.values()
}
_BASE_MODEL = (
    "The base model was trained on COSORE (Bond-Lamberty et al. 2020, doi:10.1111/gcb.15353, CC BY 4.0) and on the "
    "Soil Respiration Database (Jian et al. 2021, doi:10.5194/essd-13-255-2021)."
)


def sections(home: Home, tracker: Tracker) -> list[Section]:
    used = {source.name for source in present_traces(home).sources}
    credit: list[str | pd.DataFrame] = [line for name, line in _CREDITS.items() if name in used]
    credit.append(_BASE_MODEL)
    if "COSORE" in used and home.settings.cosore.enabled:
        credit += _cosore_blocks(cosore_table(home, "datasets"))
    soil = _soil_table(site_context(home))
    return [
        *([Section("Soil", ["The top 30 cm at each site, with the source of each value.", soil])] if len(soil) else []),
        Section("Sources", credit),
    ]


def _soil_table(context: pd.DataFrame) -> pd.DataFrame:
    def cell(site: pd.Series, name: str) -> str | None:
        if pd.isna(site[name]):
            return None
        digits = {"soc_initial": 0, "bulk_density": 2}.get(name, 1)
        value, low, high = (site.get(name + end) for end in ("", "_lo", "_hi"))
        interval = "" if pd.isna(low) else f", 90% from {low:,.{digits}f} to {high:,.{digits}f}"
        return f"{value if name == 'mlra' else f'{value:,.{digits}f}'} ({site[f'{name}_source']}{interval})"

    titles = {name: f"{about.long_name} {about.unit}".strip() for name, about in PROPERTIES.items()} | {"mlra": "MLRA"}
    rows = {site["site"]: {name: cell(site, name) for name in CONTEXT_COLUMNS} for _, site in context.iterrows()}
    table = pd.DataFrame.from_dict(rows, "index").dropna(how="all").dropna(axis=1, how="all")
    return table.rename(columns=titles).reset_index(names="site")


def _cosore_blocks(datasets: pd.DataFrame) -> list[str | pd.DataFrame]:
    left_out = datasets["status"] == "left out"
    used = datasets[~left_out].rename(columns={"note": "corrections", "site_name": "place"})
    columns = ["dataset", "place", "contributors", "publication", "corrections", "doubt"]
    blocks: list[str | pd.DataFrame] = [used[columns].replace("", None).dropna(axis=1, how="all")]
    if len(thanks := used.loc[used["acknowledgment"].fillna("") != "", ["dataset", "acknowledgment"]]):
        blocks += ["The contributors' own acknowledgments:", thanks]
    if left_out.any():
        blocks += [
            "Data sets that are left out:",
            datasets.loc[left_out, ["dataset", "note"]].rename(columns={"note": "reason"}),
        ]
    return blocks
