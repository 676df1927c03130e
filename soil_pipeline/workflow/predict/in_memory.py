"""Gap-filled flux and totals from a table and a place, with no home and nothing stored."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from soil_pipeline.config.data import DataSettings
from soil_pipeline.config.inbox import InboxSettings
from soil_pipeline.errors import SoilError
from soil_pipeline.flux.calibration.totals import Period
from soil_pipeline.flux.table import prediction_table
from soil_pipeline.sites import check_sites, no_deployments
from soil_pipeline.sources.loggers.request import Request
from soil_pipeline.sources.loggers.roles import role_of
from soil_pipeline.sources.loggers.zones import UnknownZone
from soil_pipeline.traces.record import make_record
from soil_pipeline.workflow.model.base_model import base_model
from soil_pipeline.workflow.predict.question import Day, Question, period_of
from soil_pipeline.workflow.predict.responses import response_of, scenario_of
from soil_pipeline.workflow.predict.totals import totals_of
from soil_pipeline.workflow.record.site_readings import as_file, requested_readings

SITE = "site"


@dataclass(frozen=True)
class Estimated:
    """Each table is that of the command of its name."""

    question: Question

    @cached_property
    def series(self) -> pd.DataFrame:
        """The table of `predict`."""
        model = self.question.model
        tables = self.question.of_each_site(lambda _, estimate: prediction_table(model, estimate))
        return pd.concat(tables.values(), ignore_index=True)

    def totals(self, by: Period = "year", start: Day = None, end: Day = None) -> pd.DataFrame:
        return totals_of(self.question, by, *period_of(start, end))

    def response(self) -> pd.DataFrame:
        return response_of(self.question)[0]

    def scenario(self, warming: float = 0, wetting: float = 0, start: Day = None, end: Day = None) -> pd.DataFrame:
        return scenario_of(self.question, warming, wetting, *period_of(start, end))


def estimate(
    table: pd.DataFrame, lat: float, lon: float, timezone: str | None = None, land_cover: str | None = None
) -> Estimated:
    """The base model, calibrated on the readings of a table that is read as a file in the inbox would be.

    A column `site` tells plots at that place apart. `timezone` is that of times without one, and of the totals' days.
    """
    column = next((name for name in table if role_of(str(name)) == "site"), None)
    names = [SITE] if column is None else table[column].dropna().astype("str").str.strip().unique()
    place = {"lat": lat, "lon": lon, "timezone": timezone, "land_cover": land_cover}
    sites, settings = check_sites(pd.DataFrame({"site": names} | place), Path("The arguments")), DataSettings()
    with as_file(table) as path:
        request = Request.of(path, InboxSettings(), sites, "The DataFrame", SITE if column is None else None)
        try:
            readings = requested_readings([request], settings.step_minutes)
        except UnknownZone:
            raise SoilError("The table's times have no timezone. Give `timezone`, such as 'Europe/Berlin'.") from None
    record = make_record(sites, no_deployments(), [readings], settings)
    record.caveats.tell()
    return Estimated(Question(None, base_model("sensor", settings.step_minutes), record.traces, record.caveats))
