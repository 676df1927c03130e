"""The base model's training, and what it knows."""

import numpy as np
import pandas as pd
import pytest
import torch

from soil_pipeline.flux.base import learning, series
from soil_pipeline.flux.base.model import MEMBERS, PACKAGED, blind_member, packaged_base
from soil_pipeline.flux.base.site_prior import SitePrior
from soil_pipeline.land_cover import COVERS, cover_of
from soil_pipeline.workflow.model.base_model import base_model
from soil_pipeline_tests.homes import readings, site_table, traces_of

TABLE = readings("field", start="2023-03-01", days=150, level=3)
VISITS = np.arange(12) * (24 * 12 + 2) + 130


def measured(sites, level):
    table = pd.concat(readings(site, days=60, level=level) for site in sites["site"])
    return series.as_measured(sites.assign(study=sites["site"]), table)


def test_training_and_use_compute_the_same_posterior():
    """One has a dense kernel, and the other a chain of days."""
    field = series.as_measured(site_table(["field"]).assign(study="a"), TABLE.copy())
    (one,), asked = series.campaign_series(field), np.arange(5, 3600, 37)
    prior = SitePrior._make(torch.tensor(part)[None].float() for part in packaged_base().prior(one.climate))
    batches = (learning.batch_of([one], [steps]) for steps in (VISITS, asked))
    dense = learning.predict(prior, torch.tensor(one.typical_terms)[None], *batches).flux[0]
    used = base_model("sensor", 60).predict(traces_of(TABLE.assign(flux=TABLE["flux"].iloc[VISITS])))["flux"]
    assert np.abs(dense.numpy() / used[asked] - 1).mean() < 0.02


def test_a_member_learns_from_other_squares_and_nothing_from_its_own():
    places = site_table(list("abcdefghij")).assign(lat=np.arange(11, 51, 4), lon=11)
    member = blind_member(places["lat"][0], 11)
    own = np.array([blind_member(lat, 11) == member for lat in places["lat"]])
    totals = places.assign(study="t" + places["site"], square=places["site"], cover=np.nan, log_total=0, weight=1)

    def trained(levels):
        parts = [measured(places[at : at + 1], level) for at, level in enumerate(levels)]
        some = [each for part in parts for each in series.campaign_series(part)]
        some = [each._replace(visits=np.arange(0, 1400, 120)) for each in some]
        sites = pd.concat([part.sites for part in parts], ignore_index=True)
        return learning.fit_members({True: some, False: some}, sites, totals.assign(microbial_share=0.6), 4, [member])

    usual, own_raised, others_raised = (trained(np.where(high, 9, 1)).matrices for high in (own & False, own, ~own))
    np.testing.assert_array_equal(usual, own_raised)
    assert others_raised[0, 0, 0] > usual[0, 0, 0]


def test_the_package_is_small_and_credits_its_data():
    assert len(packaged_base().matrices) == MEMBERS
    assert sum(path.stat().st_size for path in PACKAGED.iterdir()) < 1e6
    assert all(name in (PACKAGED / "CREDITS.md").read_text() for name in ("COSORE", "srdb", "US-Bi1"))


@pytest.mark.parametrize(
    ("word", "cover"),
    [
        ("Mixed Forest", "forest"),
        ("maize", "cropland"),
        ("ARABLE", "cropland"),
        ("pasture", "grassland"),
        ("ENF", "forest"),
    ],
)
def test_the_usual_words_for_land_cover_are_understood(word, cover):
    assert COVERS[int(cover_of(word))] == cover


def test_land_cover_moves_an_unread_site_and_an_unknown_word_is_a_blank():
    def mean(cover):
        traces = traces_of(TABLE.drop(columns="flux"), site_table(["field"]).assign(land_cover=cover))
        return base_model("sensor", 60).predict(traces)["flux"].mean()

    assert mean("forest") > 1.05 * mean("desert")
    assert mean("car park") == mean(None)
