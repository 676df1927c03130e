"""Which cells of a forecast's grid make up a site's value."""

from typing import Literal, NamedTuple

import numpy as np

Method = Literal["bilinear", "nearest"]


class Stencil(NamedTuple):
    """Each site's cells and their weights, which sum to 1, or to 0 for a site that the grid does not cover."""

    cells: np.ndarray  # [grid dimension, site, corner]
    weights: np.ndarray  # [site, corner]


def healpix_stencil(nside: int, lat: np.ndarray, lon: np.ndarray, method: Method) -> Stencil:
    """On DLESyM's grid: (face, height, width), counted clockwise from each face's northern corner."""
    from astropy.units import deg
    from astropy_healpix import HEALPix

    grid = HEALPix(nside, order="nested")
    if method == "nearest":
        pixels, weights = grid.lonlat_to_healpix(lon % 360 * deg, lat * deg)[None], np.ones((1, len(lat)))
    else:
        pixels, weights = grid.bilinear_interpolation_weights(lon % 360 * deg, lat * deg)
    face, within = np.divmod(pixels.T, nside**2)
    bits = np.arange(nside.bit_length())
    x, y = (((within[..., None] >> (2 * bits + parity) & 1) << bits).sum(-1) for parity in (0, 1))
    return Stencil(np.stack([face, nside - 1 - x, nside - 1 - y]), weights.T)


def latlon_stencil(
    grid_lat: np.ndarray, grid_lon: np.ndarray, lat: np.ndarray, lon: np.ndarray, method: Method
) -> Stencil:
    """On a latitude-longitude grid, global or cropped, with its axes in any order and either convention."""
    rows, row_weights = _bracket(*_latitude_axis(grid_lat), lat, method)
    positions, order = _longitude_axis(grid_lon)
    centre = (positions[0] + positions[-1]) / 2
    columns, column_weights = _bracket(positions, order, (lon - centre + 180) % 360 + centre - 180, method)
    row, column = ([0], [0]) if method == "nearest" else ([0, 0, 1, 1], [0, 1, 0, 1])
    return Stencil(np.stack([rows[:, row], columns[:, column]]), row_weights[:, row] * column_weights[:, column])


def _latitude_axis(lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.unique(lat.astype(float), return_index=True)


def _longitude_axis(lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rising longitudes and the column of each. A box is cut at its widest gap, and a global grid is closed."""
    positions, order = np.unique(lon.astype(float) % 360, return_index=True)
    gaps = np.diff(positions, append=positions[0] + 360)
    if len(gaps) > 2 and gaps.max() < 1.5 * gaps.min():
        return np.append(positions, positions[0] + 360), np.append(order, order[0])
    first = gaps.argmax() + 1
    return np.append(positions[first:], positions[:first] + 360), np.roll(order, -first)


def _bracket(positions: np.ndarray, order: np.ndarray, at: np.ndarray, method: Method) -> tuple[np.ndarray, np.ndarray]:
    """The cells on either side of each point, and their weights. An axis reaches half a cell past its ends."""
    place = np.interp(at, positions, np.arange(len(positions)))
    if method == "nearest":
        place = place.round()
    reach = np.diff(positions).max() / 2 if len(positions) > 1 else 0.5
    inside = (at >= positions[0] - reach) & (at <= positions[-1] + reach)
    cells = np.stack([np.floor(place), np.ceil(place)], axis=1).astype(int)
    return order[cells], np.stack([1 - place % 1, place % 1], axis=1) * inside[:, None]
