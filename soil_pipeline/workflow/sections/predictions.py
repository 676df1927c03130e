from soil_pipeline.home import Home
from soil_pipeline.reports.page import Section
from soil_pipeline.tracking import Tracker


def sections(home: Home, tracker: Tracker) -> list[Section]:
    return []
