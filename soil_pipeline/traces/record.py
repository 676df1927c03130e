"""The record: all that is known of some sites, checked, on the time step."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from soil_pipeline.channels import Origin
from soil_pipeline.config.data import DataSettings
from soil_pipeline.storage import Source
from soil_pipeline.traces.align import assemble
from soil_pipeline.traces.quality import far_off
from soil_pipeline.traces.traceset import TraceSet

log = logging.getLogger(__name__)

Tables = dict[str, pd.DataFrame]  # By site, as `on_step` gives them.


@dataclass(frozen=True)
class Caveats:
    """What every result of a record has to say about it."""

    notes: list[str] = field(default_factory=list)
    unread: dict[str, str | None] = field(default_factory=dict)  # Each refused file's site; None if it may be any.

    def tell(self) -> None:
        for note in self.notes:
            log.warning("%s", note)

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """While any file is refused, the column `unread` names those that each row's site may lack."""
        if not self.unread:
            return table
        lacking = {
            site: ", ".join(name for name, owner in self.unread.items() if owner in (site, None))
            for site in table["site"].unique()
        }
        return table.assign(unread=table["site"].map(lacking).astype("str"))


@dataclass(frozen=True)
class Record:
    sites: pd.DataFrame
    deployments: pd.DataFrame
    tables: Tables  # A site may have none.
    settings: DataSettings
    origin: Origin = "measured"
    caveats: Caveats = field(default_factory=Caveats)
    sources: Sequence[Source] = ()

    @cached_property
    def traces(self) -> TraceSet:
        return assemble(self.tables, self.sites, self.deployments, self.settings, self.origin)


def make_record(
    sites: pd.DataFrame,
    deployments: pd.DataFrame,
    layers: Sequence[Tables],
    settings: DataSettings,
    origin: Origin = "measured",
    caveats: Caveats | None = None,
    sources: Sequence[Source] = (),
) -> Record:
    """The record of every asset, command and served model. Of the `layers` that have a value, the first counts."""
    tables, caveats = joined(*layers), caveats or Caveats()
    notes = list(caveats.notes)
    for site, table in tables.items():
        if (stray := far_off(table.index.to_numpy())).any():
            notes.append(
                f"Site '{site}' has readings dated {table.index[stray][0]:%F}, years from all its others. "
                "They are left out. Correct the date in its files."
            )
            tables[site] = table[~stray]
    return Record(sites, deployments, tables, settings, origin, replace(caveats, notes=notes), sources)


def joined(*layers: Mapping[str, pd.DataFrame]) -> Tables:
    tables: Tables = {}
    for layer in layers:
        tables |= {site: tables[site].combine_first(rows) if site in tables else rows for site, rows in layer.items()}
    return tables


def has_flux(tables: Tables) -> bool:
    return any("flux" in table and table["flux"].notna().any() for table in tables.values())
