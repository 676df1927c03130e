"""The one exception that users are meant to see."""

from collections.abc import Iterable


class SoilError(Exception):
    """Something that the user can put right. The message names the file, the place and the remedy."""


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a message: quoted, and cut short where there are many."""
    quoted = [f"'{name}'" for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
