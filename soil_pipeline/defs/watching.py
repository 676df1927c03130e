"""How a sensor tells that files have changed, and that they have stopped changing."""

import json
import time
from collections.abc import Mapping

import dagster as dg

from soil_pipeline.defs.runs import is_busy
from soil_pipeline.home import Home
from soil_pipeline.storage import fingerprint

POLL_SECONDS = 5


def settled_changes(
    context: dg.SensorEvaluationContext, home: Home, stamps: Mapping[str, str]
) -> list[str] | dg.SkipReason:
    """The names whose stamps have changed since it last returned any, or why the sensor should wait.

    It waits until the stamps are still and no run is under way, so many files that come together cause one run.
    """
    state = json.loads(context.cursor or '{"seen": {}}')
    seen, now = state["seen"], time.time()
    if not (changed := sorted(name for name in {*seen, *stamps} if seen.get(name) != stamps.get(name))):
        return dg.SkipReason("No file has changed.")
    if state.get("pending") != fingerprint(stamps):
        state = {"seen": seen, "pending": fingerprint(stamps), "since": now}
        context.update_cursor(json.dumps(state))
    if now - state["since"] < home.settings.automation.quiet_seconds:
        return dg.SkipReason("Files are arriving. They are read once they stop changing.")
    if is_busy(context.instance):
        return dg.SkipReason("Files have changed. They are read once the runs under way have ended.")
    context.update_cursor(json.dumps({"seen": stamps}))
    return changed
