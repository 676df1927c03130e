from dataclasses import dataclass
from datetime import date
from typing import Literal

from soil_pipeline.config.section import Section, setting

FIRST_ERA5_DAY = date(1950, 1, 2)


@dataclass(frozen=True)
class ServiceSettings(Section):
    """How patient we are with a service on the network."""

    timeout_seconds: float = setting(60.0, "How long a silent connection is waited for.", gt=0)
    retries: int = setting(4, "How often a call is repeated during an outage.", ge=0, le=12)
    retry_seconds: float = setting(2.0, "The pause before the first repeat. It doubles each time.", ge=0)


@dataclass(frozen=True)
class Era5Settings(ServiceSettings):
    """ERA5 from the Climate Data Store, used when data.weather is "era5".
    The key comes from CDSAPI_KEY or ~/.cdsapirc, never from this file."""

    dataset: Literal["land-timeseries", "single-levels"] = setting(
        "land-timeseries", "ERA5-Land's point series (0.1°, minutes), or gridded ERA5 (0.25°, can queue for hours)."
    )
    start: date | None = setting(
        None,
        "The first day (UTC), like 2023-01-01. By default a site gets the years of its readings "
        "or, if it has none, the last three whole years.",
    )
    end: date | None = setting(None, "The last day (UTC). One in the future means the latest that ERA5 has.")
    points: dict[str, tuple[float, float]] = setting(
        {}, 'Where a site takes its weather from if its own cell is sea, like {"dune" = [52.4, 4.7]} (lat, lon).'
    )
    url: str = setting("", "The API's address. Blank means CDSAPI_URL, then ~/.cdsapirc, then the Copernicus service.")
    parallel_requests: int = setting(4, "How many requests wait in the service's queue at a time.", ge=1, le=50)
    deadline_minutes: float = setting(180.0, "How long one request may wait there. The next run picks it up.", gt=0)

    def __post_init__(self) -> None:
        if self.start and self.end and self.start > self.end:
            raise ValueError("start must not be after end")
        if any(day and day < FIRST_ERA5_DAY for day in (self.start, self.end)):
            raise ValueError(f"the record begins on {FIRST_ERA5_DAY}")
        if any(abs(lat) > 90 or abs(lon) > 180 for lat, lon in self.points.values()):
            raise ValueError("each of points must be [lat, lon], within 90 and 180 degrees of zero")


@dataclass(frozen=True)
class SurveySettings(ServiceSettings):
    """Soil properties from SSURGO and SoilGrids, and the Major Land Resource Area.
    A blank address switches that source off. A path is relative to the home."""

    enabled: bool = setting(False, "Look up the properties that sites.csv leaves blank.")
    ssurgo: str = setting(
        "https://sdmdataaccess.sc.egov.usda.gov/Tabular/post.rest", "The address of Soil Data Access."
    )
    components: Literal["dominant", "weighted"] = setting(
        "dominant", "Take the main soil of SSURGO's map unit, or all its soils by their share."
    )
    soilgrids: str = setting(
        "https://files.isric.org/soilgrids/latest/data",
        "The address of SoilGrids' maps, or a folder of rasters with names like clay_0-5cm_mean.tif.",
    )
    mlra: str = setting(
        "https://s3-fpac-nrcs-dshub-public.s3.us-east-1.amazonaws.com/MLRA/MLRA_52_2022.zip",
        "The address or path of polygons with the field MLRARSYM or mlra.",
    )


@dataclass(frozen=True)
class CosoreSettings(ServiceSettings):
    """COSORE, the open database of chamber measurements."""

    enabled: bool = setting(False, "Add its sites and readings to the home's own.")
    source: str = setting(
        "https://github.com/bpbond/cosore/archive/02f32e8.zip",
        "The address of the repository's zip, or the path of a copy (zip or folder) relative to the home.",
    )
    datasets: tuple[str, ...] = setting((), 'The data sets to take, like ["d20190517_MAURITZ"]. Empty means all.')
