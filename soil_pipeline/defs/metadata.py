"""Tables, plots and links for Dagster's UI."""

import re
from collections.abc import Iterable
from typing import Any

import dagster as dg
import pandas as pd

from soil_pipeline.home import Home
from soil_pipeline.reports.drawing import Picture
from soil_pipeline.reports.headings import format_cell
from soil_pipeline.traces.record import Caveats
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.inputs import inputs_of
from soil_pipeline.workflow.model.folds import Result, metric_name

MOST_ROWS = 200
INPUTS = "inputs"  # What the asset read from outside the graph, with stamps.


def note_inputs(context: dg.AssetExecutionContext, home: Home) -> None:
    """For an asset that workflow/inputs.py names. It calls this before it reads them."""
    context.add_asset_metadata({INPUTS: inputs_of(home, context.asset_key.to_user_string())})


def rounded(score: float) -> float:
    """To four digits, unless it is a count."""
    return int(score) if float(score).is_integer() else float(f"{score:.4g}")


def scores(result: Result) -> dict[str, Any]:
    """The model's and the baseline's, and a table of all at each site."""
    entries = {
        metric_name(model, metric): rounded(getattr(score, metric))
        for model, score in result.scores.items()
        if model in ("lstm", "curve")
        for metric in ("r2", "rmse")
    }
    return entries | {"sites": table(result.site_scores)}


def mlflow_run(tracker: Tracker, run_id: str) -> dict[str, Any]:
    return {"mlflow_run": dg.MetadataValue.url(tracker.run_url(run_id))}


def as_written(messages: Iterable[str]) -> str | None:
    """Markdown that shows each message as it is. What follows a blank line is to be pasted, and keeps its lines."""
    blocks = []
    for message in messages:
        text, _, lines = message.partition("\n\n")
        blocks.append(re.sub(r"[\\`*_\[\]<>&~]", r"\\\g<0>", text))
        if lines:
            fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", lines))])
            blocks.append(f"{fence}toml\n{lines}\n{fence}")
    return "\n\n".join(blocks) or None


def table(frame: pd.DataFrame) -> dg.TableMetadataValue:
    columns = [str(name) for name in frame.columns]
    rows = frame.head(MOST_ROWS).itertuples(index=False)
    return dg.MetadataValue.table(
        [dg.TableRecord(dict(zip(columns, map(format_cell, row), strict=True))) for row in rows],
        dg.TableSchema([dg.TableColumn(name) for name in columns]),
    )


def plot(picture: Picture) -> dg.MarkdownMetadataValue:
    return dg.MetadataValue.md(f"![plot]({picture.uri})")


def caveats(of_record: Caveats) -> dict[str, dg.TableMetadataValue]:
    return {"caveats": table(pd.DataFrame({"note": of_record.notes}))} if of_record.notes else {}
