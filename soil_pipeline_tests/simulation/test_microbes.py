import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soil_pipeline.land.soil import TYPICAL, Soil
from soil_pipeline.simulation import microbes


def soil_with(**properties):
    return Soil.of({name: np.atleast_1d(value) for name, value in (TYPICAL | properties).items()})


def respire(soil, t_soil, theta_soil, step_hours=1, share=0.7):
    t_soil, theta_soil = (np.asarray(values, float)[:, None] for values in np.broadcast_arrays(t_soil, theta_soil))
    pools = microbes.first_pools(soil, share * microbes.reference_biomass(soil))
    return microbes.Carbon(
        *(values[:, 0] for values in microbes.run_microbes(soil, pools, t_soil, theta_soil, step_hours))
    )


@given(
    st.floats(0, 70), st.floats(0.1, 1.9), st.floats(100, 150_000), st.sampled_from([0.5, 1, 24]), st.integers(0, 99)
)
def test_carbon_is_conserved_and_no_pool_turns_negative(clay, density, carbon, step_hours, seed):
    soil, rng = (
        soil_with(clay_pct=clay, sand_pct=90 - clay, bulk_density=density, soc_initial=carbon),
        np.random.default_rng(seed),
    )
    result = respire(soil, rng.uniform(-30, 60, 100), rng.uniform(0, 1, 100), step_hours)
    days = step_hours / 24
    gained = 100 * days * microbes.litter_input(soil)[0] - result.flux.sum() * days / microbes.MICROMOL_PER_SECOND
    assert result.soc[-1] - carbon == pytest.approx(gained, abs=1e-9 * carbon)
    assert min(result.flux.min(), result.mbc.min()) >= 0


@pytest.mark.parametrize(
    ("t_soil", "theta_soil", "carbon"),
    [(50, 0.3, 4500), (30, 0.3, 100_000), (25, 0.6, 4500), (-20, 0.3, 4500)],
    ids=["hot", "rich", "saturated", "frozen"],
)
def test_extreme_soil_settles_without_swinging(t_soil, theta_soil, carbon):
    flux = respire(soil_with(soc_initial=carbon), np.full(1500, t_soil), theta_soil).flux[500:]
    assert flux.min() > 0
    assert np.abs(np.diff(np.log(flux))).max() < 0.005


def test_frost_and_waterlogging_slow_respiration():
    usual, frozen, flooded = (
        respire(soil_with(), np.full(500, t), theta).flux[-1] for t, theta in [(15, 0.28), (-5, 0.28), (15, 0.47)]
    )
    assert frozen < 0.1 * usual
    assert flooded < 0.3 * usual


def test_q10_in_moist_soil():
    t_soil = 15 + 8 * np.sin(np.arange(2400) * np.pi / 120)
    slope = np.polyfit(t_soil[480:], np.log(respire(soil_with(), t_soil, 0.28).flux[480:]), 1)[0]
    assert 1.8 < np.exp(10 * slope) < 3


@pytest.mark.parametrize("texture", [(6, 82), (19, 41), (33, 10)])
def test_rewetting_after_a_dry_month_doubles_the_flux_for_hours(texture):
    soil = soil_with(clay_pct=texture[0], sand_pct=texture[1])
    moist, dry = 0.9 * soil.field_capacity[0], 0.65 * soil.wilting_point[0]
    flux = respire(soil, 20, np.repeat([moist, dry, moist], [720, 720, 96])).flux
    assert (flux[1440:] > 2 * flux[719]).sum() >= 4


def test_carbon_raises_the_flux_and_clay_protects_it():
    soils = [soil_with(), soil_with(soc_initial=9000), soil_with(clay_pct=40, sand_pct=10, bulk_density=1.1)]
    usual, rich, clayey = (respire(soil, np.full(700, 20), 0.85 * soil.field_capacity[0]).flux[-1] for soil in soils)
    assert clayey < usual < 0.6 * rich


def test_real_drivers_give_flux_of_the_measured_size(real_data):
    table = pd.read_parquet(real_data / "flux" / "trenched" / "traces.parquet").dropna()
    for _, rows in table.groupby("site"):
        # The sites' textures are unknown, so each gets the one whose field capacity suits its moisture.
        textures = [soil_with(clay_pct=clay, sand_pct=sand) for clay, sand in [(6, 82), (11, 63), (19, 41)]]
        soil = min(textures, key=lambda soil: abs(soil.field_capacity[0] - rows["theta_soil"].quantile(0.9)))
        growing = rows["t_soil"].to_numpy() > 10
        simulated = np.median(respire(soil, rows["t_soil"], rows["theta_soil"]).flux[growing])
        assert 0.2 < simulated < 3
        assert 0.25 < simulated / rows["flux"][growing].median() < 4
