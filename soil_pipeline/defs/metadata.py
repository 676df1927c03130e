"""Tables and plots for Dagster's UI."""

import dagster as dg
import pandas as pd

from soil_pipeline.reports.drawing import Picture
from soil_pipeline.reports.page import format_cell
from soil_pipeline.traces.record import Caveats

MOST_ROWS = 200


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
