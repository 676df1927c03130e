"""What every table of soil.toml is made of.

Settings are plain dataclasses, so that code on a bare GPU machine can take them. `config.file` has
pydantic check them.
"""

from dataclasses import field
from typing import Any, ClassVar


class Section:
    __pydantic_config__: ClassVar = {"extra": "forbid", "allow_inf_nan": False}


def setting(default: Any, description: str, **limits: Any) -> Any:
    """A field whose description becomes its comment in soil.toml. `limits` are pydantic's, such as `ge`."""
    metadata = {"description": description, **limits}
    if isinstance(default, dict | list):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)
