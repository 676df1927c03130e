import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soil_pipeline.forecast.grids import healpix_stencil, latlon_stencil
from soil_pipeline_tests.forecast.files import healpix_centres, smooth

# From earth2studio's own coordinates for nside 64: (face, height, width), then a point in that cell.
REFERENCE = [
    ((0, 0, 0), 89.26903, 45.0),
    ((0, 0, 63), 41.81031, 89.29687),
    ((0, 63, 0), 41.81031, 0.70312),
    ((4, 0, 63), 0.0, 44.29688),
    ((11, 63, 63), -89.26903, 315.0),
    ((2, 2, 61), 42.03, -93.62),
    ((3, 63, 2), 40.05, -88.37),
    ((2, 24, 46), 36.74, -119.79),
    ((7, 2, 11), 31.45, -83.51),
]
FIELD = smooth(*healpix_centres(64))
latitudes = st.floats(-90, 90) | st.sampled_from([41.81031, 0, 90, -90])
longitudes = st.floats(-180, 360) | st.sampled_from([-90, 0, 180, -180, 359.99, -1e-17])


def interpolate(field, stencil):
    return (field[tuple(stencil.cells)] * stencil.weights).sum(axis=1)


@pytest.mark.parametrize(("cell", "lat", "lon"), REFERENCE)
def test_reference_points_fall_in_their_cells(cell, lat, lon):
    assert tuple(healpix_stencil(64, np.array([lat]), np.array([lon]), "nearest").cells.ravel()) == cell


@given(latitudes, longitudes)
def test_healpix_interpolation_is_close_everywhere(lat, lon):
    stencil = healpix_stencil(64, np.array([lat], float), np.array([lon], float), "bilinear")
    assert interpolate(FIELD, stencil) == pytest.approx(smooth(lat, lon), abs=0.03)


def test_interpolation_crosses_the_corner_of_three_faces():
    stencil = healpix_stencil(64, np.array([41.6]), np.array([-90.1]), "bilinear")
    assert set(stencil.cells[0].ravel()) == {2, 3, 7}


@given(latitudes, longitudes, st.sampled_from([0, -180]), st.sampled_from([1, -1]), st.sampled_from([180, 181]))
def test_a_global_grid_closes_in_either_convention(lat, lon, west, direction, columns):
    grid_lat, grid_lon = np.linspace(-90, 90, 91)[::direction], west + 2.0 * np.arange(columns)
    stencil = latlon_stencil(grid_lat, grid_lon, np.array([lat]), np.array([lon]), "bilinear")
    assert interpolate(smooth(grid_lat[:, None], grid_lon), stencil) == pytest.approx(smooth(lat, lon), abs=0.01)


@pytest.mark.parametrize("grid_lon", [[178, 179, 180, 181, 182], [178, 179, -180, -179, -178]])
@pytest.mark.parametrize(("method", "expected"), [("bilinear", 2.7), ("nearest", 3)])
def test_a_box_over_the_date_line_covers_only_itself(grid_lon, method, expected):
    lat, lon = np.array([10.2, 10.2, 30]), np.array([-179.3, 0, 180])
    stencil = latlon_stencil(np.array([11, 10]), np.array(grid_lon), lat, lon, method)
    assert interpolate(np.tile(np.arange(5), (2, 1)), stencil)[0] == pytest.approx(expected)
    assert stencil.weights.sum(axis=1) == pytest.approx([1, 0, 0])
