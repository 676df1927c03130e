"""Which code is running, and how to install it again."""

import json
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from soil_pipeline import __version__
from soil_pipeline.tracking.connection import without_credentials

_CHECKOUT = Path(__file__).parents[2]
_PINNED = ("mlflow", "torch", "numpy", "pandas", "safetensors")


@cache
def code_version() -> str:
    """The release, and the git commit where one is known: `0.1.0+1a2b3c4`, or `0.1.0+1a2b3c4-dirty`."""
    commit = _checked_out_commit() or _install_record().get("vcs_info", {}).get("commit_id")
    return f"{__version__}+{commit}" if commit else __version__


def _checked_out_commit() -> str:
    if not (_CHECKOUT / ".git").exists():
        return ""
    describe = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    try:
        return subprocess.run(describe, cwd=_CHECKOUT, capture_output=True, text=True, check=False).stdout.strip()
    except FileNotFoundError:
        return ""


def _install_record() -> dict[str, Any]:
    """Where the installer took the package from. Empty for a package index."""
    found = next(iter(metadata.distributions(name="soil-pipeline")), None)
    return json.loads((found and found.read_text("direct_url.json")) or "{}")


def requirements() -> list[str]:
    """What serving a model needs. This package is named by its source, which an index may not have."""
    record = _install_record()
    if vcs := record.get("vcs_info"):
        source = f" @ {vcs['vcs']}+{record['url']}@{vcs['commit_id']}"
    else:
        source = f" @ {record['url']}" if record else f"=={__version__}"
    pins = [f"{name}=={metadata.version(name).partition('+')[0]}" for name in _PINNED]
    return [without_credentials(f"soil-pipeline{source}"), *pins]
