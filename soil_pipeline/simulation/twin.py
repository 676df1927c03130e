"""Puts the simulator's parts together: from sites to weather, and from weather to traces with flux."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from soil_pipeline.channels import PROPERTIES
from soil_pipeline.config.simulation import SimulationSettings
from soil_pipeline.errors import SoilError
from soil_pipeline.land.soil import TYPICAL, Soil
from soil_pipeline.land.surface import LandParameters, LandState, run_land_surface
from soil_pipeline.simulation.microbes import COLONIZED_SHARE, first_pools, reference_biomass, run_microbes
from soil_pipeline.simulation.sensors import with_sensor_noise
from soil_pipeline.simulation.weather import generate_weather, site_generators
from soil_pipeline.traces.traceset import TraceSet

SPIN_UP_DAYS = 60
SEASON_START_DAY = 85  # Of the year, north of the equator.
DEPLOYMENT_DAYS = 42
INOCULUM_SHARES = (0.03, 0.25)  # The range of a new biosensor's biomass, against the soil's reference biomass.
_NO_TIME = np.datetime64("NaT", "s")
_YEAR = np.timedelta64(1, "Y")
_BATCH_VALUES = 4_000_000


def generated_weather(sites: Mapping[str, np.ndarray], settings: SimulationSettings, step_minutes: int) -> TraceSet:
    """One unbroken trace for each site of a site table, with its weather and the soil's response."""
    start, stop = (np.datetime64(str(settings.first_year + years), "s") for years in (0, settings.years))
    time = np.arange(start - np.timedelta64(SPIN_UP_DAYS, "D"), stop, np.timedelta64(step_minutes, "m"))
    names, soil = np.asarray(sites["site"], object), Soil.of(sites)
    weather = generate_weather(names.tolist(), sites["lat"], sites["lon"], time, settings.seed)
    state = LandState.at_rest(weather["t_air"][: 14400 // step_minutes].mean(0), soil.field_capacity)
    t_soil, theta_soil, _ = run_land_surface(
        LandParameters.from_texture(soil), state, **weather, step_hours=step_minutes / 60
    )
    kept, count = time >= start, len(names)
    series = weather | {"t_soil_era5": t_soil, "theta_soil_era5": theta_soil}
    about = {
        "trace": names,
        "site": names,
        "group": np.asarray(sites.get("group", names), object),
        "start": np.full(count, start),
        "length": np.full(count, kept.sum()),
        "deployed_at": np.full(count, _NO_TIME),
        "colonized_at": np.full(count, _NO_TIME),
    } | {name: np.asarray(sites.get(name, np.full(count, np.nan)), float) for name in ("lat", "lon", *PROPERTIES)}
    channels = {name: values[kept].T.ravel().astype(np.float32) for name, values in series.items()}
    return TraceSet(about, channels, np.zeros(count * kept.sum(), bool), step_minutes, "simulated")


def simulate(weather: TraceSet, settings: SimulationSettings) -> TraceSet:
    """Traces with simulated flux, biomass and carbon, driven by the weather's reanalysis soil."""
    if settings.deployments_per_year:
        # The microbes run on past a deployment's end, so that a late colonization has a date too.
        grown = _with_carbon(_deployments(weather, settings, 3 * DEPLOYMENT_DAYS))
        traces = _cut(grown, np.arange(len(grown)), 0, weather.steps_in(24 * DEPLOYMENT_DAYS))
    else:
        traces = _with_carbon(weather)
    probes = {name: traces.channels[f"{name}_era5"] for name in ("t_soil", "theta_soil")}
    traces = replace(traces, channels=probes | traces.channels, origin="simulated")
    return with_sensor_noise(traces, settings.sensor_noise, settings.seed) if settings.sensor_noise else traces


def _deployments(weather: TraceSet, settings: SimulationSettings, days: int) -> TraceSet:
    """Biosensors deployed one after another through each growing season, each with its own inoculum."""
    phases = DEPLOYMENT_DAYS * np.arange(settings.deployments_per_year) + SEASON_START_DAY
    step, sources, offsets = np.timedelta64(weather.step_minutes, "m"), [], []
    for number, (start, length, lat) in enumerate(
        zip(*(weather.about[name] for name in ("start", "length", "lat")), strict=True)
    ):
        years = np.arange(
            start.astype("datetime64[Y]") - _YEAR, (start + length * step).astype("datetime64[Y]") + _YEAR
        )
        dates = years.astype("datetime64[D]")[:, None] + (phases + (182 if lat < 0 else 0)).astype("timedelta64[D]")
        first = ((dates.ravel() - start) / step).astype(int)
        offsets.append(first[(first >= 0) & (first + weather.steps_in(24 * DEPLOYMENT_DAYS) <= length)])
        sources.append(np.full(len(offsets[-1]), number))
    if not sum(map(len, offsets)):
        raise SoilError(
            f"The weather holds no {DEPLOYMENT_DAYS} days of a growing season to deploy a biosensor in. "
            "Lengthen it, or set simulation.deployments_per_year to 0 in soil.toml."
        )
    traces = _cut(weather, np.concatenate(sources), np.concatenate(offsets), weather.steps_in(24 * days))
    about = traces.about
    names = about["site"] + "@" + about["start"].astype("datetime64[m]").astype(str).astype(object)
    shares = np.exp(
        [rng.uniform(*np.log(INOCULUM_SHARES)) for rng in site_generators(names.tolist(), settings.seed, 1)]
    )
    deployed = {"trace": names, "deployed_at": about["start"], "mbc_init": shares * reference_biomass(Soil.of(about))}
    return replace(traces, about=about | deployed)


def _cut(traces: TraceSet, sources: np.ndarray, offsets: np.ndarray | int, most_steps: int) -> TraceSet:
    """New traces, each a stretch of the trace that `sources` names."""
    lengths = np.minimum(traces.about["length"][sources] - offsets, most_steps)
    firsts = traces.bounds[sources] + offsets
    steps = np.arange(lengths.sum()) + np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths)
    about = {name: values[sources] for name, values in traces.about.items()}
    start = about["start"] + offsets * np.timedelta64(traces.step_minutes, "m")
    return replace(
        traces,
        about=about | {"start": start, "length": lengths},
        channels={name: values[steps] for name, values in traces.channels.items()},
        interpolated=traces.interpolated[steps],
    )


def _with_carbon(traces: TraceSet) -> TraceSet:
    """Runs the microbes on every trace. Through a gap in the drivers they meet the last known conditions."""
    soil, lengths = Soil.of(traces.about), traces.about["length"]
    deployed, reference = ~np.isnat(traces.about["deployed_at"]), reference_biomass(soil)
    inoculum = np.where(np.isnan(traces.about["mbc_init"]), 0.1 * reference, traces.about["mbc_init"])
    drivers = np.stack([traces.channel("t_soil_era5"), traces.channel("theta_soil_era5")])
    known = np.isfinite(drivers).all(axis=0)
    if not known.any():
        raise SoilError("Flux cannot be simulated: no site has ERA5's soil temperature and moisture.")
    held = drivers[:, np.maximum.accumulate(np.where(known, np.arange(len(known)), known.argmax()))]
    carbon = np.empty((3, len(known)), np.float32)
    for batch in np.array_split(
        np.argsort(lengths), min(len(traces), -(-len(traces) * lengths.max() // _BATCH_VALUES))
    ):
        offsets = np.arange(lengths[batch].max())[:, None]
        inside, steps = offsets < lengths[batch], traces.bounds[batch] + np.minimum(offsets, lengths[batch] - 1)
        own = Soil.of({name: traces.about[name][batch] for name in TYPICAL})
        pools = first_pools(own, np.where(deployed, inoculum, 0.9 * reference)[batch])
        result = run_microbes(
            own, pools, held[0, steps].astype(float), held[1, steps].astype(float), traces.step_minutes / 60
        )
        carbon[:, steps[inside]] = [values[inside] for values in result]
    flux, mbc, soc = np.where(known, carbon, np.nan)
    grown = carbon[1] >= traces.per_step(COLONIZED_SHARE * reference)
    colonized_at = traces.time[[span.start + grown[span].argmax() for span in traces.slices()]]
    about = {name: getattr(soil, name) for name in TYPICAL} | {
        "ra_fraction": np.zeros(len(traces)),
        "mbc_init": np.where(deployed, inoculum, np.nan),
        "colonized_at": np.where(deployed & traces.traces_with(grown), colonized_at, _NO_TIME),
    }
    return replace(
        traces, about=traces.about | about, channels=traces.channels | {"flux": flux, "mbc": mbc, "soc": soc}
    )
