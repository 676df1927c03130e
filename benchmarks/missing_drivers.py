"""Takes drivers away from measured sites, each of which has twelve daytime visits, in several draws.

python -m benchmarks.missing_drivers [--aside]
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.skill import DATA, DRAWS, Hourly, point_scores, scores, show, straight_lines, summary
from soil_pipeline.drivers.sources import SOIL
from soil_pipeline.flux.base.series import only_at, with_dead_probes


def with_probes(hourly: Hourly, site: str, draw: int) -> Iterator[dict]:
    table, visits, truth = hourly.soil(site), hourly.visits(site, draw), hourly.truth(site)
    hidden = truth.drop(visits)
    cases = {
        "Both probes": table,
        "Temperature only": table.filter(["t_soil", "flux"]),
        "Both, dead for 90 days": with_dead_probes(table, 90, np.random.default_rng(draw)),
        "Only what was read at the visits": only_at(table, visits, SOIL),
    }
    for task, drivers in cases.items():
        yield {"task": task, **scores(hourly.estimate(site, drivers, visits), hidden)}
    yield {"task": "Straight lines", **point_scores(straight_lines(truth[visits], hidden.index), hidden)}
    slope, intercept = np.polyfit(table.loc[visits, "t_soil"], np.log(truth[visits].clip(lower=0.01)), 1)
    curve = np.exp(intercept + slope * table.loc[hidden.index, "t_soil"].to_numpy())
    yield {"task": "Exponential fit", **point_scores(curve, hidden)}


def with_weather(hourly: Hourly, site: str, weather: pd.DataFrame, draw: int) -> Iterator[dict]:
    visits, truth = hourly.visits(site, draw), hourly.truth(site)
    table, hidden = weather.join(truth, how="outer"), truth.drop(visits)
    smoothed = table[["flux"]].assign(
        t_soil=table["t_air"].ewm(halflife=pd.Timedelta(days=1), times=table.index).mean()
    )
    yield {"task": "Weather only", **scores(hourly.estimate(site, table, visits), hidden)}
    yield {"task": "Smoothed air for the soil", **scores(hourly.estimate(site, smoothed, visits), hidden)}
    yield {"task": "Straight lines", **point_scores(straight_lines(truth[visits], hidden.index), hidden)}


def main() -> None:
    hourly = Hourly()
    sites = hourly.aside if "--aside" in sys.argv else hourly.main
    rows = [row | {"site": site} for site in sites for draw in range(DRAWS) for row in with_probes(hourly, site, draw)]
    show(f"{len(sites)} sites", summary(rows, hourly.rows["group"]))
    air = pd.read_parquet(DATA / "flux" / "air.parquet").groupby("site")
    stations = {site: rows.set_index("time").tz_convert(None)[["t_air"]].astype("float32") for site, rows in air}
    stations = {site: rows.set_axis(rows.index.as_unit("s")) for site, rows in stations.items()}
    stations["US-Bi1"] = hourly.tables["US-Bi1"][["t_air", "ssrd", "precip"]]
    rows = [
        row | {"site": site}
        for site, weather in stations.items()
        for draw in range(DRAWS)
        for row in with_weather(hourly, site, weather, draw)
    ]
    show("Weather only", pd.DataFrame(rows).groupby(["site", "task"], sort=False).mean())


if __name__ == "__main__":
    main()
