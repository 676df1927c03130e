"""A home's record, from its inbox, COSORE and the weather. It downloads and trains nothing."""

from collections.abc import Collection
from dataclasses import replace

from soil_pipeline.channels import Origin
from soil_pipeline.home import Home
from soil_pipeline.sites import read_deployments
from soil_pipeline.traces.record import Record, Tables, has_flux, joined, make_record
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.workflow.record.cosore import cosore_readings
from soil_pipeline.workflow.record.inbox import Inbox
from soil_pipeline.workflow.record.simulation import generated_weather, simulated_sites, simulated_tables
from soil_pipeline.workflow.record.site_readings import inbox_readings
from soil_pipeline.workflow.record.site_table import site_context, site_sources
from soil_pipeline.workflow.record.weather import Weather, cached_era5

_MIXED = (
    "The flux is measured but the weather is generated, so the results are marked 'mixed' and say nothing about a "
    'field. In soil.toml, set data.weather to "era5", or set it to "none" and model.input_mode to "sensor".'
)


def home_record(
    home: Home,
    inbox: Inbox,
    over: Tables | None = None,
    under: Tables | None = None,
    simulation: TraceSet | None = None,
) -> Record:
    """The record of every site; or, with readings to lay `over` or `under` the home's own, of their sites.

    While no flux is measured, a `simulation` takes the weather's place.
    """
    sites, over, under, source = site_context(home), over or {}, under or {}, home.settings.data.weather
    only = {*over, *under} or None
    readings = joined(over, field_readings(home, inbox, only), under)
    deployments = read_deployments(home.deployment_table, sites)
    wanted = sites if only is None else sites[sites["site"].isin(only)]
    origin: Origin = "measured"
    if simulation and source != "none" and not has_flux(readings):
        weather, origin = Weather(simulated_tables(simulation)), "simulated"
        sites, deployments = simulated_sites(simulation, sites, deployments)
    elif source == "generated" and not has_flux(readings):
        weather, origin = generated_weather(home, wanted), "simulated"
    elif source == "generated" and home.settings.model.input_mode != "sensor":
        weather, origin = generated_weather(home, wanted)._replace(notes=[_MIXED]), "mixed"
    else:
        weather = cached_era5(home, wanted, readings) if source == "era5" else Weather({})
    caveats = inbox.caveats(only)
    caveats = replace(caveats, notes=[*caveats.notes, *weather.notes])
    sources = [*site_sources(home, sites), *weather.sources, *inbox.sources]
    return make_record(sites, deployments, [readings, weather.tables], home.settings.data, origin, caveats, sources)


def field_readings(home: Home, inbox: Inbox, only: Collection[str] | None = None) -> Tables:
    """All that was measured at the sites, or at `only` some."""
    return joined(inbox_readings(home, inbox, only), cosore_readings(home, only))
