"""The folder that holds a user's project."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from filelock import FileLock, Timeout

from soil_pipeline.config import Settings
from soil_pipeline.config.file import Tables, check_settings, read_settings
from soil_pipeline.errors import SoilError

log = logging.getLogger(__name__)

SETTINGS_FILE = "soil.toml"
STATE = ".soil"
PathLike: TypeAlias = str | os.PathLike[str]
HomeLike: TypeAlias = "Home | PathLike | None"


def default_root() -> Path:
    return Path(os.environ.get("SOIL_HOME") or ".")


def _over_environment(overrides: Tables) -> Tables:
    """Lays the overrides over the settings in variables such as SOIL__CLUSTER__SCHEDULER."""
    tables = {name: dict(values) for name, values in overrides.items()}
    for variable, value in os.environ.items():
        if match := re.fullmatch(r"soil__(\w+?)__(\w+)", variable.lower()):
            tables.setdefault(match[1], {}).setdefault(match[2], value)
    return tables


@dataclass(frozen=True)
class Home:
    root: Path
    settings: Settings
    trial: str = ""  # The model settings that were changed for this run alone, like `attention=False`.

    @classmethod
    def open(cls, home: HomeLike = None, overrides: Tables | None = None) -> "Home":
        """The home in that folder: by default the one that SOIL_HOME names, else the current folder."""
        if isinstance(home, Home) and not overrides:
            return home
        root = home.root if isinstance(home, Home) else Path(home or default_root()).expanduser().resolve()
        if not (root / SETTINGS_FILE).is_file():
            raise SoilError(
                f"{root} is not a home: it has no {SETTINGS_FILE}. "
                "Name one with --home, or make one with `soil-pipeline init DIR`."
            )
        return cls(root, read_settings(root / SETTINGS_FILE, _over_environment(overrides or {})))

    def trying(self, values: Mapping[str, Any]) -> "Home":
        """The home with these model settings, for one run."""
        model = check_settings({"model": asdict(self.settings.model) | dict(values)}, "This run's settings").model
        return replace(self, settings=replace(self.settings, model=model), trial=model.apart_from(self.settings.model))

    def on_step(self, minutes: int) -> "Home":
        """The home as a model with that time step needs it."""
        return replace(self, settings=replace(self.settings, data=replace(self.settings.data, step_minutes=minutes)))

    @property
    def site_table(self) -> Path:
        return self.root / "sites.csv"

    @property
    def deployment_table(self) -> Path:
        return self.root / "deployments.csv"

    @property
    def event_table(self) -> Path:
        return self.root / "events.csv"

    @property
    def inbox(self) -> Path:
        return self.root / "inbox"

    @property
    def forecasts(self) -> Path:
        return self.root / "forecasts"

    @property
    def inputs(self) -> list[Path]:
        """The files and folders that are the user's."""
        soil_table = [self.root / Path(path).expanduser()] if (path := self.settings.soilformer.path) else []
        return [self.site_table, self.deployment_table, self.event_table, self.inbox, self.forecasts, *soil_table]

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @cached_property
    def is_writable(self) -> bool:
        """A colleague's home, or an archived one, may not be. It still answers questions."""
        return os.access(state if (state := self.root / STATE).exists() else self.root, os.W_OK)

    def state(self, name: str) -> Path:
        """A folder of our own, such as `models`. It is made on first use."""
        folder = self.root / STATE / name
        if self.is_writable:
            folder.mkdir(parents=True, exist_ok=True)
        return folder

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Lets one process at a time do the named kind of work. A killed process holds no lock."""
        if not self.is_writable:
            yield
            return
        lock = FileLock(self.state("locks") / name, is_singleton=True)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            log.info("Waiting for another process in this home (%s).", name)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
