"""The record: all that is known of some sites, checked, on the time step."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from soil_pipeline.channels import COLLAR, Origin
from soil_pipeline.config.data import DataSettings
from soil_pipeline.drivers.completion import Memo, complete
from soil_pipeline.errors import listed
from soil_pipeline.storage import Source
from soil_pipeline.traces.align import assemble
from soil_pipeline.traces.collars import pool_collars
from soil_pipeline.traces.events import recency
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
        if "site" not in table:
            return table.assign(unread=", ".join(self.unread))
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
    only: Collection[str] | None = None  # The sites that it is about. The others only lend them their drivers.
    events: pd.DataFrame | None = None
    memo: Memo | None = None
    collars: dict[str, pd.DataFrame] = field(default_factory=dict)  # Of the sites that have several, as `Pooled` has.

    @cached_property
    def traces(self) -> TraceSet:
        """With drivers at every step."""
        tables = complete(self.tables, self.sites, self.settings, self.only, self.memo, self.origin == "simulated")
        if self.events is not None and (kinds := sorted(set(self.events["kind"]))):
            for site, table in tables.items():
                tables[site] = table.assign(**recency(self.events[self.events["site"] == site], table.index, kinds))
        return assemble(tables, self.sites, self.deployments, self.settings, self.origin)


def make_record(
    sites: pd.DataFrame, deployments: pd.DataFrame, layers: Sequence[Tables], settings: DataSettings, **facts: Any
) -> Record:
    """The record of every asset, command and served model. Of the `layers` that have a value, the first counts.

    `facts` are its other fields.
    """
    record, longitudes = Record(sites, deployments, joined(*layers), settings, **facts), sites.set_index("site")["lon"]
    tables, notes, collars, mean_errors = {}, [], {}, {}
    for site, table in record.tables.items():
        said = []
        if (stray := far_off(table.index.to_numpy())).any():
            said.append(
                f"Site '{site}' has readings dated {table.index[stray][0]:%F}, years from all its others. "
                "They are left out. Correct the date in its files."
            )
            table = table[~stray]
        if pooled := pool_collars(table, longitudes[site]):
            table, collars[site], mean_errors[site] = pooled.table, pooled.collars, pooled.mean_error
            if places := [f"collar {collar} at {time:%F %H:%M} UTC" for collar, time in pooled.wild]:
                said.append(f"Set aside at site '{site}', as far from the visit's other collars: {listed(places)}.")
        tables[site] = table.drop(columns=[name for name in table.columns if name.startswith(COLLAR)])
        notes += said if record.only is None or site in record.only else []
    return replace(
        record,
        sites=sites.assign(
            collars=[len(collars.get(site, ())) for site in sites["site"]],
            collar_mean_error=[mean_errors.get(site, 0.0) for site in sites["site"]],
        ),
        tables=tables,
        caveats=replace(record.caveats, notes=[*record.caveats.notes, *notes]),
        collars=collars,
    )


def joined(*layers: Mapping[str, pd.DataFrame]) -> Tables:
    tables: Tables = {}
    for layer in layers:
        tables |= {site: tables[site].combine_first(rows) if site in tables else rows for site, rows in layer.items()}
    return tables


def has_flux(tables: Tables) -> bool:
    return any("flux" in table and table["flux"].notna().any() for table in tables.values())
