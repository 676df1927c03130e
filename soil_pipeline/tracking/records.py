"""What goes into MLflow and comes out of it, as plain values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from soil_pipeline.storage import Source

CHAMPION = "champion"

Curves = Mapping[str, Sequence[tuple[int, float]]]


@dataclass(frozen=True)
class Run:
    """What one MLflow run records. Its fingerprint keeps it from being logged twice."""

    name: str
    fingerprint: str
    sources: Sequence[Source]
    params: Mapping[str, Any] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    curves: Curves = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[Path] = ()  # A Parquet table is logged as CSV, which the UI can show.
    note: str = ""  # Markdown for the run's page.
    parent: str | None = None
    builds_on: str = "none"  # A model's URI, such as models:/soil-flux/3.


class Logged(NamedTuple):
    run_id: str
    params: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]


class Version(NamedTuple):
    number: int
    fingerprint: str
    run_id: str
    packaged: bool = False

    def __str__(self) -> str:
        return f"version {self.number}" + (", the packaged base model" if self.packaged else "")


class Signature(NamedTuple):
    """A registered model's columns. MLflow drops any other from its input."""

    required: Sequence[str]
    optional: Sequence[str]
    outputs: Mapping[str, str]  # Each with MLflow's name for its type.
