"""The model version that predictions come from, and how another takes its place."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.export import output_path, saved
from soil_pipeline.flux.validation.metrics import Score
from soil_pipeline.home import Home, HomeLike, PathLike
from soil_pipeline.tracking import Tracker, Version
from soil_pipeline.workflow.model.comparison import (
    BASELINE,
    SiteScores,
    judge,
    kept_out_scores,
    over_sites,
    why_it_cannot_run,
)
from soil_pipeline.workflow.model.decisions import Decision, enact, history
from soil_pipeline.workflow.model.folds import load_model
from soil_pipeline.workflow.model.training import present_version
from soil_pipeline.workflow.record.trace_store import has_traces, present_traces
from soil_pipeline.workflow.stored import MODELS

if TYPE_CHECKING:
    from soil_pipeline.flux.model import FluxModel

log = logging.getLogger(__name__)


def champion_version(home: Home, tracker: Tracker) -> Version:
    if (champion := tracker.champion(home.settings.tracking.model_name)) is None:
        raise SoilError(f"{home.root} has no model yet. Use `soil-pipeline train` first.")
    return champion


def load_champion(home: Home) -> "FluxModel":
    tracker = Tracker(home)
    return load_version(home, tracker, champion_version(home, tracker))


def load_version(home: Home, tracker: Tracker, version: Version) -> "FluxModel":
    folder = MODELS.named(home, version.fingerprint)
    tracker.fetch(version, folder)
    return load_model(folder)


def choose_champion(home: Home, tracker: Tracker) -> Version:
    """Lets the model of the present traces and settings, if there is one, challenge the champion. Gives the winner."""
    stored, challenger = present_traces(home), present_version(home, tracker)
    with home.lock("champion"):
        champion, decisions = sitting_champion(tracker), history(tracker)
        if challenger is None:
            return champion_version(home, tracker)
        if champion is None:
            promoted, reason, scores = True, _why_unopposed(challenger, decisions), dict[str, SiteScores]()
        elif _is_settled(decisions, challenger, champion, stored.fingerprint):
            return champion
        else:
            models = (load_version(home, tracker, version) for version in (challenger, champion))
            promoted, reason, scores = judge(stored.traces, *models)
        decision = Decision(
            challenger.number,
            champion.number if champion else None,
            promoted,
            "rule",
            reason,
            newest=challenger.number,
            traces=stored.fingerprint,
            origin=stored.traces.origin,
        )
        enact(tracker, decision, challenger, scores, stored.sources)
        return champion_version(home, tracker)


def sitting_champion(tracker: Tracker) -> Version | None:
    """The champion, once what was done in MLflow's own UI is on record.

    A moved alias is the user's choice. If the alias is gone, the latest champion that is still registered gets it.
    """
    name = tracker.settings.model_name
    with tracker.home.lock("champion"):
        champion, decisions = tracker.champion(name), history(tracker)
        line = [decision.challenger for decision in decisions if decision.promoted]
        last, newest = line[-1] if line else None, max((decision.newest for decision in decisions), default=0)
        if champion is None:
            registered = {version.number: version for version in tracker.versions(name)}
            if champion := next((registered[number] for number in reversed(line) if number in registered), None):
                reason = "the champion or its alias was deleted, and this is the latest champion that is left"
                enact(tracker, Decision(champion.number, last, True, "rule", reason, newest), champion, scores={})
        elif champion.number != last:
            reason, newest = "the user moved the alias in MLflow", max(newest, champion.number)
            enact(tracker, Decision(champion.number, last, True, "user", reason, newest), champion, scores={})
    return champion


def _why_unopposed(challenger: Version, decisions: Sequence[Decision]) -> str:
    """Why the challenger may take an empty place. One that has been refused may not."""
    for decision in decisions:
        if decision.challenger == challenger.number and not decision.promoted:
            raise SoilError(
                f"The champion was deleted in MLflow. Version {challenger.number} does not take its place, because it "
                f"lost to version {decision.champion}: {decision.reason}. Use `soil-pipeline promote "
                f"{challenger.number}` to take it all the same, or train on other data or settings."
            )
    if decisions:
        return "every earlier champion was deleted"
    return "it is the packaged base model, and there is no other" if challenger.packaged else "it is the first model"


def _is_settled(decisions: Sequence[Decision], challenger: Version, champion: Version, traces: str) -> bool:
    """A pair is judged once on the same traces, and a champion that the user chose yields only to a new version."""
    if [decision.by for decision in decisions if decision.promoted][-1] == "user":
        return challenger.number <= max(decision.newest for decision in decisions)
    lost = {(each.challenger, each.champion, each.traces) for each in decisions if not each.promoted}
    return challenger == champion or (challenger.number, champion.number, traces) in lost


def compare(
    a: int | str, b: int | str, home: HomeLike = None, by_site: bool = False, out: PathLike | None = None
) -> pd.DataFrame:
    """Two model versions side by side, scored on the present traces in the weeks that are kept out of training.

    A version is a number, "champion" or "latest". The scores are means over the sites, unless `by_site` is set.
    """
    home = Home.open(home)
    target, tracker = output_path(out, home), Tracker(home)
    champion, versions = champion_version(home, tracker), [_named_version(home, tracker, name) for name in (a, b)]
    present_traces(home).caveats.tell()
    traces = present_traces(home).traces
    models = {str(version.number): load_version(home, tracker, version) for version in versions}
    scores = kept_out_scores(traces, models)
    rows = []
    for number, model in models.items():
        if not scores[number]:
            reason = why_it_cannot_run(model, traces) or "the weeks kept out have no reading that both can predict"
            log.warning("Version %s has no score: %s.", number, reason)
        if model.saw_kept_out:
            log.warning("Version %s was trained on some of these readings, so its score flatters it.", number)
        about = int(number), int(number) == champion.number, model.settings.input_mode, model.settings.attention
        for site in scores[number] if by_site else [None]:
            ours, curve = (
                over_sites({name: score for name, score in scores[each].items() if site in (name, None)})
                for each in (number, BASELINE)
            )
            rows.append((site, *about, model.origin, traces.origin, *ours, curve.r2, curve.rmse))
    columns = ["site", "version", "champion", "input_mode", "attention", "trained_on", "origin", *Score._fields]
    table = pd.DataFrame(rows, columns=[*columns, "curve_r2", "curve_rmse"])
    table = table.sort_values("site", kind="stable", ignore_index=True) if by_site else table.drop(columns="site")
    return saved(table, target)


def overrule(home: Home, tracker: Tracker, version: int | str) -> int:
    """Makes a version the champion, whatever its scores."""
    name = home.settings.tracking.model_name
    chosen = _named_version(home, tracker, version)
    model = load_version(home, tracker, chosen)
    if has_traces(home) and (obstacle := why_it_cannot_run(model, present_traces(home).traces)):
        log.warning("Version %d can predict other files, but not this home's traces: %s.", chosen.number, obstacle)
    with home.lock("champion"):
        before, newest = tracker.champion(name), tracker.versions(name)[-1].number
        decision = Decision(chosen.number, before.number if before else None, True, "user", "the user chose it", newest)
        enact(tracker, decision, chosen, scores={})
    return chosen.number


def _named_version(home: Home, tracker: Tracker, name: int | str) -> Version:
    versions = {str(version.number): version for version in tracker.versions(home.settings.tracking.model_name)}
    wanted = str(name).strip().lower().removeprefix("v")
    if wanted == "champion" or not versions:
        return champion_version(home, tracker)
    if wanted == "latest":
        return max(versions.values())
    if wanted not in versions:
        choices = listed(["champion", "latest", *reversed(versions)], most=12)
        raise SoilError(f"{home.root} has no model version '{name}'. Choose from {choices}.")
    return versions[wanted]
