"""Scores the base model on chamber campaigns, each by the member that never saw its square or its study.

python -m benchmarks.campaigns

Settings were chosen on the squares of three members. Those of the other two were set aside.
"""

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.flux_peers import TREES
from benchmarks.skill import DATA, scores, show
from soil_pipeline.flux.base import series
from soil_pipeline.flux.base.model import blind_member
from soil_pipeline.flux.validation.metrics import score
from soil_pipeline.land_cover import cover_of
from soil_pipeline.workflow.model.base_model import base_model

ASIDE = (3, 4)


def trees(visits: pd.DataFrame) -> dict[str, np.ndarray]:
    """LightGBM on the other members' squares: fitted to flux, and to flux over its site's mean."""
    by_site, season = (
        visits.groupby("site"),
        2 * np.pi * (visits["time"].dt.day_of_year / 365 + (visits["lat"] < 0) / 2),
    )
    means = by_site[["t_soil", "theta_soil"]].transform("mean")
    features = np.column_stack(
        [visits[["t_soil", "theta_soil", "lat", "cover"]], means, np.sin(season), np.cos(season)]
    )
    flux, found = visits["flux"].clip(lower=0), {}
    for task, labels in {"none": flux, "four": flux / by_site["flux"].transform("mean")}.items():
        found[task] = np.empty(len(visits))
        for member in visits["member"].unique():
            test = (visits["member"] == member).to_numpy()
            train = ~visits["study"].isin(visits.loc[test, "study"]).to_numpy()
            booster = lightgbm.train(TREES, lightgbm.Dataset(features[train], labels[train]), num_boost_round=200)
            found[task][test] = booster.predict(features[test], num_threads=1)
    return found


def main() -> None:
    sites, tables = series.campaigns(DATA)
    sites["member"] = list(map(blind_member, sites["lat"], sites["lon"]))
    visits = pd.read_parquet(DATA / "campaigns" / "visits.parquet").merge(sites, on="site")
    visits = visits.assign(shown=visits["four"], **trees(visits), time=visits["time"].dt.tz_convert(None).dt.floor("h"))
    model, rows = base_model("sensor", 60), []
    for site, own in visits.groupby("site"):
        about = own[["study", "member", "cover"]].iloc[0].to_dict()
        for task, shown in {"none": own[:0], "four": own[own["shown"]]}.items():
            asked = own.drop(shown.index)
            traces = series.traces_of(sites, {site: series.only_at(tables[site], shown["time"], ("flux",))})
            estimate, truth = model.estimate(traces, blind=True), asked.set_index("time")["flux"]
            ours = estimate.outputs["flux"][pd.Index(traces.time).get_indexer(truth.index)]
            peers = {"trees": own[task], **({"Q10 of 2": 2 ** (own["t_soil"] / 10)} if len(shown) else {})}
            scaled = {
                name: flux * (shown["flux"].sum() / flux[shown.index].sum() if len(shown) else 1)
                for name, flux in peers.items()
            }
            for name, flux in {
                "soil-pipeline": ours,
                **{name: flux[asked.index].to_numpy() for name, flux in scaled.items()},
            }.items():
                row = scores(estimate, truth) if flux is ours else {}
                rows.append(
                    about
                    | row
                    | {
                        "task": task,
                        "model": name,
                        "R²": score(truth.to_numpy(), flux).r2,
                        "level": flux.sum() / truth.sum(),
                    }
                )
    table = pd.DataFrame(rows)
    table["on cropland"] = table["level"].where(table["cover"] == cover_of("cropland"))
    for title, part in {"All": table, "Set aside": table[table["member"].isin(ASIDE)]}.items():
        studies = part.groupby(["task", "model", "study"], sort=False)[["R²", "level", "on cropland"]].median()
        cover = part.groupby(["task", "model"])[["hours inside", "totals inside"]].mean()
        show(
            f"{title}: {part['study'].nunique()} studies",
            studies.groupby(["task", "model"], sort=False).median().join(cover),
        )


if __name__ == "__main__":
    main()
