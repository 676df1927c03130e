import pandas as pd

from soil_pipeline.channels import drivers_of
from soil_pipeline.flux.network.colonization import colonization_dates
from soil_pipeline.flux.validation.metrics import score
from soil_pipeline.home import Home
from soil_pipeline.reports.experiment_figures import driver_traces, schemes_and_variants, side_by_side
from soil_pipeline.reports.page import Section
from soil_pipeline.reports.skill_figures import trace_with_attention
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.ablations import AS_SET, ablation_table
from soil_pipeline.workflow.model.folds import Result
from soil_pipeline.workflow.model.validation import metrics_table
from soil_pipeline.workflow.model.validation_section import OUTDATED
from soil_pipeline.workflow.record.trace_store import present_traces


def sections(home: Home, tracker: Tracker) -> list[Section]:
    stored, found = present_traces(home), []
    if len(ablations := ablation_table(home)):
        others = metrics_table(home).query("model == 'lstm'").assign(variant=AS_SET)
        scores = pd.concat([ablations, others[~others["scheme"].isin(ablations["scheme"])]])
        warning = [OUTDATED] if "outdated" in ablations else []
        found.append(Section("Ablations", [*warning, schemes_and_variants(scores, stored.traces.origin), ablations]))
    result = Result.of(home, stored, "random", "all", home.settings.model)
    if result.exists and "colonization" in (predictions := result.predictions()):
        found += _biosensors(stored.traces, result, predictions)
    return found


def _biosensors(traces: TraceSet, result: Result, predictions: pd.DataFrame) -> list[Section]:
    """The deployments among the random split's test traces."""
    deployed = traces.about["trace"][~pd.isna(traces.about["deployed_at"])]
    rows = predictions[predictions["trace"].isin(deployed)].dropna(subset="observed")
    tested = {str(name): table for name, table in rows.groupby("trace", observed=True)}
    if not tested:
        return []
    name = (
        pd.Series({name: score(t["observed"].to_numpy(), t["flux"].to_numpy()).r2 for name, t in tested.items()})
        .fillna(-1e9)
        .idxmax()
    )
    best = traces.select(traces.about["trace"] == name)
    marks = {
        "colonized": best.about["colonized_at"][0],
        "predicted colonization": colonization_dates(best, result.model.outputs(best))[0],
    }
    drivers = pd.DataFrame({name: best.channel(name) for name in drivers_of(result.settings.input_mode)}, best.time)
    by_moisture = sorted(tested, key=lambda name: -tested[name]["theta_soil"].mean())
    figures = [
        driver_traces(drivers, name),
        trace_with_attention(tested[name], f"{name}, the test trace with the highest R²", traces.origin, marks),
        side_by_side({name: tested[name] for name in (by_moisture[0], by_moisture[-1])}, traces.origin),
    ]
    return [Section("Biosensors", figures)]
