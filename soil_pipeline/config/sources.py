from dataclasses import dataclass

from soil_pipeline.config.section import Section, setting


@dataclass(frozen=True)
class Era5Settings(Section):
    """ERA5 from the Climate Data Store, used when data.weather is "era5"."""


@dataclass(frozen=True)
class SurveySettings(Section):
    """Soil properties from SSURGO and SoilGrids."""

    enabled: bool = setting(False, "Look up the properties that sites.csv leaves blank.")


@dataclass(frozen=True)
class CosoreSettings(Section):
    """COSORE, the open database of chamber measurements."""

    enabled: bool = setting(False, "Add its sites and readings to the home's own.")
