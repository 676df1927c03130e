"""Tables that grow as a service answers. Each carries its format version, and is replaced by rename."""

from pathlib import Path

import pandas as pd

from soil_pipeline.errors import SoilError
from soil_pipeline.storage import FORMAT_VERSION, published


def read_cache(path: Path) -> pd.DataFrame | None:
    if not path.exists():
        return None
    try:
        table = pd.read_parquet(path, page_checksum_verification=True)
    except (OSError, ValueError) as error:
        raise SoilError(f"{path} is damaged. Delete it, and the next run fetches its data again.") from error
    if (version := table.attrs.pop("format", 0)) > FORMAT_VERSION:
        raise SoilError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade soil-pipeline."
        )
    return table


def write_cache(table: pd.DataFrame, path: Path) -> None:
    table = table.copy(deep=False)
    table.attrs = {"format": FORMAT_VERSION}
    with published(path) as draft:
        table.to_parquet(draft, write_page_checksum=True)
