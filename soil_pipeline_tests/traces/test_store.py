import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

from soil_pipeline.storage import sealed
from soil_pipeline.traces.store import read_traces, schema_faults, traces_fingerprint, write_traces
from soil_pipeline_tests.homes import readings, traces_of


@pytest.fixture
def stored(tmp_path):
    traces = traces_of(pd.concat([readings("a", days=3), readings("Müller/b", "2019-05-01", 9).drop(columns="flux")]))
    with sealed(tmp_path / "set") as draft:
        write_traces(traces, draft / "traces.zarr")
    return traces, tmp_path / "set" / "traces.zarr"


def test_ragged_traces_come_back_whole(stored):
    traces, path = stored
    loaded = read_traces(path)
    assert traces_fingerprint(loaded) == traces_fingerprint(traces)
    np.testing.assert_array_equal(loaded.channel("flux"), traces.channel("flux"))


def test_plain_xarray_finds_times_and_units(stored):
    traces, path = stored
    dataset = xr.open_zarr(path, consolidated=False, chunks=None)
    assert dataset["flux"].attrs["units"] == "umol m-2 s-1"
    np.testing.assert_array_equal(dataset["time"], traces.time)


def test_the_schema_check_finds_a_wrong_unit(stored):
    _, path = stored
    assert schema_faults(path) == []
    zarr.open_array(path / "t_soil").attrs["units"] = "K"
    assert schema_faults(path) == ["'t_soil' is not in degC"]
