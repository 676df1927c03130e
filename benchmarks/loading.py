"""Loading the protocol's 300 traces, against reading them one by one through xarray.

python -m benchmarks.loading
"""

import tempfile
import timeit
from pathlib import Path

import xarray as xr

from benchmarks.protocol import protocol_traces
from soil_pipeline.storage import sealed
from soil_pipeline.traces.store import read_traces, write_traces


def one_by_one(path: Path) -> list[xr.Dataset]:
    with xr.open_dataset(path, engine="zarr", consolidated=False) as dataset:
        return [dataset.isel(trace=number).load() for number in range(dataset.sizes["trace"])]


def main() -> None:
    traces = protocol_traces()
    with tempfile.TemporaryDirectory() as name:
        ours, theirs = Path(name) / "ours" / "traces.zarr", Path(name) / "theirs.zarr"
        with sealed(ours.parent) as draft:
            write_traces(traces, draft / ours.name)
        # The peer gets the layout that suits it: one chunk for each trace, so that it reads nothing twice.
        table = xr.Dataset(
            {name: (("trace", "step"), values.reshape(len(traces), -1)) for name, values in traces.channels.items()}
        )
        table.to_zarr(
            theirs, consolidated=False, encoding={name: {"chunks": (1, table.sizes["step"])} for name in table}
        )
        bulk = min(timeit.repeat(lambda: read_traces(ours), number=1, repeat=3))
        single = min(timeit.repeat(lambda: one_by_one(theirs), number=1, repeat=3))
    print(f"In bulk, with checksums: {bulk:.3f} s. One by one: {single:.2f} s. {single / bulk:.1f} times quicker.")


if __name__ == "__main__":
    main()
