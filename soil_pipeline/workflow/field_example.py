"""A made-up field experiment, written as the files that its owner would have."""

import numpy as np
import pandas as pd

from soil_pipeline.home import Home

EFFECTS = {"control": 1.0, "compost": 1.25}
BLOCKS = {1: 0.8, 2: 1.0, 3: 1.1, 4: 1.3}  # Each with its level.
PLOTS = {f"{treatment}-{block}": (treatment, block) for block in BLOCKS for treatment in EFFECTS}
COLLARS, VISITS, MINUTES_APART = 3, 12, 4
LOGGER_FILE, SURVEY_FILE = "made-up logger.csv", "made-up survey.csv"


def write_field_example(home: Home) -> None:
    rng = np.random.default_rng(0)
    sites = pd.DataFrame(PLOTS.values(), PLOTS, ["treatment", "block"]).reset_index(names="site")
    sites = sites.assign(lat=52.2, lon=10.4, timezone="Europe/Berlin", land_cover="cropland", group="field")
    sites.to_csv(home.site_table, index=False)
    soil = _soil(rng)
    logger = pd.DataFrame({"Soil temp 5 cm (°C)": soil["t_soil"], "VWC 5 cm (%)": 100 * soil["theta_soil"]})
    logger = logger.drop(logger.loc["2024-07-08":"2024-07-29"].index)  # Its battery ran out.
    logger.round(1).to_csv(home.inbox / LOGGER_FILE, index_label="Timestamp (UTC+01:00)")
    _survey(soil, rng).to_csv(home.inbox / SURVEY_FILE, index=False)


def _soil(rng: np.random.Generator) -> pd.DataFrame:
    """Hour by hour, with a flux that has a Q10 of 2.2 and falls as the soil dries."""
    hours = pd.date_range("2024-04-01", "2024-10-31 23:00", freq="h")
    spells = pd.Series(rng.normal(0, 25, len(hours)), hours).ewm(halflife=72).mean().clip(-4, 4)
    t_soil = 10 + 9 * np.cos(2 * np.pi * (hours.day_of_year - 200) / 365) + spells
    t_soil += 2.5 * np.cos(2 * np.pi * (hours.hour - 16) / 24)
    rain = pd.Series(rng.exponential(8, len(hours)) * (rng.random(len(hours)) < 0.01), hours)
    theta_soil = 0.16 + 0.9 * rain.ewm(halflife=120, adjust=False).mean()
    flux = 1.8 * 2.2 ** ((t_soil - 10) / 10) * (theta_soil / 0.25) ** 0.5
    return pd.DataFrame({"t_soil": t_soil, "theta_soil": theta_soil, "flux": flux})


def _survey(soil: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Every collar is read on a dozen mornings, one after the other."""
    levels = {
        (plot, collar): EFFECTS[treatment] * BLOCKS[block] * rng.lognormal(0, 0.12)
        for plot, (treatment, block) in PLOTS.items()
        for collar in range(1, COLLARS + 1)
    }
    rows = []
    for morning in pd.date_range("2024-04-09 09:00", periods=VISITS, freq="18D"):
        first = morning + pd.Timedelta(minutes=int(rng.integers(90)))
        for turn, ((plot, collar), level) in enumerate(levels.items()):
            time = first + pd.Timedelta(minutes=MINUTES_APART * turn)
            flux = level * soil["flux"].asof(time) * rng.lognormal(0, 0.15)
            rows.append((f"{time:%Y-%m-%d}", f"{time:%H:%M}", plot, collar, round(flux, 2)))
    return pd.DataFrame(rows, columns=["Date", "Time", "Plot", "Collar", "CO2 flux (µmol m-2 s-1)"])
