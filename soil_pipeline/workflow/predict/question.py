"""What every command that asks the champion about a home's record begins and ends with."""

import datetime
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from soil_pipeline.channels import least_real
from soil_pipeline.errors import SoilError
from soil_pipeline.home import Home
from soil_pipeline.traces.record import Caveats
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.workflow.model.champion import load_champion
from soil_pipeline.workflow.predict.each_site import Result, each_site
from soil_pipeline.workflow.predict.limits import facts_of, tell_limits
from soil_pipeline.workflow.record.inbox import read_inbox
from soil_pipeline.workflow.record.trace_store import present_record

if TYPE_CHECKING:
    from soil_pipeline.flux.calibration.estimate import Estimate
    from soil_pipeline.flux.model import FluxModel

log = logging.getLogger(__name__)

Day = str | datetime.date | None


@dataclass(frozen=True)
class Question:
    home: Home | None
    model: "FluxModel"
    traces: TraceSet
    caveats: Caveats
    known: TraceSet | None = None  # What calibrates the traces, if their own readings do not.
    limits_are_told: bool = False

    @classmethod
    def of(cls, home: Home) -> "Question":
        """About the inbox as it is now."""
        model = load_champion(home)
        record = present_record(home.on_step(model.step_minutes), read_inbox(home))
        record.caveats.tell()
        return cls(home, model, record.traces, record.caveats)

    def of_each_site(self, work: Callable[[str, "Estimate"], Result]) -> dict[str, Result]:
        """Also tells the user where the answers rest on little."""
        model = self.model
        if self.limits_are_told:
            return dict(each_site(self.home, model, self.traces, lambda site, own: (site, work(site, own)), self.known))
        answers = list(
            each_site(self.home, model, self.traces, lambda *site: (work(*site), facts_of(model, *site)), self.known)
        )
        tell_limits(pd.DataFrame(facts for _, facts in answers))
        return {facts["site"]: answer for answer, facts in answers}

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        return self.caveats.marked(table.assign(origin=least_real(self.model.origin, self.traces.origin)))

    def no_such_days(self) -> SoilError:
        days = self.traces.time.astype("datetime64[D]")
        return SoilError(f"No site has a record on those days. The readings run from {days.min()} to {days.max()}.")


def period_of(start: Day, end: Day) -> tuple[np.datetime64 | None, np.datetime64 | None]:
    first, last = _day(start, "--from"), _day(end, "--to")
    if first is not None and last is not None and first > last:
        raise SoilError(f"--from {first} lies after --to {last}. Swap them.")
    return first, last


def _day(value: Day, flag: str) -> np.datetime64 | None:
    if value is None:
        return None
    try:
        day = datetime.date.fromisoformat(value.strip()) if isinstance(value, str) else value
    except ValueError as error:
        raise SoilError(f"{flag} '{value}' is not a date. Write it as 2024-05-31.") from error
    return np.datetime64(datetime.date(day.year, day.month, day.day))
