"""What the reader is told about a file, and how it asks for more."""

import glob
import json
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from soil_pipeline.config.inbox import FileRule, InboxSettings
from soil_pipeline.errors import SoilError


@dataclass(frozen=True)
class Request:
    path: Path
    name: str  # What the patterns of soil.toml are matched against.
    rule: FileRule
    settings: InboxSettings
    sites: pd.DataFrame | None  # None outside a home.
    any_site: bool = False  # Whether rows may belong to a site that the table lacks.

    @classmethod
    def of(
        cls, path: Path, settings: InboxSettings, sites: pd.DataFrame | None, name: str, folder_site: str | None = None
    ) -> "Request":
        """Lays the rules that match the file over one another, in the order of soil.toml."""
        rule, spellings = FileRule(site=folder_site), (name.lower(), PurePosixPath(name).name.lower())
        for pattern, later in settings.files.items():
            if any(fnmatchcase(spelling, pattern.lower()) for spelling in spellings):
                given = {entry.name: getattr(later, entry.name) for entry in fields(later)}
                given |= {"columns": rule.columns | later.columns, "sites": rule.sites | later.sites}
                rule = _overruled(rule, given)
        return cls(path, name, rule, settings, sites)

    def told(self, **values: Any) -> "Request":
        """With a command's options, which outrank soil.toml."""
        return replace(self, rule=_overruled(self.rule, values))

    def for_a_look(self) -> "Request":
        return replace(self, any_site=True)

    def is_site(self, name: str) -> bool:
        return self.sites is not None and self.known_as(name) in self.sites["site"].array

    def known_as(self, name: str) -> str:
        """The site table's spelling of a name, if it has just one."""
        if self.sites is None or name in self.sites["site"].array:
            return name
        alike = [site for site in self.sites["site"] if folded(site) == folded(name)]
        return alike[0] if len(alike) == 1 else name

    def ask(self, problem: str, lines: Iterable[str], table: str = "") -> SoilError:
        """An error that ends with the lines that would settle it."""
        heading = ".".join(filter(None, ["inbox.files", quoted(glob.escape(self.name)), table]))
        return SoilError("\n".join([f"{problem} Paste into soil.toml, and edit:", "", f"[{heading}]", *lines]))


def folded(name: str) -> str:
    """Names that differ only in letter case, or in how accents and spaces are stored, are one name."""
    return unicodedata.normalize("NFKC", name).casefold()


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _overruled(rule: FileRule, values: dict[str, Any]) -> FileRule:
    return replace(rule, **{name: value for name, value in values.items() if value is not None})
