import pandas as pd

from soil_pipeline.flux.validation.visits import visit_scores
from soil_pipeline.home import Home
from soil_pipeline.reports.drawing import FLUX_UNIT
from soil_pipeline.reports.page import Section
from soil_pipeline.reports.series_figures import filled_series
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.predict.series import Series
from soil_pipeline.workflow.predict.site_series import MOST_SITES_WITH_VISITS

MOST_PLOTTED_SITES = 6
MOST_TOTALS = 300


def sections(home: Home, tracker: Tracker) -> list[Section]:
    champion = tracker.champion(home.settings.tracking.model_name)
    if champion is None or not (series := Series.of(home, champion)).exists:
        return []
    found = [_flux(series), _totals(series.table("totals"))]
    return [*found, _visits(visits)] if len(visits := series.table("visits")) else found


def _flux(series: Series) -> Section:
    sites = series.table("sites")
    source = f"Model version {series.version.number}"
    if sites["packaged"].any():
        source = (
            f"This home has too few readings to train on. {source} is the packaged base model, which was trained on "
            "COSORE (Bond-Lamberty et al. 2020, doi:10.1111/gcb.15353, CC BY 4.0). It"
        )
    shown = sites["site"][:: -(-len(sites) // MOST_PLOTTED_SITES)].tolist()
    text = (
        f"{source} gives the flux at every step with drivers, calibrated on each site's readings. The plot has "
        f"{len(shown)} of {len(sites)} sites, and predictions.parquet has all. 'outside' names the inputs that lie "
        "outside what the model was trained on: trust such a site only as far as its own readings go."
    )
    return Section(
        "Flux", [text, filled_series(series.table("predictions", shown)), sites[["site", "readings", "outside"]]]
    )


def _totals(totals: pd.DataFrame) -> Section:
    text = (
        "Soil respiration in g C/m², with a 90% interval. It is not a net loss, since plants add carbon. A total "
        "holds only the steps with drivers: 'covered' is their share of the period, and 'measured' the share "
        "with a reading. totals.csv has each month too, and `soil-pipeline totals` gives any period."
    )
    rows = totals[totals["by"] != "month"].sort_values("site", kind="stable").drop(columns="by")
    return Section("Carbon totals", [text, rows.head(MOST_TOTALS)])


def _visits(visits: pd.DataFrame) -> Section:
    text = (
        f"Each visit's readings, predicted from the site's other visits. RMSE is in {FLUX_UNIT}. 'rmse_of_mean' is "
        "that of the other readings' mean, and 'in_interval' the share inside the 90% interval. It is done for up "
        f"to {MOST_SITES_WITH_VISITS} sites that were read on few days. visits.csv has each reading."
    )
    return Section("Leave one visit out", [text, visit_scores(visits)])
