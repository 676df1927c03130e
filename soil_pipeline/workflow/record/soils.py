"""Keeps what the land surface gave for a home's sites, so that a new visit does not fit it again."""

from dataclasses import dataclass, field

import pandas as pd

from soil_pipeline.home import Home
from soil_pipeline.storage import keep_if_whole
from soil_pipeline.workflow.stored import SOILS, get_or_build

_TABLE = "soil.arrow"


@dataclass(frozen=True)
class StoredSoils:
    home: Home
    used: set[str] = field(default_factory=set)  # The folders that were asked for.

    def get(self, digest: str) -> pd.DataFrame | None:
        folder = SOILS.folder(self.home, digest)
        self.used.add(folder.name)
        return pd.read_feather(folder / _TABLE).set_index("time") if keep_if_whole(folder) else None

    def __setitem__(self, digest: str, table: pd.DataFrame) -> None:
        get_or_build(
            SOILS.folder(self.home, digest), lambda draft: table.reset_index(names="time").to_feather(draft / _TABLE)
        )
