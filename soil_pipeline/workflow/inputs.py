"""What each asset reads from outside the graph. It is out of date when any of that differs from what it noted."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from soil_pipeline.home import Home
from soil_pipeline.soilformer.photos import has_extra
from soil_pipeline.sources.era5 import DAY, latest_day
from soil_pipeline.sources.loggers.request import folded
from soil_pipeline.sources.network import is_address
from soil_pipeline.storage import fingerprint, stamp
from soil_pipeline.tracking import Tracker, Version
from soil_pipeline.workflow.forecast.files import users_forecasts
from soil_pipeline.workflow.record.inbox import Inbox, InboxFile, inbox_files, stored_inbox
from soil_pipeline.workflow.record.site_table import site_files
from soil_pipeline.workflow.record.surveys import NO_DATA_LIFE

Inputs = dict[str, str]  # Each thing's name, as a user would say it, with a stamp that changes when it does.


def inputs_of(home: Home, asset: str) -> Inputs:
    """Of an asset without partitions, as they are now."""
    return _INPUTS[asset](home) if asset in _INPUTS else {}


def inputs_by_site(home: Home, asset: str, sites: Iterable[str], inbox: Inbox | None = None) -> dict[str, Inputs]:
    """Of each site's partition: as they are now, or as they were when that `inbox` was read."""
    files = defaultdict[str | None, Inputs](dict)
    names = {folded(site): site for site in sites}
    for file in inbox.files if inbox else _inbox_now(home):
        state = fingerprint(file.digest, file.problem, file.waiting and file.stamp)
        owners = {*file.rows_of, *filter(None, [file.site])} or [None]  # A file of no known site may be any site's.
        for site in owners:
            files[names.get(folded(site)) if site else None][f"inbox/{file.name}"] = state
    return {
        site: files[site] | files[None] | ({"ERA5": _era5_period(home, site)} if asset == "era5_weather" else {})
        for site in names.values()
    }


def everything(home: Home) -> str:
    """One stamp for the inputs of all assets, but for those that are asked of MLflow. It reads no file."""
    others = [inputs_of(home, asset) for asset in _INPUTS if asset not in _FROM_MLFLOW]
    inbox = [(path, stamp(path)) for path in inbox_files(home)]
    era5 = _era5_period(home) if home.settings.data.weather == "era5" else None
    return fingerprint(home.settings, inbox, others, era5)


def champion_input(champion: Version | None) -> Inputs:
    return {"the champion's alias": f"{champion.number} {champion.fingerprint}"} if champion else {}


def note_era5(home: Home, site: str, hours: pd.DataFrame) -> None:
    """Marks a site whose weather is incomplete or preliminary, so that the service is asked again each day."""
    is_final = hours["t_air"].notna().all() and not hours["preliminary"].any()
    if is_final:
        _era5_mark(home, site).unlink(missing_ok=True)
    else:
        _era5_mark(home, site).touch()


def _era5_period(home: Home, site: str | None = None) -> str:
    """Final weather lasts until another whole year is to be had."""
    is_open = _era5_mark(home, site).exists() if site else any(home.state("era5_open").iterdir())
    return f"{latest_day():%F}" if is_open else f"{latest_day() + DAY:%Y}"


def _era5_mark(home: Home, site: str) -> Path:
    return home.state("era5_open") / fingerprint(site)


def _inbox_now(home: Home) -> list[InboxFile]:
    """The files as they were last read. One that has changed since is waiting, and its folder may name its site."""
    read, files = {file.name: file for file in (stored_inbox(home) or Inbox()).files}, []
    for path in inbox_files(home):
        inside, now = path.relative_to(home.inbox), stamp(path)
        file = read.get(inside.as_posix())
        if file is None or file.stamp != now:
            file = InboxFile(inside.as_posix(), now, inside.parts[0] if inside.parts[1:] else None, waiting=True)
        files.append(file)
    return files


def _files(home: Home, paths: Iterable[Path]) -> Inputs:
    return {
        (path.relative_to(home.root) if path.is_relative_to(home.root) else path).as_posix(): stamp(path)
        for path in paths
        if path.exists()
    }


def _local(home: Home, source: str | None) -> Inputs:
    return {} if not source or is_address(source) else _files(home, [home.root / Path(source).expanduser()])


def _survey(name: str) -> Callable[[Home], Inputs]:
    def inputs(home: Home) -> Inputs:
        if not home.settings.surveys.enabled:
            return {}
        week = (latest_day() - pd.Timestamp(0)) // NO_DATA_LIFE  # Then it asks again where it was told "no data".
        return _local(home, getattr(home.settings.surveys, name)) | {"a new week": str(week)}

    return inputs


def _refused(home: Home) -> Inputs:
    return {f"inbox/{file.name}": fingerprint(file.problem) for file in (stored_inbox(home) or Inbox()).refused}


def _champion(home: Home) -> Version | None:
    return Tracker(home).champion(home.settings.tracking.model_name)


_INPUTS: dict[str, Callable[[Home], Inputs]] = {
    "sites": lambda home: _files(home, site_files(home)),
    "cosore": lambda home: _local(home, home.settings.cosore.source),
    "ssurgo_properties": _survey("ssurgo"),
    "soilgrids_properties": _survey("soilgrids"),
    "mlra_regions": _survey("mlra"),
    "lucas_mega": lambda home: {
        "the soil table": fingerprint(_local(home, home.settings.soilformer.path), has_extra())
    },
    "refused_files": _refused,
    "traces": lambda home: _files(home, [*site_files(home), home.deployment_table, home.event_table]),
    "dlesym_forecasts": lambda home: _files(home, users_forecasts(home.forecasts)),
    "flux_model": lambda home: {} if _champion(home) else {"no champion": ""},
    "champion": lambda home: champion_input(_champion(home)),
}
_FROM_MLFLOW = ("flux_model", "champion")
