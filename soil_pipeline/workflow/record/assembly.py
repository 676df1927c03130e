"""Each site's record on the step, from all that was measured there."""

from collections.abc import Mapping

import pandas as pd

from soil_pipeline.home import Home
from soil_pipeline.workflow.record.cosore import cosore_records
from soil_pipeline.workflow.record.site_readings import inbox_records

Records = dict[str, pd.DataFrame]


def field_records(home: Home, sites: pd.DataFrame) -> Records:
    return joined(inbox_records(home, sites, home.settings.data.step_minutes), cosore_records(home))


def joined(first: Mapping[str, pd.DataFrame], second: Mapping[str, pd.DataFrame]) -> Records:
    """Both sets of records. Where both have a value for a site, step and channel, the first one's counts."""
    return {**first, **second} | {site: first[site].combine_first(second[site]) for site in first if site in second}
