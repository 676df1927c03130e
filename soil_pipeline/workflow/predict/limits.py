"""Where a prediction rests on little."""

import logging
from typing import TYPE_CHECKING

import numpy as np

from soil_pipeline.errors import listed
from soil_pipeline.flux.network.features import has_drivers

if TYPE_CHECKING:
    from soil_pipeline.flux.calibration.estimate import Estimate
    from soil_pipeline.flux.model import FluxModel

log = logging.getLogger(__name__)


def note_limits(model: "FluxModel", estimate: "Estimate") -> None:
    """Tells the user where the prediction rests on little."""
    if model.packaged:
        log.info("The champion is the packaged base model, calibrated on this home's readings.")
    traces = estimate.target.traces
    driven = has_drivers(traces, model.settings.input_mode)
    read = driven & np.isfinite(traces.channel("flux"))
    steps = dict(traces.site_steps())
    if idle := [site for site in steps if not driven[steps[site]].any()]:
        log.warning("Site %s has no step with the drivers of mode '%s'.", listed(idle), model.settings.input_mode)
    if blind := [site for site in steps if site not in {*idle, *model.prior.levels} and not read[steps[site]].any()]:
        log.warning(
            "Site %s is new to the model and has no flux reading at a step with drivers, so its level is a guess.",
            listed(blind),
        )
    if estimate.known is None and len(wild := np.flatnonzero(read & ~estimate.outputs["measured"])):
        sites = traces.about["site"][np.searchsorted(traces.bounds, wild, side="right") - 1]
        places = [f"{site} at {time} UTC" for site, time in zip(sites, traces.time[wild], strict=True)]
        log.warning("Set aside, as far from what the site's other readings predict: the flux of %s.", listed(places))
    if outside := [f"{site}: {', '.join(names)}" for site, names in model.outside_training(traces).items() if names]:
        log.warning("Some inputs lie outside what the model was trained on: %s.", listed(outside))
