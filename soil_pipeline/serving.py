"""What `mlflow.pyfunc.load_model` gives for a flux model. Registered models name this module."""

from pathlib import Path

import pandas as pd

from soil_pipeline.channels import CHANNELS, PROPERTIES
from soil_pipeline.config.data import DataSettings
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.flux.model import FluxModel
from soil_pipeline.flux.table import prediction_table, require_usable
from soil_pipeline.sites import DEPLOYMENT_COLUMNS, check_sites
from soil_pipeline.storage import verify
from soil_pipeline.traces.align import assemble, on_step
from soil_pipeline.traces.quality import mask_impossible

_SITE_COLUMNS = ["lat", "lon", "deployed_at", *PROPERTIES]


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
        table = model_input.astype({"site": "str"} | {name: float for name in CHANNELS if name in model_input})
        table["time"] = pd.to_datetime(table["time"], utc=True).dt.tz_convert(None)
        given = table.filter(["site", *_SITE_COLUMNS]).groupby("site").first()
        known = self.sites.set_index("site").filter(_SITE_COLUMNS).reindex(given.index)
        sites = check_sites(given.combine_first(known).reset_index(), Path("the input"))
        settings = DataSettings(step_minutes=self.model.step_minutes)
        records = {site: on_step(mask_impossible(rows), settings.step_minutes) for site, rows in table.groupby("site")}
        deployments = sites.dropna(subset="deployed_at")[list(DEPLOYMENT_COLUMNS)]
        traces = assemble(records, sites, deployments, settings)
        require_usable(self.model, traces)
        return prediction_table(self.model, self.model.estimate(traces))


def _load_pyfunc(path: str) -> ServedModel:
    return ServedModel(Path(path))
