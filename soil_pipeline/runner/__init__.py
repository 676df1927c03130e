"""The commands that change a home. They go through Dagster, which is imported only if there may be work to do."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, get_args

import pandas as pd

from soil_pipeline.channels import InputMode
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.export import output_path, saved
from soil_pipeline.flux.validation.splits import Scheme, Splitter
from soil_pipeline.home import Home, HomeLike, PathLike
from soil_pipeline.storage import fingerprint
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow import inputs, receipt
from soil_pipeline.workflow.model.champion import overrule
from soil_pipeline.workflow.model.sweeps import best_of, combinations, sweep_table
from soil_pipeline.workflow.model.training import present_version
from soil_pipeline.workflow.model.validation import metrics_table, scheme_metrics
from soil_pipeline.workflow.record.trace_store import has_traces, present_traces
from soil_pipeline.workflow.stored import package_version
from soil_pipeline.workflow.summary import summary_lines

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    metrics: pd.DataFrame
    summary: list[str]


def run(
    home: HomeLike = None, select: str | Sequence[str] = (), training: bool = True, verify: bool = False
) -> pd.DataFrame:
    """Materializes what is out of date among the selected assets (by default all) and those upstream.

    Without `training`, no flux network is trained, and the present champion predicts. With `verify`, every asset
    checks its outputs against their digests. Returns the table of reports/metrics.csv.
    """
    return run_and_sum_up(Home.open(home), [select] if isinstance(select, str) else select, training, verify).metrics


def run_and_sum_up(home: Home, select: Sequence[str], training: bool, verify: bool) -> Outcome:
    request = sorted(select), training
    with home.lock("run"):
        if verify:
            receipt.distrust(home)
        if (last := receipt.read_receipt(home)) and last["stamp"] == _stamp(home, request, last["has_champion"]):
            log.info("Everything is up to date.")
            _repeat_caveats(home)
            return Outcome(pd.DataFrame(last["metrics"]), last["summary"])
        from soil_pipeline.runner.in_process import launcher

        with launcher(home) as dagster:
            if "traces" not in dagster.bring_up_to_date(wanted := dagster.with_upstream(select, training)):
                _repeat_caveats(home)
            names = {key.to_user_string() for key in wanted}
            champion = Tracker(home).champion(home.settings.tracking.model_name) if "champion" in names else None
            metrics = metrics_table(home) if has_traces(home) else pd.DataFrame()
            summary = summary_lines(home, champion, metrics, with_transfer="dlesym_transfer" in names)
            stamp = _stamp(home, request, has_champion := not names.isdisjoint({"flux_model", "champion"}))
            if dagster.is_up_to_date(wanted):  # Unless an input has changed meanwhile.
                about = {"stamp": stamp, "has_champion": has_champion}
                receipt.write_receipt(home, about | {"metrics": metrics.to_dict("list"), "summary": summary})
    return Outcome(metrics, summary)


def _repeat_caveats(home: Home) -> None:
    """A file that cannot be read is named by every run, with its remedy."""
    if has_traces(home):
        present_traces(home).caveats.tell()


def _stamp(home: Home, request: object, with_champion: bool) -> str:
    champion = inputs.inputs_of(home, "champion") if with_champion else None
    return fingerprint(
        request, package_version(), inputs.everything(home), champion, os.environ.get("SOIL_DAGSTER_HOME")
    )


def train(
    home: HomeLike = None,
    input_mode: InputMode | None = None,
    attention: bool | None = None,
    register: bool | None = None,
    **settings: Any,
) -> int | None:
    """Trains a model, registers it and lets it challenge the champion. Returns its version.

    Model settings as keywords, such as `learning_rate=0.003`, make it a trial. That is logged in MLflow, but has no
    version unless `register` is set. `input_mode` and `attention` alone are registered unless it is False.
    """
    from soil_pipeline.runner.in_process import launcher

    home = Home.open(home)
    trial, register = _trying(home, input_mode, attention, settings), not settings if register is None else register
    with launcher(home) as dagster:
        dagster.bring_up_to_date(dagster.with_upstream(["traces" if trial.trial else "champion"]))
        if trial.trial:
            dagster.try_out("flux_model", {"model": asdict(trial.settings.model), "register": register})
    version = present_version(trial, Tracker(home)) if register or not trial.trial else None
    return version.number if version else None


def cv(
    scheme: Scheme,
    home: HomeLike = None,
    input_mode: InputMode | None = None,
    attention: bool | None = None,
    out: PathLike | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Cross-validates by one scheme, and returns its rows of reports/metrics.csv.

    With other model settings than soil.toml's, the rows name them in `trial`, and that file stays as it is.
    """
    from soil_pipeline.defs.partitions import SCHEME_ASSETS
    from soil_pipeline.runner.in_process import launcher

    _require_scheme(scheme)
    home = Home.open(home)
    trial, target = _trying(home, input_mode, attention, settings), output_path(out, home)
    with launcher(home) as dagster:
        dagster.bring_up_to_date(dagster.with_upstream(["traces" if trial.trial else SCHEME_ASSETS[scheme]]))
        if trial.trial:
            dagster.try_out(SCHEME_ASSETS[scheme], {"model": asdict(trial.settings.model)})
    if (metrics := scheme_metrics(trial, scheme)).empty:
        reason = Splitter(present_traces(home).traces, trial.settings.model).why_no_fold(scheme)
        raise SoilError(f"{home.root} has too little data for {scheme}: {reason}.")
    return saved(metrics, target)


def sweep(
    grid: Mapping[str, Any], home: HomeLike = None, scheme: Scheme = "random", out: PathLike | None = None
) -> pd.DataFrame:
    """Cross-validates every combination of model settings, as in `{"width": [32, 64], "steps": 500}`.

    Returns a row for each, the best first. They are trials, under one parent run in MLflow.
    """
    from soil_pipeline.runner.in_process import launcher

    _require_scheme(scheme)
    home = Home.open(home)
    lists = {name: list(values) if pd.api.types.is_list_like(values) else [values] for name, values in grid.items()}
    target, every = output_path(out, home), combinations(home, lists)
    checked = {name: list(dict.fromkeys(getattr(settings, name) for settings in every)) for name in grid}
    with launcher(home) as dagster:
        dagster.bring_up_to_date(dagster.with_upstream(["traces"]))
        dagster.sweep({"grid": checked, "scheme": scheme})
    table = sweep_table(home, checked, scheme)
    log.info("The best, by its loss on the validation readings: %s.", best_of(table, checked))
    return saved(table, target)


def promote(version: int | str, home: HomeLike = None) -> int:
    """Makes a version the champion, whatever its scores, until one that is trained later does as well.

    The predictions, the outlook and the report follow, as far as the home has them.
    """
    from soil_pipeline.runner.in_process import launcher

    home = Home.open(home)
    number = overrule(home, Tracker(home), version)
    try:
        with launcher(home) as dagster:
            dagster.bring_up_to_date(dagster.made_below("champion"))
    except SoilError as error:
        log.warning("The files in reports/ are not yet those of version %d. %s", number, error)
    return number


def _trying(home: Home, input_mode: InputMode | None, attention: bool | None, settings: Mapping[str, Any]) -> Home:
    named = {"input_mode": input_mode, "attention": attention}
    return home.trying({name: value for name, value in named.items() if value is not None} | dict(settings))


def _require_scheme(scheme: str) -> None:
    if scheme not in get_args(Scheme):
        raise SoilError(f"There is no scheme '{scheme}'. Choose from {listed(get_args(Scheme))}.")
