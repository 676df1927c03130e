"""Small files with the shapes of published ones, each of which is easy to misread."""

from pathlib import Path

import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline import SoilError

SAMPLES = Path(__file__).with_name("samples")
CHICAGO = {"timezone": "America/Chicago"}
# The first time in UTC, all values of each column, and the options that the file is read with.
READ = {
    "81x-label-ignored.81x": ("2024-06-01 10:00", {"flux": [3, 16, 3.2], "collar": ["C1", "C2", "C3"]}, {}),
    "agronomic-unit.csv": ("2024-05-31 10:30", {"flux": [2.997, 3.498]}, {}),
    "daily-extremes.csv": (
        "2024-05-30 05:00",
        {"t_air": [17.15, 17], "precip": [0, 5.2], "t_air_range": [13.9, 10]},
        CHICAGO,
    ),
    "date-only-midnight-dst.csv": ("2024-09-07 04:00", {"flux": [2, 3, 2.5]}, {"timezone": "America/Santiago"}),
    "depth-column-long.csv": ("2024-06-01 10:00", {"t_soil": [22], "theta_soil": [0.15]}, {}),
    "depth-in-metres.csv": ("2024-06-01 10:00", {"t_soil": [21, 22]}, {}),
    "dotted-two-digit-year.csv": ("2022-05-13 23:30", {"t_soil": [11, 11.1, 11.2, 11.3]}, {"date_order": "ymd"}),
    "egm4-no-year.dat": ("2023-06-21 09:06", {"flux": [3.156], "collar": ["2"]}, {"year": 2023}),
    "egm5-ragged.txt": (
        "2023-06-21 09:01",
        {"t_soil": [17.5], "theta_soil": [0.3], "flux": [3.156], "collar": ["2"]},
        {},
    ),
    "eosfd-two-digit-year.csv": ("2022-06-14 09:30", {"flux": [3.1, 3.4]}, {}),
    "flux-per-hectare.csv": ("2024-06-01 10:00", {"flux": [2.891]}, {}),
    "gapfilled-suffix-f.csv": (
        "2021-06-01",
        {"t_soil": [14, 14.4], "theta_soil": [0.28, 0.27], "t_air": [15.2, 16], "ssrd": [250, 270], "precip": [0, 1.5]},
        {},
    ),
    "gas-column-long.csv": ("2024-06-01 10:00", {"flux": [4.2], "collar": ["1"]}, {}),
    "openmeteo-zone-ignored.csv": (
        "2024-01-10 18:00",
        {"t_soil": [0.4, 0.5], "theta_soil": [0.31, 0.32], "t_air": [0.1, 0.3], "precip": [2, 1]},
        CHICAGO,
    ),
    "quality-flags.csv": ("2024-05-31 10:30", {"flux": [3, 3.5]}, {}),
    "second-gas-averaged.txt": (
        "2023-01-12 10:00",
        {"t_soil": [8.1, 8.2], "theta_soil": [0.22, 0.23], "flux": [6, 5], "collar": ["31", "31"]},
        {},
    ),
    "smart-chamber-json.json": (
        "2023-07-12 07:30",
        {"t_soil": [17], "theta_soil": [0.25], "flux": [4.4], "collar": ["C1"]},
        {},
    ),
    "survey-collar-masked.txt": (
        "2024-06-01 10:00",
        {"flux": [3, 3.5, 16, 3.2, 2.8], "collar": [f"C{n}" for n in "12345"]},
        {},
    ),
    "tomst-no-header.csv": ("2023-05-14 08:00", {"t_soil": [9.5, 9.625, 9.75], "theta_soil": [0.248] * 3}, CHICAGO),
    "tower-flux-as-soil.csv": ("2023-05-02 04:30", {"t_air": [8, 9, 10]}, {}),
    "treatments-in-one-site.csv": (
        "2024-05-31 10:05",
        {"site": [*"AABB"], "flux": [4, 4.2, 2, 2.2], "collar": [*"1212"]},
        {},
    ),
    "visit-end-time-shift.csv": ("2023-06-01 10:15", {"flux": [2.5, 3.1, 3.6]}, {}),
    "whitespace-columns.stm": ("2022-05-14", {"theta_soil": [0.251, 0.249]}, CHICAGO),
    "zentra-port-cannot-be-chosen.csv": ("2023-07-20 12:00", {"t_soil": [24, 25], "theta_soil": [0.2, 0.21]}, {}),
    "zentra-zone-ignored.xlsx": ("2023-07-20 18:00", {"t_soil": [24, 25], "theta_soil": [0.2, 0.21]}, CHICAGO),
}


def inspect(name, **options):
    return soil_pipeline.inspect(SAMPLES / name, **{"site": "x", "timezone": "UTC"} | options)


@pytest.mark.parametrize("name", READ)
def test_it_is_read(name):
    first, columns, options = READ[name]
    table = inspect(name, **options)
    assert table.attrs["rows_read"] == len(table) + sum(table.attrs["left_out"].values())
    assert table.pop("time")[0] == pd.Timestamp(first, tz="UTC")
    expected = pd.DataFrame({"site": "x"} | columns)
    pd.testing.assert_frame_equal(table, expected, check_dtype=False, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("concentration-file.txt", "Turn them into fluxes"),
        ("dotted-two-digit-year.csv", 'date_order = "ymd"'),
        ("doy-out-of-range.csv", "row 3, column 'DoY'"),
        ("egm4-no-year.dat", "no year"),
        ("lab-units.csv", "bulk density"),
        ("zip-called-not-utf8.82z", "LI-8250's raw file, a zip"),
    ],
)
def test_it_is_refused(name, message):
    with pytest.raises(SoilError, match=message):
        inspect(name)


def test_an_export_says_which_clock_was_assumed(read):
    text = (SAMPLES / "smart-chamber-summer-clock.txt").read_text()
    assert "standard time in America/New_York" in " ".join(read(text, timezone="America/New_York").attrs["notes"])
    table = read(text, timezone="America/New_York", toml='[inbox.files."*"]\nclock = "local"')
    assert table["time"][0] == pd.Timestamp("2023-07-12 13:30Z")


def test_a_loggers_port_is_chosen_by_editing_the_printed_lines(read):
    text = (SAMPLES / "zentra-port-cannot-be-chosen.csv").read_text()
    lines = "\n".join(doubt.split("\n\n")[1] for doubt in read(text).attrs["doubts"])
    assert read(text, toml=lines).attrs["doubts"] == []
    second = read(text, toml=lines.replace('\n"', '\n#"').replace('# "', '"'))
    assert second.iloc[0, 2:].tolist() == pytest.approx([16, 0.4])
