"""Six-week forecasts at real sites: the skill of the soil, and the cover of an outlook that has no forecast.

Needs SOIL_TEST_DATA. Each trial is a site of its own, whose record is cut off at the start.
"""

import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import soil_pipeline
from soil_pipeline.flux.calibration.estimate import CARBON_PER_MINUTE

DAY, HOUR = pd.Timedelta(days=1), pd.Timedelta(hours=1)
DAYS, EVERY_DAYS, MOST_STARTS = 42, 14, 24
SOIL, WEATHER = ["t_soil", "theta_soil"], ["t_air", "ssrd", "precip"]
# Days of history, and the channels that it lacks. Under 323 days, it has not seen the season ahead.
WHOLE, LEAST_WHOLE_DAYS = 10_000, 365
HISTORIES = {"30 days": (30, []), "180 days": (180, []), "180, probes": (180, WEATHER), "whole": (WHOLE, [])}
SEASON_DAYS = 10  # The season's course is the earlier years' mean within this many days of the date.


class Trial(NamedTuple):
    station: pd.Series
    past: pd.DataFrame
    ahead: pd.DataFrame  # What then happened, hour by hour.

    @property
    def name(self) -> str:
        return f"{self.station['site']} {self.ahead.index[0]:%F}"


def stations(folder: str) -> Iterator[tuple[pd.Series, pd.DataFrame]]:
    path = Path(os.environ["SOIL_TEST_DATA"]) / folder
    readings = pd.read_parquet(path / "traces.parquet")
    if (air := path / "air.parquet").exists():
        readings = readings.merge(pd.read_parquet(air), how="outer", on=["site", "time"])
    for _, station in pd.read_csv(path / "sites.csv").iterrows():
        own = readings[readings["site"] == station["site"]].set_index("time").sort_index()
        yield station, own.reindex(columns=[*WEATHER, *SOIL, "flux"]).astype(float).asfreq("h")


def trials(station: pd.Series, record: pd.DataFrame, days: int, needed: dict[str, float]) -> list[Trial]:
    """Those with soil on the day before the start, and with the `needed` share of some channels' hours after it."""
    first = record.index[0].ceil("D") + min(days, LEAST_WHOLE_DAYS) * DAY
    found = []
    for start in pd.date_range(first, record.index[-1] - DAYS * DAY, freq=EVERY_DAYS * DAY):
        past, ahead = record[start - days * DAY : start - HOUR], record[start : start + DAYS * DAY - HOUR]
        if past[SOIL][-24:].notna().any(axis=None) and all(ahead[n].notna().mean() >= needed[n] for n in needed):
            found.append(Trial(station, past, ahead))
    return found[:: max(1, -(-len(found) // MOST_STARTS))]


def put_in_home(root: Path, some: list[Trial]) -> None:
    places = [{"site": trial.name, **trial.station[["lat", "lon"]], "timezone": "UTC"} for trial in some]
    pd.DataFrame(places).to_csv(root / "sites.csv", index=False)
    pasts = pd.concat(trial.past.dropna(how="all").assign(site=trial.name) for trial in some)
    pasts.dropna(axis=1, how="all").reset_index().to_parquet(root / "inbox" / "pasts.parquet")


def new_home(folder: str) -> Path:
    root = soil_pipeline.init(folder).root
    (root / "soil.toml").write_text("[inbox]\nsettle_seconds = 0\n")
    return root


def perfect_forecast(trial: Trial) -> pd.DataFrame:
    """The station's own air temperature every 6 hours, and its rain if it has a gauge."""
    table = trial.ahead[["t_air"]].interpolate(limit_direction="both")[::6].assign(site=trial.name)
    return table.assign(precip=trial.ahead["precip"].resample("6h").sum()) if trial.ahead["precip"].count() else table


def squared_errors(trial: Trial, ours: pd.DataFrame) -> pd.DataFrame:
    """Of daily means, summed: ours beside the last day's, and ours beside the season's course where there is one."""
    past, truth, ours = (table[SOIL].resample("D").mean() for table in (trial.past, trial.ahead, ours))
    apart = (truth.index.values[:, None] - past.index.values) / DAY
    near = (apart > 182) & (abs((apart + 182.6) % 365.25 - 182.6) <= SEASON_DAYS)
    rivals = {"held": past.iloc[-1] + 0 * truth, "season": pd.DataFrame([past[n].mean() for n in near], truth.index)}
    sums = {}
    for name, rival in rivals.items():
        sums[name, "rival"] = ((rival - truth) ** 2).sum()
        sums[name, "ours"] = ((ours - truth).where(rival.notna()) ** 2).sum()
    return pd.DataFrame(sums)


def soil_skill(station: pd.Series, record: pd.DataFrame) -> dict[tuple[str, str], float]:
    """Our RMSE over the last day's for each history, and over the season's course's for the whole record."""
    ratios = {}
    for label, (days, lacking) in HISTORIES.items():
        some = trials(station, record, days, {"t_air": 0.8, "t_soil": 0.5})
        if len(some) < 3:
            continue
        with tempfile.TemporaryDirectory() as folder:
            root = new_home(folder)
            put_in_home(root, [t._replace(past=t.past.drop(columns=[*lacking, "flux"])) for t in some])
            pd.concat(map(perfect_forecast, some)).reset_index().to_parquet(root / "perfect.parquet")
            ours = soil_pipeline.downscale(root / "perfect.parquet", root).set_index("time").groupby("site")
        errors = sum(squared_errors(trial, ours.get_group(trial.name)) for trial in some)
        for rival, column in {"held": label, "season": "season"}.items():
            ratio = np.sqrt(errors[rival, "ours"] / errors[rival, "rival"]).dropna()
            ratios |= {(name, column): value for name, value in ratio.items()}
    return ratios


def cover(trial: Trial, outlook: pd.DataFrame) -> dict[str, object]:
    """Unread hours of the true total take the outlook's flux, scaled to the readings."""
    pairs = outlook.join(trial.ahead["flux"].rename("read"), how="inner").dropna(subset="read")
    total = outlook["flux"].sum() * pairs["read"].sum() / pairs["flux"].sum() * 60 * CARBON_PER_MINUTE
    last, last_week = outlook.iloc[-1], trial.past["flux"][-24 * 7 :].mean()
    return {
        "members": last["source"],
        "probes": "both" if trial.past["theta_soil"].count() else "temperature",
        "station": trial.station["site"],
        "hours covered": pairs["read"].between(pairs["flux_lo"], pairs["flux_hi"]).mean(),
        "totals covered": last["carbon_lo"] <= total <= last["carbon_hi"],
        "error": abs(last["carbon"] / total - 1),
        "last week's error": abs(last_week / pairs["read"].mean() - 1),
    }


def outlook_cover(some: list[Trial]) -> pd.DataFrame:
    """Under the packaged base model, which a home gets that has only a day of readings."""
    with tempfile.TemporaryDirectory() as folder:
        root = new_home(folder)
        put_in_home(root, [some[0]._replace(past=some[0].past.dropna(subset=[*SOIL, "flux"])[-24:])])
        soil_pipeline.run(root, "champion")
        put_in_home(root, some)
        outlooks = soil_pipeline.outlook(home=root).set_index("time").groupby("site")
    return pd.DataFrame(cover(trial, outlooks.get_group(trial.name)) for trial in some)


def outlook_trials() -> list[Trial]:
    return [
        trial._replace(past=trial.past.assign(**dict.fromkeys(WEATHER, np.nan)))
        for folder in ("flux", "flux/more")
        for station, record in stations(folder)
        for days in (90, WHOLE)
        for trial in trials(station, record, days, {"flux": 0.7})[:: 3 if days < WHOLE else 2]
        if (days == WHOLE or trial.ahead.index[0] - record.index[0] < LEAST_WHOLE_DAYS * DAY)
        and trial.past[["t_soil", "flux"]][-1:].notna().all(axis=None)
    ]


def main() -> None:
    logging.disable(logging.WARNING)
    folders = ("stations", "flux", "flux/more")
    skill = pd.DataFrame({each[0]["site"]: soil_skill(*each) for name in folders for each in stations(name)}).T
    for name in SOIL:
        table = skill[name].dropna(how="all").reindex(columns=[*HISTORIES, "season"])
        print(f"{name}\n{table.round(2).to_string(na_rep='')}\n")
    rows = outlook_cover(outlook_trials()).groupby(["members", "probes"])
    shares = rows[["hours covered", "totals covered"]].mean().join(rows[["error", "last week's error"]].median())
    print(shares.assign(stations=rows["station"].nunique(), starts=rows.size()).round(2).to_string())


if __name__ == "__main__":
    main()
