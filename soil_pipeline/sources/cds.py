"""The Climate Data Store's queue, through cdsapi, with our own deadline and retries."""

import logging
import tempfile
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import cdsapi
import requests
from ecmwf.datastores.processing import DownloadError, ProcessingFailedError

from soil_pipeline.config.sources import Era5Settings
from soil_pipeline.errors import SoilError
from soil_pipeline.sources.network import Outage, Reply, retried
from soil_pipeline.storage import fingerprint

log = logging.getLogger(__name__)

PORTAL = "https://cds.climate.copernicus.eu"
_KEY_REMEDY = f"Copy the API token from {PORTAL}/profile into CDSAPI_KEY, or into ~/.cdsapirc as `key: TOKEN`."
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.25, 30.0


class Request(Protocol):
    @property
    def dataset(self) -> str: ...

    def inputs(self) -> dict[str, Any]: ...

    def halves(self) -> list[Self]:
        """Two requests for the same data, or none if this one cannot be split."""


AnyRequest = TypeVar("AnyRequest", bound=Request)


class TooLarge(SoilError):
    """The request is over the service's limit."""


class QueueFull(SoilError):
    """The job was rejected, because the user has too many in the queue."""


@dataclass(frozen=True)
class _Job:
    remote: Any
    ticket: Path  # Holds the job's id, so that a later run keeps its place in the queue.
    deadline: float


class DataStore:
    def __init__(self, settings: Era5Settings, tickets: Path) -> None:
        self.settings, self.tickets = settings, tickets
        self.url, self._key = _address_and_key(settings.url)
        with warnings.catch_warnings(action="ignore"):  # It warns of an outage, which the first request reports.
            self._client = cdsapi.Client(
                url=self.url,
                key=self._key,
                timeout=settings.timeout_seconds,
                retry_max=1,
                wait_until_complete=False,
                progress=False,
                info_callback=_ignore,
                debug_callback=_ignore,  # It would be given the key.
                warning_callback=self._pass_on,
                error_callback=self._pass_on,
            )

    def replies(self, wanted: Iterable[AnyRequest]) -> Iterator[tuple[AnyRequest, Path]]:
        """Each request with its file, as they become ready. A file lasts until the next is asked for."""
        waiting, pause, most = deque(wanted), _FIRST_POLL_SECONDS, self.settings.parallel_requests
        queued: dict[AnyRequest, _Job] = {}
        deadlines: dict[AnyRequest, float] = {}
        while waiting or queued:
            while waiting and len(queued) < most:
                request = waiting.popleft()
                deadline = deadlines.setdefault(request, time.monotonic() + 60 * self.settings.deadline_minutes)
                try:
                    queued[request] = self._submit(request, deadline)
                except TooLarge:
                    if not (halves := request.halves()):
                        raise
                    waiting.extendleft(reversed(halves))
            ready = []
            for request, job in list(queued.items()):
                try:
                    ready += [request] if self._is_ready(request, job) else []
                except QueueFull:
                    if time.monotonic() > job.deadline:
                        raise
                    queued.pop(request).ticket.unlink(missing_ok=True)
                    waiting.appendleft(request)
                    most = max(len(queued), 1)
                    log.info("ERA5: the service's queue is full, so %d of our requests wait there at a time.", most)
            for request in ready:
                with tempfile.TemporaryDirectory(prefix="era5-") as folder:
                    yield request, self._download(request, queued.pop(request), Path(folder) / "reply")
            if ready:
                log.info("ERA5: %d requests to go.", len(waiting) + len(queued))
                pause = _FIRST_POLL_SECONDS
            else:
                self._refuse_overdue(queued.values())
                time.sleep(pause)
                pause = min(1.5 * pause, _LONGEST_POLL_SECONDS)

    def _submit(self, request: Request, deadline: float) -> _Job:
        ticket = self.tickets / fingerprint(self.url, request.dataset, request.inputs())
        remote = self._resume(request, ticket) or self._call(
            request, lambda: self._client.retrieve(request.dataset, request.inputs())
        )
        ticket.write_text(remote.request_id)
        return _Job(remote, ticket, deadline)

    def _resume(self, request: Request, ticket: Path) -> Any:
        """The job that an earlier run left in the queue, unless it has failed or expired since."""

        def look_up() -> Any:
            remote = self._client.client.get_remote(ticket.read_text())
            if remote.results_ready:
                remote.get_results()
            return remote

        try:
            return self._call(request, look_up) if ticket.exists() and ticket.read_text() else None
        except Outage:
            raise
        except SoilError:
            return None

    def _is_ready(self, request: Request, job: _Job) -> bool:
        return self._call(request, lambda: job.remote.results_ready)

    def _refuse_overdue(self, jobs: Iterable[_Job]) -> None:
        if any(time.monotonic() > job.deadline for job in jobs):
            raise SoilError(
                f"A request has waited {self.settings.deadline_minutes:g} minutes at {self.url}, and stays in its "
                "queue. Run again later to pick it up, or raise era5.deadline_minutes in soil.toml."
            )

    def _download(self, request: Request, job: _Job, target: Path) -> Path:
        def attempt() -> None:
            try:
                job.remote.download(str(target))
            except DownloadError:
                raise Outage("the download was cut short") from None

        job.ticket.unlink(missing_ok=True)
        self._call(request, attempt)
        return target

    def _call(self, request: Request, call: Callable[[], Reply]) -> Reply:
        try:
            return retried(call, f"The Climate Data Store at {self.url}", "era5.url", self.settings)
        except (requests.HTTPError, ProcessingFailedError) as error:
            refusal = self._explain(request, error)
        raise refusal  # Outside the handler, so that no traceback carries a reply that quotes the key.

    def _explain(self, request: Request, error: Exception) -> SoilError:
        said = self._hide_key(" ".join(str(error).splitlines()[1:]) or str(error))
        if "licences not accepted" in said:
            return SoilError(
                f"Your account has not accepted the licence of {request.dataset}. Accept it at "
                f"{PORTAL}/datasets/{request.dataset}?tab=download#manage-licences and run again."
            )
        if "queued requests" in said:
            return QueueFull(
                f"The Climate Data Store keeps rejecting our requests ({said}). Let your other requests there end, "
                "and run again."
            )
        if "cost limits exceeded" in said:
            return TooLarge(
                f"The Climate Data Store finds even one day of {request.dataset} too large ({said}). "
                "Choose the other era5.dataset in soil.toml."
            )
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403):
            return SoilError(f"The Climate Data Store at {self.url} refused the key ({said}). {_KEY_REMEDY}")
        return SoilError(
            f"The Climate Data Store at {self.url} did not deliver {request.dataset} ({said}). "
            "Run again later, or check era5.url and era5.dataset in soil.toml."
        )

    def _hide_key(self, text: str) -> str:
        return text.replace(self._key, "<key>")

    def _pass_on(self, message: object, *_: object) -> None:
        log.warning("The Climate Data Store says: %s", self._hide_key(str(message)))


def _ignore(*_: object) -> None:
    pass


def _address_and_key(url: str) -> tuple[str, str]:
    for address in (url or None, url or f"{PORTAL}/api"):
        try:
            address, key, _ = cdsapi.api.get_url_key_verify(address, None, None)
        except Exception:  # cdsapi raises this very class when the address or the key is missing.
            continue
        if ":" in key:
            raise SoilError(f"The CDS key has the form UID:KEY, which the service no longer takes. {_KEY_REMEDY}")
        if key.strip():
            return address.rstrip("/"), key.strip()
    raise SoilError(f"ERA5 must be downloaded, and there is no key for the Climate Data Store. {_KEY_REMEDY}")
