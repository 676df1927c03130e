"""Scores the base model and two peers on hourly flux, at sites that neither was trained on.

python -m benchmarks.measured_flux [--aside]

Needs SOIL_TEST_DATA. R² is computed for each site and averaged within a group; tables give the groups' median.
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.flux_peers import Peers
from benchmarks.skill import DRAWS, Hourly, point_scores, scores, show, summary
from soil_pipeline.flux.base.series import traces_of
from soil_pipeline.flux.validation.tasks import GAP_EVERY, TAIL_SHARE

WILD_FACTOR = 10


def hidden_hours(truth: pd.Series) -> Iterator[tuple[str, np.ndarray]]:
    fortnight = np.unique((truth.index - truth.index[0]).days // 14, return_inverse=True)[1]
    yield from (("gap", fortnight % GAP_EVERY == choice) for choice in range(GAP_EVERY))
    yield "tail", np.arange(len(truth)) >= len(truth) * (1 - TAIL_SHARE)


def at_site(hourly: Hourly, site: str) -> Iterator[dict]:
    table, truth = hourly.soil(site), hourly.truth(site)
    yield {"task": "no reading", **scores(hourly.estimate(site, table, truth.index[:0]), truth)}
    for count in (4, 12, 24):
        for visits in (hourly.visits(site, draw, count) for draw in range(DRAWS)):
            yield {"task": f"{count} visits", **scores(hourly.estimate(site, table, visits), truth.drop(visits))}
    for visits in (hourly.visits(site, draw) for draw in range(DRAWS)):
        spoilt = table.assign(flux=table["flux"].mask(table.index == visits[5], WILD_FACTOR * table["flux"]))
        yield {"task": "12 visits, one wild", **scores(hourly.estimate(site, spoilt, visits), truth.drop(visits))}
    peers = Peers(traces := traces_of(hourly.sites, {site: table}))
    for task, hidden in hidden_hours(truth):
        yield {"task": task, **scores(hourly.estimate(site, table, truth.index[~hidden]), truth[hidden])}
        steps = pd.Index(traces.time).get_indexer(truth.index)
        for name, flux in peers.at_each_site(np.isin(np.arange(len(traces.time)), steps[~hidden])).items():
            yield {"task": f"{task}: {name}", **point_scores(flux[steps[hidden]], truth[hidden])}


def main() -> None:
    hourly = Hourly()
    sites, groups = hourly.aside if "--aside" in sys.argv else hourly.main, hourly.rows["group"]
    rows = [row | {"site": site} for site in sites for row in at_site(hourly, site)]
    show(f"{len(sites)} sites", summary(rows, groups))
    r2 = pd.DataFrame(rows).pivot_table("R²", "site", "task").groupby(groups).mean()
    show("R² minus the trees'", pd.DataFrame({task: r2[task] - r2[f"{task}: trees"] for task in ("gap", "tail")}).T)


if __name__ == "__main__":
    main()
