"""A home's record, from its inbox, COSORE and the weather. It downloads and trains nothing."""

from collections.abc import Collection
from dataclasses import replace

from soil_pipeline.channels import Origin
from soil_pipeline.drivers.completion import neighbours
from soil_pipeline.home import Home
from soil_pipeline.sites import read_deployments
from soil_pipeline.storage import Source, file_digest
from soil_pipeline.traces.events import read_events
from soil_pipeline.traces.record import Record, Tables, has_flux, joined, make_record
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.workflow.record.cosore import cosore_readings
from soil_pipeline.workflow.record.inbox import Inbox
from soil_pipeline.workflow.record.simulation import generated_weather, simulated_sites, simulated_tables
from soil_pipeline.workflow.record.site_readings import inbox_readings
from soil_pipeline.workflow.record.site_table import site_context, site_sources
from soil_pipeline.workflow.record.soils import StoredSoils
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
    only: Collection[str] | None = None,
) -> Record:
    """The record of every site; or of `only` some, by default those with readings to lay `over` or `under` the home's.

    While no flux is measured, a `simulation` takes the weather's place.
    """
    sites, over, under, source = site_context(home), over or {}, under or {}, home.settings.data.weather
    only = only or {*over, *under} or None
    readings = joined(over, field_readings(home, inbox, only and neighbours(sites, only)), under)
    deployments = read_deployments(home.deployment_table, sites)
    wanted = sites if only is None else sites[sites["site"].isin(only)]
    origin: Origin = "made up" if home.settings.data.made_up else "measured"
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
    sources += [
        Source(path.name, file_digest(path)) for path in (home.deployment_table, home.event_table) if path.exists()
    ]
    return make_record(
        sites,
        deployments,
        [readings, weather.tables],
        home.settings.data,
        origin=origin,
        caveats=caveats,
        sources=sources,
        only=only,
        events=read_events(home.event_table, sites),
        memo=StoredSoils(home),
    )


def field_readings(home: Home, inbox: Inbox, only: Collection[str] | None = None) -> Tables:
    """All that was measured at the sites, or at `only` some."""
    return joined(inbox_readings(home, inbox, only), cosore_readings(home, only))
