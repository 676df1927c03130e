"""Does the same for each site's estimate, on all cores or on the home's cluster."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from soil_pipeline.home import Home
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.workflow.model.hardware import cluster_backend

if TYPE_CHECKING:
    from soil_pipeline.flux.calibration.estimate import Estimate
    from soil_pipeline.flux.model import FluxModel

Result = TypeVar("Result")
LEAST_STEPS_FOR_WORKERS = 250_000  # Fewer are done before a worker has started.


def each_site(
    home: Home | None,
    model: "FluxModel",
    traces: TraceSet,
    work: Callable[[str, "Estimate"], Result],
    known: TraceSet | None = None,
) -> Iterator[Result]:
    """`work` of each site, in their order. A home's network runs here first, on all sites at once."""
    from joblib import Parallel, delayed, parallel_config

    sites = model.estimate(without_simulated_flux(traces), known).by_site()
    if traces.bounds[-1] < LEAST_STEPS_FOR_WORKERS:
        yield from (work(*site) for site in sites)
        return
    with (
        cluster_backend(home) if home and home.settings.cluster.scheduler else nullcontext("loky") as backend,
        parallel_config(backend),
    ):
        yield from Parallel(-1, return_as="generator", max_nbytes=None)(delayed(work)(*site) for site in sites)


def without_simulated_flux(traces: TraceSet) -> TraceSet:
    """Only readings calibrate a prediction, and what the simulator made is no reading."""
    if traces.origin != "simulated":
        return traces
    return replace(traces, channels={name: values for name, values in traces.channels.items() if name != "flux"})
