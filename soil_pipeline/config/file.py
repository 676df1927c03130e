"""Reads and writes soil.toml."""

import json
import textwrap
import tomllib
from collections.abc import Mapping
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from soil_pipeline.config import Settings
from soil_pipeline.errors import SoilError

Tables = Mapping[str, Mapping[str, Any]]


def read_settings(path: Path, overrides: Tables | None = None) -> Settings:
    """The file's settings, with `overrides` laid over them table by table."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SoilError(f"{path} is not valid TOML: {error}. Correct that line.") from error
    for name, values in (overrides or {}).items():
        tables[name] = {**tables.get(name, {}), **values}
    return check_settings(tables, str(path))


def check_settings(tables: Tables, source: str) -> Settings:
    try:
        return TypeAdapter(Settings).validate_python(tables)
    except ValidationError as error:
        raise SoilError(f"{source}: " + " ".join(map(_explain, error.errors()))) from error


def _explain(problem: Mapping[str, Any]) -> str:
    place = ".".join(map(str, problem["loc"]))
    if problem["type"] == "unexpected_keyword_argument":
        return f"'{place}' is not a setting. Correct its spelling or remove it."
    return f"'{place}' cannot be {problem['input']!r}: {problem['msg'].removeprefix('Value error, ')}."


def render_settings(chosen: Tables) -> str:
    """A soil.toml that sets `chosen`, and shows every other setting's default as a comment."""
    lines = ["# Settings of this soil-pipeline home. A line that is commented out shows the default."]
    defaults = Settings()
    for table in fields(defaults):
        section, values = getattr(defaults, table.name), chosen.get(table.name, {})
        lines += ["", "", *_comment(section.__doc__), f"[{table.name}]"]
        for entry in fields(section):
            value = values.get(entry.name, getattr(section, entry.name))
            line = f"{entry.name} = {_as_toml(value)}".rstrip()
            lines += ["", *_comment(_describe(entry)), line if entry.name in values else f"# {line}"]
    return "\n".join(lines) + "\n"


def _describe(entry: Field[Any]) -> str:
    choices = get_args(entry.type) if get_origin(entry.type) is Literal else ()
    return entry.metadata["description"] + (f" One of: {', '.join(choices)}." if choices else "")


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(" ".join(text.split()), 100)]


def _as_toml(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_as_toml(key)} = {_as_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=str)
