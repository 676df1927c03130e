import pytest

from soil_pipeline_tests.sources import servers, soils


@pytest.fixture(autouse=True)
def only_the_test_key(monkeypatch, tmp_path):
    monkeypatch.setenv("CDSAPI_KEY", servers.KEY)
    monkeypatch.setenv("CDSAPI_RC", str(tmp_path / "cdsapirc"))
    monkeypatch.delenv("CDSAPI_URL", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def cds():
    with servers.DataStore() as server:
        yield server


@pytest.fixture
def sda():
    with servers.SoilDataAccess(soils.ssurgo_tables(), soils.mukey_at) as server:
        yield server


@pytest.fixture(scope="session")
def map_folder(tmp_path_factory):
    folder = soils.write_soilgrids(tmp_path_factory.mktemp("maps"))
    soils.write_mlra(folder / "MLRA_52.shp.zip")
    return folder


@pytest.fixture
def maps(map_folder):
    with servers.Files(map_folder) as server:
        yield server
