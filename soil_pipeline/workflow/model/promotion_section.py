import pandas as pd

from soil_pipeline.home import Home
from soil_pipeline.reports.page import Section
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.decisions import history

MOST_DECISIONS = 10


def sections(home: Home, tracker: Tracker) -> list[Section]:
    champion, decisions = tracker.champion(home.settings.tracking.model_name), history(tracker)
    if champion is None or not decisions:
        return []
    rule = (
        f"Predictions come from {champion}. A new model takes its place only if its RMSE, averaged over sites, is no "
        "higher in the three weeks of every twenty-one that are kept out of training. Both are calibrated on the rest."
    )
    latest = decisions[-1]
    blocks: list[str | pd.DataFrame] = [rule, f"The latest decision: {latest}"]
    if latest.metrics:
        blocks.append(latest.score_table())
    if earlier := decisions[-MOST_DECISIONS:-1]:
        blocks.append(pd.DataFrame({"earlier decisions, newest first": map(str, reversed(earlier))}))
    return [Section("Which model is used", blocks)]
