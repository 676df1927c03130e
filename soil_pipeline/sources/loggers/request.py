"""What the reader is told about a file, and how it asks for more."""

import glob
import json
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from soil_pipeline.config.inbox import FileRule, InboxSettings
from soil_pipeline.errors import SoilError

MOST_LINES = 200  # Of a remedy.


@dataclass(frozen=True)
class Request:
    path: Path
    name: str  # What the patterns of soil.toml are matched against.
    rule: FileRule
    settings: InboxSettings
    sites: pd.DataFrame | None  # None outside a home.
    any_site: bool = False  # Whether rows may belong to a site that the table lacks.
    site_table: Path | None = None

    @classmethod
    def of(
        cls, path: Path, settings: InboxSettings, sites: pd.DataFrame | None, name: str, folder_site: str | None = None
    ) -> "Request":
        """Lays the rules that match the file over one another, in the order of soil.toml."""
        rule = FileRule(site=folder_site)
        for pattern, later in settings.files.items():
            if matches(pattern, name):
                given = {entry.name: getattr(later, entry.name) for entry in fields(later)}
                given |= {key: getattr(rule, key) | given[key] for key in ("columns", "sites", "rows")}
                rule = _overruled(rule, given)
        return cls(path, name, rule, settings, sites)

    def told(self, **values: Any) -> "Request":
        """With a command's options, which outrank soil.toml."""
        return replace(self, rule=_overruled(self.rule, values))

    def for_a_look(self) -> "Request":
        return replace(self, any_site=True)

    @property
    def sharing(self) -> list[str]:
        """The sites that share this logger, if soil.toml lists several."""
        return list(dict.fromkeys(map(self.known_as, self.rule.site))) if isinstance(self.rule.site, list) else []

    @cached_property
    def site(self) -> str:
        """The site of the rows that name none. The sites that share a logger go by one name until it is checked."""
        return self.known_as(self.rule.site) if isinstance(self.rule.site, str) else " + ".join(self.sharing)

    def is_site(self, name: str) -> bool:
        return self.known_as(name) in self._spellings.get(folded(name), ())

    def known_as(self, name: str) -> str:
        """The site table's spelling of a name, if it has just one."""
        alike = self._spellings.get(folded(name), [])
        return alike[0] if len(alike) == 1 else name

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for site in [] if self.sites is None else self.sites["site"].tolist():
            found.setdefault(folded(site), []).append(site)
        return found

    def listed(self, column: str) -> dict[str, Any]:
        """What the site table has in this column, for each site that has a value. Sharing sites go by their first."""
        if self.sites is None:
            return {}
        pairs = zip(self.sites["site"].tolist(), self.sites[column].tolist(), strict=True)
        found = {site: value for site, value in pairs if pd.notna(value)}
        if self.sharing and self.sharing[0] in found:
            found[self.site] = found[self.sharing[0]]
        return found

    def remedy(self, lines: Iterable[str], table: str = "") -> str:
        """The lines that would settle a problem, under a heading that neither soil.toml nor another remedy has."""
        text = "\n".join(list(lines)[:MOST_LINES])
        taken = {*self.settings.files, *self._patterns.values()}
        free = (pattern for pattern in _patterns_for(self.name) if pattern not in taken)
        pattern = self._patterns.setdefault(text, next(free, glob.escape(self.name)))
        heading = ".".join(filter(None, ["inbox.files", quoted(pattern), table]))
        return f"Paste into soil.toml, and edit:\n\n[{heading}]\n{text}"

    @cached_property
    def _patterns(self) -> dict[str, str]:
        """Of the remedies that were offered."""
        return {}

    def ask(self, problem: str, lines: Iterable[str], table: str = "") -> SoilError:
        return SoilError(f"{problem} {self.remedy(lines, table)}")


def _patterns_for(name: str) -> Iterator[str]:
    """`a.csv`, `a.cs[v]`, `a.c[s][v]`: all match just this file. TOML allows each heading only once."""
    for at in range(len(name), -1, -1):
        yield glob.escape(name[:at]) + "".join(f"[{c}]" if c.isalnum() else glob.escape(c) for c in name[at:])


def matches(pattern: str, name: str) -> bool:
    """Whether a pattern of soil.toml matches a file's path within the inbox, or its name."""
    return any(fnmatchcase(spelling.lower(), pattern.lower()) for spelling in (name, PurePosixPath(name).name))


def folded(name: str) -> str:
    """Names that differ only in letter case, or in how accents and spaces are stored, are one name."""
    return unicodedata.normalize("NFKC", name).casefold()


def quoted(text: str) -> str:
    """As a string of TOML."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _overruled(rule: FileRule, values: dict[str, Any]) -> FileRule:
    return replace(rule, **{name: value for name, value in values.items() if value is not None})
