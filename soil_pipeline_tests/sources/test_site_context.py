import json
import shutil

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio

from soil_pipeline import SoilError
from soil_pipeline.config.sources import SurveySettings
from soil_pipeline.sources import soilgrids, ssurgo
from soil_pipeline.workflow.record import surveys
from soil_pipeline.workflow.record.site_table import build_site_context, load_sites, run_survey, site_context
from soil_pipeline_tests.homes import configure
from soil_pipeline_tests.sources import soils
from soil_pipeline_tests.sources.servers import IMPATIENT, Reply, SoilDataAccess

VALUES = ["clay_pct", "sand_pct", "bulk_density", "ph", "soc_initial"]
FROM_SOILGRIDS = [140 / 6, 40, 1.3, 6.5, 5500]


@pytest.fixture
def home_with(tmp_path, sda, maps):
    def make(sites="loam,41.5,-93,", **settings):
        (tmp_path / "sites.csv").write_text(f"site,lat,lon,clay_pct\n{sites}\n")
        addresses = {"ssurgo": sda.url, "soilgrids": maps.url, "mlra": f"{maps.url}/MLRA_52.shp.zip"}
        return configure(tmp_path, surveys={"enabled": True} | addresses | IMPATIENT | settings)

    return make


def surveyed(home):
    for name in surveys.surveys(home):
        run_survey(home, name)
    return site_context(home).set_index("site")


def test_each_value_comes_from_the_first_source_that_has_it(home_with):
    context = surveyed(
        home_with(
            "loam,41.5,-93,\nown,41.6,-93,70\nlake,42.6,-93,\ntown,43.5,-93,\nstony,44.5,-93,\n"
            "unmapped,40.5,-93,\nmasked,46,-93,\nabroad,52,5,"
        )
    )
    expected = {
        "loam": ([20, 40, 1.3, 6.5, 6300], ["SSURGO"] * 5),
        "own": ([70, 30, 1.3, 6.5, 6300], ["user", *["SSURGO"] * 4]),
        "stony": ([10, 70, 1.0, 6.5, 400 * 35 / 1.724 * 0.25 + 800], [*["SSURGO"] * 3, "SoilGrids", "SSURGO"]),
    } | dict.fromkeys(["lake", "town", "unmapped"], (FROM_SOILGRIDS, ["SoilGrids"] * 5))
    for site, (values, sources) in expected.items():
        assert context.loc[site, VALUES].tolist() == pytest.approx(values, abs=1e-3)
        assert context.loc[site, [f"{name}_source" for name in VALUES]].tolist() == sources
    assert context.loc[["masked", "abroad"], [*VALUES, "clay_pct_source", "mlra"]].isna().all(axis=None)
    assert context.loc[["loam", "town"], "mlra"].tolist() == ["103", "104"]


def test_soilformer_estimates_what_is_left_with_an_interval(tmp_path):
    (tmp_path / "sites.csv").write_text("site,lat,lon,clay_pct,properties_source\na,41.5,-93,20,typical\n")
    home = configure(tmp_path, soilformer={"source": "simulated", "steps": 10, "members": 1})
    build_site_context(home)
    site = site_context(home).iloc[0]
    assert (site["clay_pct"], site["clay_pct_source"]) == (20, "typical")
    assert site["ph_source"] == "SoilFormer estimate from simulated soils"
    assert site["ph_lo"] < site["ph"] < site["ph_hi"]


def test_answers_add_up_when_the_first_ones_are_empty(home_with, map_folder):
    rows = ["unmapped,39,-93,", "lake,42.6,-93,", "loam,41.5,-93,"]
    for count in (1, 2, 3):
        context = surveyed(home_with("\n".join(rows[:count]), soilgrids=str(map_folder)))
    assert context["ph_source"].tolist() == ["SoilGrids", "SoilGrids", "SSURGO"]
    assert context["mlra"].fillna("").tolist() == ["", "104", "103"]


def test_a_reply_that_is_no_vrt_is_not_kept(home_with, maps):
    maps.fail("ocs.*vrt", Reply(200, b"<VRTDataset"), times=1)
    with pytest.raises(SoilError, match="not a whole VRT"):
        surveyed(home_with(ssurgo="", mlra=""))
    assert surveyed(home_with(ssurgo="", mlra="")).at["loam", "soc_initial"] == 5500


def test_components_can_be_weighted_by_their_share(home_with):
    assert surveyed(home_with(components="weighted")).at["loam", "clay_pct"] == pytest.approx(0.8 * 20 + 0.2 * 50)


def test_a_source_is_asked_only_what_is_unknown(home_with, sda, maps):
    site_context(home_with())
    assert not sda.calls
    surveyed(home_with(mlra=""))
    surveyed(home_with("renamed,41.5,-93,", mlra=""))
    assert (len(sda.calls), maps.calls) == (1, [])


def test_a_thousand_sites_take_ten_queries_and_one_opening_of_each_raster(home_with, sda, map_folder, monkeypatch):
    opened, real_open = [], rasterio.open
    monkeypatch.setattr(rasterio, "open", lambda path, *args, **kw: opened.append(path) or real_open(path, *args, **kw))
    rows = "\n".join(f"s{n},{40.1 + n / 210},{-95 + n % 37 / 10}," for n in range(1000))
    context = surveyed(home_with(rows, soilgrids=str(map_folder)))
    assert context[VALUES].notna().all(axis=None)
    assert (len(sda.calls), len(opened), len(set(opened))) == (10, 13, 13)


BAD_SQL = (
    b"<ServiceExceptionReport><ServiceException>Invalid column &#39;x&#39;.</ServiceException></ServiceExceptionReport>"
)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply(200, b"<html>Site is under daily maintenance</html>"), "daily maintenance"),
        (Reply(400, b"Site is under daily maintenance"), "daily maintenance"),
        (Reply(200, b"<html>hello</html>"), "no answer in 2 attempts"),
        (Reply(200, {"error": "busy"}), "not a table"),
        (Reply(504, b""), "status 504"),
        ("cut", "no answer in 2 attempts"),
        (Reply(400, BAD_SQL), "refused the query: Invalid column 'x'"),
    ],
)
def test_an_outage_of_ssurgo_is_not_taken_for_no_data(home_with, sda, reply, message):
    sda.fail("POST", reply)
    with pytest.raises(SoilError, match=message):
        surveyed(home_with())
    del sda.faults[1 if "attempts" in message else 0 :]
    assert surveyed(home_with(mlra="")).at["loam", "clay_pct_source"] == "SSURGO"


def test_an_empty_reply_is_believed_for_a_week(home_with, sda, map_folder, monkeypatch):
    home = home_with(soilgrids=str(map_folder), mlra="")
    sda.fail("POST", Reply(200, {}), times=1)
    assert surveyed(home).at["loam", "ph_source"] == surveyed(home).at["loam", "ph_source"] == "SoilGrids"
    monkeypatch.setattr(surveys, "NO_DATA_LIFE", pd.Timedelta(0))
    assert surveyed(home).at["loam", "ph_source"] == "SSURGO"


@pytest.mark.parametrize(
    ("pattern", "reply"),
    [
        ("ocs.*vrt", Reply(504, b"")),
        ("tile-ocs", Reply(503, b"")),
        ("GET.*tile-ocs", Reply(200, b"II*")),
        ("GET.*ocs.*vrt", "cut"),
    ],
)
def test_an_outage_of_soilgrids_is_not_taken_for_no_data(home_with, maps, pattern, reply):
    home = home_with(ssurgo="", mlra="")
    maps.fail(pattern, reply)
    with pytest.raises(SoilError, match=r"no answer in 2 attempts.*surveys\.soilgrids"):
        surveyed(home)
    maps.faults.clear()
    assert surveyed(home).loc["loam", VALUES].tolist() == pytest.approx(FROM_SOILGRIDS, abs=1e-3)


def test_a_cut_download_of_the_mlra_map_is_not_kept(home_with, maps):
    maps.fail("MLRA", "cut", times=3)
    with pytest.raises(SoilError, match=r"no answer in 2 attempts.*surveys\.mlra"):
        surveyed(home_with())
    assert surveyed(home_with()).at["loam", "mlra"] == "103"


def test_the_users_own_polygons_serve_as_the_mlra_map(home_with, tmp_path):
    soils.write_mlra(tmp_path / "areas.gpkg")
    assert surveyed(home_with(mlra="areas.gpkg")).loc["loam", ["mlra", "mlra_source"]].tolist() == ["103", "MLRA map"]


def test_a_local_map_needs_all_its_depths(home_with, tmp_path, map_folder):
    shutil.copytree(map_folder / "clay", tmp_path / "maps")
    assert surveyed(home_with(ssurgo="", soilgrids="maps")).loc["loam", VALUES].count() == 1
    (tmp_path / "maps" / "clay_5-15cm_mean.vrt").unlink()
    with pytest.raises(SoilError, match=r"lacks 'clay_5-15cm_mean\.tif'"):
        surveyed(home_with(ssurgo="", soilgrids="maps"))


def plots():
    points = geopandas.points_from_xy([-93.0, 5.0], [42.0, 52.0], crs="EPSG:4326")
    return geopandas.GeoDataFrame({"Name": ["007", "Müller Nord"], "bulk_density": [1.2, None]}, geometry=points)


@pytest.mark.filterwarnings("ignore:.*(truncated|laundered)")
@pytest.mark.parametrize("name", ["sites.geojson", "sites.gpkg", "sites.shp"])
def test_sites_can_be_points_or_fields_in_any_projection(home_with, tmp_path, name):
    fields = plots().to_crs("EPSG:3857")
    fields.set_geometry(fields.geometry if name == "sites.geojson" else fields.buffer(50)).to_file(tmp_path / name)
    sites = load_sites(home_with())
    assert sites["site"].tolist() == ["loam", "007", "Müller Nord"]
    np.testing.assert_allclose(
        sites.loc[1:, ["lat", "lon", "bulk_density"]], [[42, -93, 1.2], [52, 5, np.nan]], atol=1e-4
    )


@pytest.mark.filterwarnings("ignore:.*(truncated|laundered)")
def test_mistakes_in_a_gis_file_are_named(home_with, tmp_path):
    plots().to_file(tmp_path / "sites.shp")
    with pytest.raises(SoilError, match="'007' is in more than one of"):
        load_sites(home_with("007,1,2,"))
    (tmp_path / "sites.prj").unlink()
    with pytest.raises(SoilError, match=r"needs its \.prj"):
        load_sites(home_with())
    (tmp_path / "sites.geojson").write_text('{"type": "FeatureColl')
    with pytest.raises(SoilError, match=r"sites\.geojson cannot be read"):
        load_sites(home_with())


@pytest.mark.parametrize(
    ("mukey", "dominant", "weighted_carbon"),
    [(2765522, [21.0, 45.0, 1.312, 6.20, 7441], 7274), (2922007, [29.33, 28.67, 1.150, 7.57, 12442], 12582)],
    ids=["Clarion", "Canisteo"],
)
def test_real_map_units_give_the_worked_values(real_data, mukey, dominant, weighted_carbon):
    tables = soils.ssurgo_tables() | {"legend": pd.DataFrame({"lkey": [32529], "areasymbol": "IA169"})}
    for name in ("mapunit", "component", "chorizon"):
        table = pd.read_csv(real_data / "ssurgo" / f"ames_ia_{name}.csv")
        tables[name] = table.copy().rename(columns=lambda column: column.replace(".", "_"))
    place = pd.DataFrame({"lat": [42.2], "lon": -93.8})
    with SoilDataAccess(tables, lambda lat, lon: mukey) as server:
        (main,) = ssurgo.look_up(place, SurveySettings(ssurgo=server.url))
        (every,) = ssurgo.look_up(place, SurveySettings(ssurgo=server.url, components="weighted"))
    assert main.loc[0, VALUES].tolist() == pytest.approx(dominant, rel=5e-4)
    assert every.at[0, "soc_initial"] == pytest.approx(weighted_carbon, abs=1)


def test_a_real_reply_without_density_gives_texture_and_no_carbon(real_data, sda):
    sda.fail("POST", Reply(200, json.loads((real_data / "ssurgo" / "sda_reply_akron_co.json").read_text())))
    rows = ssurgo.query("SELECT 1", SurveySettings(ssurgo=sda.url))
    found = ssurgo.topsoil(rows.assign(point=rows["mukey"]), weighted=False)
    assert found["clay_pct"].between(10, 40).all()
    assert found[["bulk_density", "soc_initial"]].isna().all(axis=None)


def test_real_rasters_are_read_in_their_own_projection(real_data, tmp_path):
    top, below = (str(real_data / "soilgrids" / f"clay_{depth}cm_mean.tif") for depth in ("0-5", "5-15"))
    places = pd.DataFrame({"lat": np.linspace(18.58, 18.69, 50), "lon": np.linspace(-71.82, -71.32, 50)})
    layers = dict(zip(soilgrids.MAPS["clay_pct"].layers(), (top, below, below), strict=True))
    with rasterio.open(top) as first, rasterio.open(below) as second:
        a, b = (
            np.array([v[0] for v in each.sample(places[["lon", "lat"]].to_numpy())], float) for each in (first, second)
        )
    expected = np.where(a == 65535, np.nan, (a + 5 * b) / 60)
    assert np.isfinite(expected).sum() > 10
    np.testing.assert_allclose(soilgrids.look_up(places, layers, tmp_path, SurveySettings())["clay_pct"], expected)
