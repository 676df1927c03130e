import pandas as pd

from soil_pipeline.forecast.outlook import summary_of
from soil_pipeline.home import Home
from soil_pipeline.reports.forecast_figures import lead_week_lines
from soil_pipeline.reports.page import Section
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.forecast.files import forecast_paths
from soil_pipeline.workflow.forecast.outlook import stored_outlook
from soil_pipeline.workflow.forecast.transfer import StoredTransfer, stored_transfer

_STAND_IN = (
    "This forecast is a stand-in: the sites' own weather, with an error that grows with lead time. "
    "It shows that the pipeline works, and says nothing about the skill of DLESyM."
)
_OUTLOOK = (
    "Each site's mean flux, the carbon that its soil respires by the end of the forecast (g C/m²) and, where a "
    "biosensor is young, its date of colonization. Intervals are 90%. reports/outlook.parquet has every step."
)
_TRANSFER = (
    "Each leave-one-site-out model predicts its held-out sites over the same hours in three arms: under the drivers "
    "that were observed, under the forecast, and under the forecast with its days shuffled. The figures are medians "
    "over the folds. The network is fine-tuned on other sites' forecasts. The calibrated model is the one that "
    "the outlook uses, with the site's readings before the start. "
    "The forecast passes if its R² is within the tolerance of the observed arm's. If the shuffled "
    "control passes too, the test is inconclusive: the season alone would have done as well."
)


def sections(home: Home, tracker: Tracker) -> list[Section]:
    if not forecast_paths(home):
        return []
    found = []
    if outlook := stored_outlook(home, tracker):
        found.append(
            Section(
                "Outlook", [*_caveat(outlook.table["source"][0]), outlook.chart, _OUTLOOK, summary_of(outlook.table)]
            )
        )
    if transfer := stored_transfer(home):
        found.append(Section("Skill under a forecast", [*_caveat(transfer.source), *_transfer_blocks(transfer)]))
    return found


def _caveat(source: str) -> list[str]:
    return [_STAND_IN] if source == "stand-in" else []


def _transfer_blocks(transfer: StoredTransfer) -> list:
    if not transfer.verdicts:
        return [f"The test was not run: {transfer.skipped or 'too few flux readings fall within a forecast'}."]
    rmse = transfer.scores.pivot_table("rmse", "stage", "arm", "median").add_suffix("_rmse")
    lines = lead_week_lines(transfer.weeks, transfer.origin, transfer.source)
    of_flux = transfer.weeks.query("variable == 'flux'").drop(columns="variable")  # The drivers' have other units.
    return [_TRANSFER, pd.DataFrame(transfer.verdicts).join(rmse, on="stage"), lines, of_flux]
