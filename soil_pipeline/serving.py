"""What `mlflow.pyfunc.load_model` gives for a flux model. Registered models name this module."""

import logging
from pathlib import Path

import pandas as pd

from soil_pipeline.channels import PROPERTIES
from soil_pipeline.config.data import DataSettings
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.flux.model import FluxModel
from soil_pipeline.flux.table import prediction_table
from soil_pipeline.sites import DEPLOYMENT_COLUMNS, check_sites
from soil_pipeline.storage import verify
from soil_pipeline.traces.intake import take_in_table
from soil_pipeline.traces.merging import Part, merged_by_site
from soil_pipeline.traces.record import make_record

log = logging.getLogger(__name__)

_SITE_COLUMNS = ["lat", "lon", "land_cover", "timezone", "deployed_at", *PROPERTIES]


class ServedModel:
    def __init__(self, folder: Path) -> None:
        verify(folder)
        self.model = FluxModel.load(folder)
        self.sites = pd.read_parquet(folder / "sites.parquet")

    def predict(self, model_input: pd.DataFrame) -> pd.DataFrame:
        """Takes a trace table, in UTC unless its times have a zone, and gives the table of `predict`.

        A site that the model was not trained on needs `lat` and `lon` columns, and may have properties.
        """
        if missing := [name for name in ("site", "time") if name not in model_input]:
            raise SoilError(f"The input has no column {listed(missing)}. Give a trace table.")
        table = model_input.astype({"site": "str"}).reset_index(drop=True)
        table["time"] = pd.to_datetime(table["time"], utc=True).dt.tz_convert(None)
        given = table.filter(["site", *_SITE_COLUMNS]).groupby("site").first()
        known = self.sites.set_index("site").filter(_SITE_COLUMNS).reindex(given.index)
        sites = check_sites(given.combine_first(known).reset_index(), Path("the input"))
        rows, account = take_in_table(table)
        if account.masked or account.left_out:
            log.info("The input: %s", " ".join([account.counts, *account.doubts]))
        settings = DataSettings(step_minutes=self.model.step_minutes)
        deployments = sites.dropna(subset="deployed_at")[list(DEPLOYMENT_COLUMNS)]
        record = make_record(sites, deployments, [merged_by_site([Part(rows, False)], settings.step_minutes)], settings)
        record.caveats.tell()
        traces = record.traces
        return prediction_table(self.model, self.model.estimate(traces))


def _load_pyfunc(path: str) -> ServedModel:
    return ServedModel(Path(path))
