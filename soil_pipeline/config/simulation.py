from dataclasses import dataclass

from soil_pipeline.config.section import Section, setting


@dataclass(frozen=True)
class SimulationSettings(Section):
    """The simulated twin. It gives the flux where data.weather is set and the inbox has none."""

    first_year: int = setting(2023, "The first year of generated weather.", ge=1950, le=2100)
    years: int = setting(3, "Years of generated weather.", ge=1, le=50)
    deployments_per_year: int = setting(
        0, "Biosensor deployments of 42 days in each growing season. With 0, a site has one unbroken trace.", ge=0, le=6
    )
    sensor_noise: float = setting(
        0.0, "Noise, drift and dropouts; 1 is a usual logger. The clean channels stay in the store.", ge=0, le=10
    )
    seed: int = setting(0, "Fixes the weather, the inocula and the noise.", ge=0)
