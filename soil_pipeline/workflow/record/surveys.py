"""What the soil surveys say at a home's sites. Answers are kept by place, so each is asked for once."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from soil_pipeline.home import Home
from soil_pipeline.sources import soilgrids, ssurgo
from soil_pipeline.sources.cache import read_cache, write_cache
from soil_pipeline.sources.features import mlra_at
from soil_pipeline.sources.network import Outage, is_address, local_copy
from soil_pipeline.storage import stamp

log = logging.getLogger(__name__)

SURVEYED = ["clay_pct", "sand_pct", "bulk_density", "soc_initial", "ph"]
NO_DATA_LIFE = pd.Timedelta(days=7)  # Soil Data Access has sent false empty replies around its yearly refresh.


@dataclass(frozen=True)
class Survey:
    name: str
    columns: list[str]  # Those of the site table that it can fill.
    cache: Path
    look_up: Callable[[pd.DataFrame], Iterable[pd.DataFrame]]  # From places to answers, a batch at a time.
    us_only: bool = False

    def known(self, sites: pd.DataFrame) -> pd.DataFrame:
        """The stored answers, under the index of `sites`. It asks nobody."""
        stored = read_cache(self.cache)
        answers = pd.DataFrame() if stored is None else stored
        answers = answers.reindex(_places(sites), columns=answers.columns.union([*self.columns, "asked"], sort=False))
        return answers.set_axis(sites.index)

    def update(self, sites: pd.DataFrame) -> None:
        """Asks for each site that has a blank and no stored answer. An old "no data" is asked again."""
        known, wanted = self.known(sites), sites[self.columns].isna().any(axis=1)
        if self.us_only:
            wanted &= ssurgo.may_be_in_the_us(sites)
        age = pd.Timestamp.now("UTC") - pd.to_datetime(known["asked"], utc=True)
        self._ask(sites[wanted & age.isna()])
        try:
            self._ask(sites[wanted & (age > NO_DATA_LIFE) & known.drop(columns="asked").isna().all(axis=1)])
        except Outage as error:
            log.warning("Sites where %s had no data were not checked again. %s", self.name, error)

    def _ask(self, sites: pd.DataFrame) -> None:
        if sites.empty:
            return
        places = sites[["lat", "lon"]].set_axis(_places(sites))
        log.info("Asking %s about %d sites.", self.name, len(sites))
        for answers in self.look_up(places[~places.index.duplicated()]):
            table = pd.concat([read_cache(self.cache), answers.assign(asked=pd.Timestamp.now("UTC"))])
            write_cache(table[~table.index.duplicated(keep="last")], self.cache)


def _places(sites: pd.DataFrame) -> pd.Index:
    return pd.Index([f"{lat:.6f} {lon:.6f}" for lat, lon in zip(sites["lat"], sites["lon"], strict=True)], dtype="str")


def surveys(home: Home) -> dict[str, Survey]:
    """The surveys that the home uses, by the name of their setting. An earlier one is trusted more."""
    settings = home.settings.surveys
    if not settings.enabled:
        return {}

    def cache(name: str, source: str = "") -> Path:
        """A local source may be a cut-out, or be edited, so it has a cache for each state of its files."""
        is_local = source and not is_address(source)
        suffix = f"-{stamp(home.root / Path(source).expanduser())}" if is_local else ""
        return home.state("surveys") / f"{name}{suffix}.parquet"

    def from_soilgrids(places: pd.DataFrame) -> list[pd.DataFrame]:
        if is_address(settings.soilgrids):
            layers = soilgrids.remote_layers(settings.soilgrids)
        else:
            layers = soilgrids.local_layers(home.root / Path(settings.soilgrids).expanduser())
        return [soilgrids.look_up(places, layers, home.state("downloads"), settings)]

    def from_polygons(places: pd.DataFrame) -> list[pd.DataFrame]:
        return [
            mlra_at(places, local_copy(settings.mlra, home.root, home.state("downloads"), "surveys.mlra", settings))
        ]

    every = {
        "ssurgo": Survey(
            "SSURGO", SURVEYED, cache(f"ssurgo-{settings.components}"), lambda at: ssurgo.look_up(at, settings), True
        ),
        "soilgrids": Survey("SoilGrids", SURVEYED, cache("soilgrids", settings.soilgrids), from_soilgrids),
        "mlra": Survey("MLRA map", ["mlra"], cache("mlra", settings.mlra), from_polygons, is_address(settings.mlra)),
    }
    return {name: survey for name, survey in every.items() if getattr(settings, name)}
