"""Calls to outside services, which may be down."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit
from zipfile import is_zipfile

import requests

from soil_pipeline.config.sources import ServiceSettings
from soil_pipeline.errors import SoilError
from soil_pipeline.storage import fingerprint, published

log = logging.getLogger(__name__)

Reply = TypeVar("Reply")
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class Outage(SoilError):
    """A service gave no answer. That says nothing about the data, so it is never stored."""


def is_address(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def retried(call: Callable[[], Reply], service: str, setting: str, patience: ServiceSettings) -> Reply:
    """Repeats a call that fails in a way that may pass. Any other HTTP error is left to the caller."""
    attempt = 0
    while True:
        try:
            return call()
        except requests.HTTPError as error:
            if error.response is None or error.response.status_code not in _PASSING_STATUSES:
                raise
            reason = f"status {error.response.status_code}"
        except requests.RequestException as error:
            reason = type(error).__name__  # Its text can quote a header that holds a key.
        except Outage as error:
            reason = str(error)
        if attempt == patience.retries:
            raise Outage(
                f"{service} gave no answer in {attempt + 1} attempts ({reason}). "
                f"Run again later, or check the network and {setting} in soil.toml."
            )
        pause = patience.retry_seconds * 2**attempt
        log.warning("%s gave no answer (%s). Trying again in %g s.", service, reason, pause)
        time.sleep(pause)
        attempt += 1


def local_copy(source: str, root: Path, downloads: Path, setting: str, patience: ServiceSettings) -> Path:
    """The file that a setting names: by a path from `root`, or by an address, which is downloaded once."""
    if not is_address(source):
        path = root / Path(source).expanduser()
        if not path.exists():
            raise SoilError(f"{path} does not exist. Correct {setting} in soil.toml.")
        return path
    target = downloads / (fingerprint(source) + (Path(urlsplit(source).path).suffix or ".zip"))
    if not target.exists():
        log.info("Downloading %s", source)
        try:
            retried(lambda: _download(source, target, patience.timeout_seconds), source, setting, patience)
        except requests.HTTPError as error:
            raise SoilError(f"{error}. Set {setting} in soil.toml to another address, or to a local copy.") from error
    return target


def _download(url: str, target: Path, timeout: float) -> None:
    with requests.get(url, stream=True, timeout=timeout) as reply, published(target) as draft:
        reply.raise_for_status()
        if reply.headers.get("Content-Type", "").startswith("text/html"):
            raise Outage("a web page came in place of the file")
        with draft.open("wb") as file:
            file.writelines(reply.iter_content(2**20))
        if target.suffix == ".zip" and not is_zipfile(draft):  # An archive made on the fly comes with no length.
            raise Outage("the download is not a whole zip")
