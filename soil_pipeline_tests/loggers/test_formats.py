from datetime import date, time

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import soil_pipeline
from soil_pipeline import SoilError
from soil_pipeline_tests.homes import command, readings

NEW_YORK = "America/New_York"
TOA5 = """"TOA5","station","CR1000","1","OS","CPU:soil.CR1","1","Table30"
"TIMESTAMP","RECORD","SoilT_Avg","VWC_Avg"
"TS","RN","Deg C","m^3/m^3"
"","","Avg","Avg"
"2024-07-01 12:00:00",1,20.5,"NAN"
"2024-07-01 12:30:00",2,21,0.25
"""
LI8100 = """LI-8100:\t0\nPort#:\t3\nV2 Info:\t3\tM=1\tB=0\tSM\nV3 Info:\t3\ta=1\tTHERM\nV4 Info:\t3\tM=1\tSM
Type\tEtime\tDate\tTcham\tV2\tV3\tV4
1\t-1\t2024-07-01 11:59:59\t30\t0.2\t20\t0
1\t0\t2024-07-01 12:00:00\t30\t0.2\t20\t0
2\t0\t2024-07-01 12:02:00\t30\t0.25\t21\t0
Exp_Flux:\t2.5\nLin_Flux:\t2.0\n\nLI-8100:\t0\nPort#:\t4
"""
LI8250 = """LI-8250,LI-8250,LI-8250,CHAMBER,FLUX_LI-870,CHAMBER,CHAMBER
DATE,TIME,PORT,TA,FCO2,SWC_1,TS_1
[YYYYMMDD],[HHMMSS],[#],[C],[umol+1m-2s-1],[m+3m-3],[C]
20240701,000225,3,30,2.5,0.25,21
"""
AMERIFLUX = """# Site: US-Xyz\n# Version: 1-1
TIMESTAMP_START,TIMESTAMP_END,FC,TS_PI_F_1_1_1,TS_1_1_1,TS_1_2_1,SWC_F_1,P
202407011200,202407011230,5,22,21,15,25,-9999
"""


@pytest.mark.parametrize(
    ("text", "moment", "others"),
    [
        (TOA5, "17:00", {}),
        (TOA5.replace('"Avg","Avg"', '"Smp","Smp"'), "17:30", {}),
        (LI8100, "17:00", {"flux": 2.5, "port": "3"}),
        (LI8250, "05:02:25", {"flux": 2.5, "port": "3"}),
        (AMERIFLUX, "17:00", {"site": "US-Xyz"}),
    ],
)
def test_instruments_keep_standard_time(read, text, moment, others):
    last = read(text, timezone=NEW_YORK).iloc[-1].dropna().to_dict()
    expected = {"site": "logger", "time": pd.Timestamp(f"2024-07-01 {moment}Z"), "t_soil": 21, "theta_soil": 0.25}
    assert last == expected | others


def test_a_setting_puts_an_instrument_on_local_time(read):
    table = read(TOA5, timezone=NEW_YORK, toml='[inbox.files."*"]\nclock = "local"\ninterval_minutes = 10')
    assert table["time"].iloc[0] == pd.Timestamp("2024-07-01 15:50Z")


def test_downloads_joined_end_to_end_count_once_and_a_broken_row_not_at_all(read):
    table = read(TOA5 + TOA5 + '"2024-07-01 13:00:00",3,2')
    assert table["t_soil"].tolist() == [20.5, 21]
    assert table.attrs["left_out"] == {"cut short": 1, "repeated": 2}


def test_a_workbook_may_have_a_sheet_for_each_site(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Chamber visits, 2024"])
    for site, flux in [("south", 2), ("north", 3)]:
        sheet = book.create_sheet(site)
        for row in [["Visits"], [], ["Date", "Time", "Flux"], [date(2024, 7, 1), time(10, 30), flux]]:
            sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    table = read((tmp_path / "book.xlsx").read_bytes(), name="visits.XLSX", toml="")
    moment = pd.Timestamp("2024-07-01 10:30Z")
    assert table.to_numpy().tolist() == [["north", moment, 3], ["south", moment, 2]]


@given(
    separator=st.sampled_from(",;\t"),
    spelling=st.sampled_from(["%Y-%m-%dT%H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M:%S"]),
    missing=st.sampled_from(["", "NAN", "-9999"]),
    title=st.sampled_from(["", "\ufeff", "Field 7, north\n\n", "Date,2024-01-01\nSite,a\n"]),
    seed=st.integers(0, 9),
)
def test_an_untidy_file_reads_like_a_clean_one(tmp_path_factory, separator, spelling, missing, title, seed):
    path, clean = tmp_path_factory.mktemp("untidy") / "a.csv", readings("a", days=1).round({"t_soil": 3, "flux": 2})
    clean.loc[seed, "flux"] = None
    options = {"sep": separator, "decimal": "." if separator == "," else ",", "na_rep": missing, "index": False}
    untidy = clean.sample(frac=1, random_state=seed).rename(columns=str.upper).to_csv(date_format=spelling, **options)
    path.write_text(title + untidy.replace("\n", "\n\n", 3), encoding="utf-8")
    table = soil_pipeline.inspect(path, timezone="UTC")
    pd.testing.assert_frame_equal(table.assign(time=table["time"].dt.tz_convert(None)), clean, check_dtype=False)


@given(
    st.sampled_from([TOA5, LI8100, LI8250, AMERIFLUX]), st.integers(0, 250), st.integers(0, 300), st.binary(max_size=3)
)
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path_factory, text, start, length, junk):
    path = tmp_path_factory.mktemp("damaged") / "damaged.dat"
    path.write_bytes(text.encode()[:start] + junk + text.encode()[start + length :])
    try:
        assert soil_pipeline.inspect(path, timezone="UTC")["time"].notna().all()
    except SoilError as refusal:
        assert "damaged.dat" in str(refusal)


def test_the_command_prints_a_trace_table_that_reads_back(read, tmp_path):
    table = read(LI8250, site="=north")
    printed = command("inspect", tmp_path / "logger.csv", "--site", "=north", "--timezone", "UTC")
    assert "1 rows read" in printed.stderr
    pd.testing.assert_frame_equal(read(printed.stdout, timezone=NEW_YORK), table)


@pytest.mark.parametrize(
    ("name", "rows", "first", "values"),
    [
        ("li8100_salt.81x", 7, "2019-02-24 19:07:30", {"t_soil": 5.117, "theta_soil": 0.406, "flux": 0.68}),
        ("li8100_summary_export.txt", 1000, "2021-07-23 22:13:44", {"flux": 6.4}),
        ("li8250_20210813_dense_summary.csv", 192, "2021-08-13 04:38:39", {"t_soil": 25.6, "theta_soil": 0.318}),
        ("toa5_climavue_edited.dat", 350, "2023-06-22 14:00", {"t_air": 21.38, "ssrd": 191.7, "precip": 0}),
        ("toa5_climavue_nan_short.dat", 6, "2023-06-07 04:45", {}),
        (
            "AMF_US-CRT_BASE_HH_2-5.csv",
            96,
            "2011-01-01 05:00",
            {"t_soil": 3.299253, "theta_soil": 0.4513234, "t_air": 11.17954, "ssrd": 0, "precip": 0},
        ),
    ],
)
def test_real_files(real_data, name, rows, first, values):
    table = soil_pipeline.inspect(real_data / "loggers" / name, timezone=NEW_YORK)
    assert (len(table), table["time"][0]) == (rows, pd.Timestamp(first, tz="UTC"))
    assert table.select_dtypes("number").iloc[0].dropna().to_dict() == pytest.approx(values)
