"""The trace store: zarr, laid out as a CF contiguous ragged array, so that a channel loads in one read."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from soil_pipeline.channels import CHANNELS, COLLAR_ERROR, NOISY, PROPERTIES, READ_LAG, READ_SHARE, Origin, Quantity
from soil_pipeline.drivers.sources import SOIL, DriverSource, error_channel, source_channel
from soil_pipeline.land_cover import COVERS
from soil_pipeline.storage import fingerprint, verify
from soil_pipeline.traces.traceset import TraceSet

_CHUNK_STEPS = 2**20
_TEXTS = ("trace", "site", "group")
_CHANNELS = CHANNELS | {name + NOISY: quantity for name, quantity in CHANNELS.items()}
_CHANNELS[READ_SHARE] = Quantity("share of the step with flux readings", "", "1", 0, 1)
_CHANNELS[READ_LAG] = Quantity("steps from the middle of the step to that of its round of collars", "", "1", -0.5, 0.5)
_CHANNELS[COLLAR_ERROR] = Quantity("relative error of a flux from only some of the collars", "", "1", 0, 1)
for _name in SOIL:
    _CHANNELS[error_channel(_name)] = replace(CHANNELS[_name], long_name=f"standard error of a derived {_name}")


def _flags(meanings: Iterable[str]) -> dict[str, Any]:
    words = list(meanings)
    return {"flag_values": list(range(len(words))), "flag_meanings": " ".join(words)}


_ATTRIBUTES = {
    name: {"long_name": quantity.long_name, "units": quantity.cf_unit}
    for name, quantity in (_CHANNELS | PROPERTIES).items()
} | {
    "trace": {"cf_role": "timeseries_id"},
    "length": {"long_name": "steps in this trace", "sample_dimension": "step"},
    "lat": {"standard_name": "latitude", "units": "degrees_north"},
    "lon": {"standard_name": "longitude", "units": "degrees_east"},
    "time": {"long_name": "start of the step, UTC"},
    "interpolated": {"long_name": "a driver was interpolated at this step"},
    "cover": _flags(COVERS),
    **{source_channel(name): _flags(source.name.lower() for source in DriverSource) for name in SOIL},
}


def traces_fingerprint(traces: TraceSet) -> str:
    """Equal for equal traces, whichever files they came from."""
    arrays = traces.channels | {"interpolated": traces.interpolated}
    digests = {name: hashlib.sha256(_canonical(values)).hexdigest() for name, values in arrays.items()}
    about = {name: values.astype(str).tolist() for name, values in traces.about.items()}
    return fingerprint(about, digests, traces.step_minutes, traces.origin)


def _canonical(values: np.ndarray) -> bytes:
    return np.where(np.isnan(values), np.float32("nan"), values).tobytes()  # NaN has many bit patterns.


def write_traces(traces: TraceSet, path: Path, attributes: dict[str, str] | None = None) -> None:
    per_step = traces.channels | {"time": traces.time, "interpolated": traces.interpolated}
    dataset = xr.Dataset(
        {name: ("trace", values, _ATTRIBUTES.get(name)) for name, values in traces.about.items()}
        | {name: ("step", values, _ATTRIBUTES.get(name)) for name, values in per_step.items()},
        attrs={
            "Conventions": "CF-1.11",
            "featureType": "timeSeries",
            "origin": traces.origin,
            "step_minutes": traces.step_minutes,
            **(attributes or {}),
        },
    )
    for name, variable in dataset.variables.items():
        if name in per_step:
            variable.encoding["chunks"] = (min(_CHUNK_STEPS, variable.size),)
        if variable.dtype.kind == "M":
            variable.encoding |= {"units": "seconds since 1970-01-01", "dtype": "int64"}
    dataset.to_zarr(path, consolidated=False)


def read_traces(path: Path) -> TraceSet:
    """A store in a sealed folder."""
    verify(path.parent)
    with _open(path) as dataset:
        about = {str(name): array.values for name, array in dataset.variables.items() if "trace" in array.dims}
        return TraceSet(
            about | {name: np.array(about[name].tolist(), object) for name in (*_TEXTS, "timezone") if name in about},
            {
                str(name): array.values
                for name, array in sorted(dataset.items())
                if array.dims == ("step",) and array.dtype.kind == "f"
            },
            dataset["interpolated"].values,
            dataset.attrs["step_minutes"],
            dataset.attrs["origin"],
        )


def origin_of(path: Path) -> Origin:
    with _open(path) as dataset:
        return dataset.attrs["origin"]


def schema_faults(path: Path) -> list[str]:
    """Where a store departs from the layout that its readers rely on."""
    with _open(path) as dataset:
        expected = (*_TEXTS, "start", "length", "lat", "lon", "time", "interpolated", *PROPERTIES)
        faults = [f"'{name}' is missing" for name in expected if name not in dataset.variables]
        faults += [
            f"'{name}' is not in {quantity.cf_unit}"
            for name, quantity in (_CHANNELS | PROPERTIES).items()
            if name in dataset and dataset[name].attrs.get("units") != quantity.cf_unit
        ]
        if "length" in dataset and dataset["length"].sum() != dataset.sizes["step"]:
            faults.append("the traces' lengths do not add up to the number of steps")
        return faults


def _open(path: Path) -> xr.Dataset:
    seconds = xr.coders.CFDatetimeCoder(time_unit="s")
    return xr.open_dataset(path, engine="zarr", consolidated=False, decode_times=seconds)


def as_table(traces: TraceSet, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Per-step arrays as a table that starts with `site` and `time` (UTC)."""
    codes, names = pd.factorize(traces.about["site"])
    site = pd.Categorical.from_codes(traces.per_step(codes), names)
    return pd.DataFrame({"site": site, "time": pd.DatetimeIndex(traces.time, tz="UTC"), **columns})
