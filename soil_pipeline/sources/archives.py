"""Bounds on what an archive may unpack to."""

from collections.abc import Iterable
from pathlib import Path
from zipfile import ZipInfo

from soil_pipeline.errors import SoilError

MOST_UNPACKING = 200  # Times the archive's size. Weather and maps shrink about fivefold at best.
ALWAYS_ALLOWED_BYTES = 2**27


def refuse_overpacked(path: Path, members: Iterable[ZipInfo]) -> None:
    if sum(member.file_size for member in members) > MOST_UNPACKING * path.stat().st_size + ALWAYS_ALLOWED_BYTES:
        raise SoilError(f"{path} unpacks to over {MOST_UNPACKING} times its size. Unpack it yourself.")
