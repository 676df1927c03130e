"""Small forecast files, laid out as earth2studio writes them."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr
from astropy_healpix import healpix_to_lonlat

RUN = ("ensemble", "time", "lead_time")


def healpix_centres(nside):
    """Latitude and longitude as [face, height, width]."""
    face, height, width = np.indices((12, nside, nside))
    x, y = nside - 1 - height, nside - 1 - width
    nested = face * nside**2 + sum((x >> bit & 1) << 2 * bit | (y >> bit & 1) << 2 * bit + 1 for bit in range(8))
    lon, lat = healpix_to_lonlat(nested, nside, order="nested")
    return lat.deg, lon.deg


def smooth(lat, lon):
    """A temperature field in K that differs in every direction."""
    lat, lon = np.radians(lat), np.radians(lon)
    return 280 + 15 * np.sin(lat) + 12 * np.cos(lat) * np.sin(lon + 1)


def forecast(grid="healpix", starts=("2023-01-20",), days=2, members=1, nside=16, **fields):
    """Each field is a number, a function of latitude and longitude, or an array [member, start, lead]."""
    coords = {
        "ensemble": np.arange(members),
        "time": pd.to_datetime(list(starts)).to_numpy("datetime64[ns]"),
        "lead_time": np.arange(0, 24 * days + 1, 6).astype("timedelta64[h]").astype("timedelta64[ns]"),
    }
    if grid == "healpix":
        dims, (lat, lon) = ("face", "height", "width"), healpix_centres(nside)
    else:
        axes = {"lat": np.linspace(90, -90, 3 * nside + 1), "lon": np.arange(6 * nside) * 60 / nside}
        dims, (lat, lon) = ("lat", "lon"), np.meshgrid(*axes.values(), indexing="ij")
        coords |= axes
    shape = (*(len(coords[dim]) for dim in RUN), *lat.shape)

    def spread(field):
        values = field(lat, lon) if callable(field) else np.reshape(field, np.shape(field) + (1,) * len(dims))
        return np.broadcast_to(values, shape).astype("float32")

    fields = {"t2m": smooth, "tp06": 0.0} | fields
    return xr.Dataset({name: ((*RUN, *dims), spread(f)) for name, f in fields.items() if f is not None}, coords)


def saved(dataset, path, **options):
    if path.suffix == ".zarr":
        with warnings.catch_warnings(action="ignore"):
            dataset.to_zarr(path, consolidated=False, **options)
    else:
        dataset.to_netcdf(path, **options)
    return path


def places(*points):
    return pd.DataFrame([(f"site {n}", *point) for n, point in enumerate(points)], columns=["site", "lat", "lon"])
