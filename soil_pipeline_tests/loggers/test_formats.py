import json
from datetime import date, time

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import soil_pipeline
from soil_pipeline import SoilError
from soil_pipeline_tests.homes import command, readings
from soil_pipeline_tests.loggers.conftest import remedy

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
        (LI8100, "17:00", {"flux": 2.5, "collar": "3"}),
        (LI8250, "05:02:25", {"flux": 2.5, "collar": "3"}),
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


def first_row(table):
    row = table.iloc[0].drop("site").dropna().to_dict()
    return row | {"time": f"{row['time']:%F %R}"}


def smart_chamber(*headers):
    closure = {"summary": {"soilp_t": [9999], "soil_t": [17]}, "footer": {"fluxes": [{"name": "co2", "F_o": 4}]}}
    reps = {f"REP_{n}": closure | {"header": header | {"TimeZone": "US/Pacific"}} for n, header in enumerate(headers)}
    return json.dumps({"datasets": [{"03": {"reps": reps}}]})


OPEN_METEO = (
    "latitude,longitude,elevation,utc_offset_seconds,timezone,timezone_abbreviation\n1,2,3,7200,Europe/Oslo,CEST\n"
)
USCRN = (
    "53131 20240701 1300 20240701 0800 3 -111.17 32.24 20 21.5 22 19 1.2 300 0"
    + " 0" * 13
    + " -99.000 0.2 0 0 0 25 0 0 0 0"
)
FORMATS = {
    "two gases.81x": (
        "LI-8100:\t0\nFile Name:\t18\nInstrument Name:\tSmartChamber\nPort#:\nLabel:\nGps_time:\t1719849601\n"
        "Type\tEtime\tDate\tsoilp_m\n1\t0\t2024-07-01 12:00:00\t0.2\n2\t0\t2024-07-01 12:01:00\t0.2\n"
        "GasColumnID:\tch4\tco2\nExp_Flux:\t-1\t3\n",
        {"time": "2024-07-01 16:00", "flux": 3, "theta_soil": 0.2, "collar": "18"},
    ),
    "methane first.txt": (
        "Date_IV\tGasColumnID\tExp_Flux\tGasColumnID[2]\tExp_Flux[2]\n2024-01-01 12:00\tch4\t-1\tco2\t3\n",
        {"time": "2024-01-01 17:00", "flux": 3},
    ),
    "gps.json": (
        smart_chamber(
            {"Date": "2024-07-01 12:00:00", "gps_time": 0}, {"Date": "2024-07-01 12:02:00", "gps_time": 1719849720}
        ),
        {"time": "2024-07-01 16:00", "flux": 4, "t_soil": 17, "collar": "3"},
    ),
    "soilfluxpro.csv": (
        "LI-8200,LI-8200,FLUX_LI-7810,FLUX_LI-7810,FLUX_LI-7810,CHAMBER,CHAMBER,CHAMBER\n"
        "DATE_TIME initial_value,LABEL,FCH4_DRY,FCO2_DRY LIN,FCO2_DRY,TA mean,TS_1 initial_value,TS_2 initial_value\n"
        "[YYYY-MM-DD HH:MM:SS],[#],[nmol+1m-2s-1],[umol+1m-2s-1],[umol+1m-2s-1],[C],[C],[C]\n"
        "2024-01-01 12:00:00,A1,-1,2,3,30,9999,8\n",
        {"time": "2024-01-01 17:00", "flux": 3, "t_soil": 8, "collar": "A1"},
    ),
    "tms.csv": (
        "0;31.10.2013 11:45;4;9,625;10;12;1800;202;0;\n",
        {"time": "2013-10-31 11:45", "t_soil": 9.625, "theta_soil": 0.248},
    ),
    "zentra.csv": (
        "z6-1,Port1,Port2,Port2\n# Records: 1,ATMOS 41,TEROS 12,TEROS 12\n"
        "Timestamps, degree_C Air Temperature, m3/m3 Water Content, degree_C Soil Temperature\n"
        "01/20/2024 12:00:00 PM,3,0.3,5\n",
        {"time": "2024-01-20 17:00", "t_air": 3, "theta_soil": 0.3, "t_soil": 5},
    ),
    "open-meteo.csv": (
        OPEN_METEO
        + "\ntime,temperature_2m (°F),soil_temperature_18cm (°F),soil_temperature_6cm (°F)\n2024-01-01T12:00,50,32,41\n"
        "2024-01-01T13:00,50,32,41\n\ntime,precipitation_sum (mm)\n2024-01-01,3\n",
        {"time": "2024-01-01 10:00", "t_air": 10, "t_soil": 5},
    ),
    "open-meteo daily.csv": (
        OPEN_METEO + "\ntime,temperature_2m_max (°C),temperature_2m_min (°C),shortwave_radiation_sum (MJ/m²)\n"
        "2024-07-01,20,10,17.28\n2024-07-02,20,10,17.28\n",
        {"time": "2024-06-30 22:00", "t_air": 15, "t_air_range": 10, "ssrd": 200},
    ),
    "open-meteo.json": (
        '{"utc_offset_seconds": -3600, "hourly_units": {"time": "iso8601", "rain": "inch"},'
        '"hourly": {"time": ["2024-01-01T12:00"], "rain": [1]}}',
        {"time": "2024-01-01 13:00", "precip": 25.4},
    ),
    "ess-dive.csv": (
        "Chamber_ID,Timestamp_Begin,Timestamp_End,Flux_CO2,Flux_CH4,Flux_SE_CO2,Tair,Tair_Amb,T15,T5,SM5,Precip_Amb\n"
        "a,20240101120000,20240101120200,2,-1,0.1,30,3,7,5,0.3,1\n",
        {"time": "2024-01-01 17:00", "flux": 2, "t_air": 3, "t_soil": 5, "theta_soil": 0.3, "precip": 1, "collar": "a"},
    ),
    "ghcn standard.csv": (
        "STATION,DATE,PRCP,TMAX,TMIN\nUS1,2024-01-01,0.25,41,23\n",
        {"time": "2024-01-01 05:00", "t_air": 0, "t_air_range": 10, "precip": 6.35},
    ),
    "ghcn tenths.csv": (
        'STATION,DATE,PRCP,PRCP_ATTRIBUTES,TMAX,TMIN\nUS1,2024-01-01,"   25",",,7","   40","  -20"\n',
        {"time": "2024-01-01 05:00", "t_air": 1, "t_air_range": 6, "precip": 2.5},
    ),
    "gsod.csv": (
        "STATION,DATE,TEMP,MAX,MIN,PRCP\n1,2024-01-01,33.8,41,23,99.99\n",
        {"time": "2024-01-01 05:00", "t_air": 1, "t_air_range": 10},
    ),
    "canada.csv": (
        "Date/Time,Year,Month,Day,Max Temp (°C),Min Temp (°C),Mean Temp (°C),Total Rain (mm),Total Precip (mm)\n"
        "2024-01-01,2024,01,01,4,-2,0.5,1,3\n",
        {"time": "2024-01-01 05:00", "t_air": 0.5, "t_air_range": 6, "precip": 3},
    ),
    "dwd.txt": (
        "STATIONS_ID;MESS_DATUM; RSK; TMK; TXK; TNK;eor\n 44;20240101;-999; 1.5; 4.0; -2.0;eor\n",
        {"time": "2024-01-01 05:00", "t_air": 1.5, "t_air_range": 6},
    ),
    "power.csv": (
        "-BEGIN HEADER-\nDates (month/day/year): 01/01/2024 through 01/02/2024\n-END HEADER-\n"
        "YEAR,MO,DY,T2M,T2M_MAX,T2M_MIN,PRECTOTCORR\n2024,1,1,1.5,4,-2,3\n",
        {"time": "2024-01-01 05:00", "t_air": 1.5, "t_air_range": 6, "precip": 3},
    ),
    "uscrn.txt": (
        f"{USCRN}\n{USCRN.replace('1300', '1400')}\n",
        {"time": "2024-07-01 12:00", "t_air": 21.5, "precip": 1.2, "ssrd": 300, "theta_soil": 0.2, "t_soil": 25},
    ),
    "N_N_S_ts_0.050000_0.050000_probe_2024_2024.stm": (
        "2024/01/01 00:00 2024/01/01 00:00 N N S 45.0 5.0 300.00 0.05 0.05 90.0 C02 M\n"
        "2024/01/01 01:00 2024/01/01 01:00 N N S 45.0 5.0 300.00 0.05 0.05 4.5 G M\n",
        {"time": "2024-01-01 01:00", "t_soil": 4.5},
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_needs_no_mapping(read, name):
    text, expected = FORMATS[name]
    assert first_row(read(text, name=name, timezone=NEW_YORK)) == pytest.approx(expected, abs=1e-4)


def test_a_chamber_that_kept_its_factorys_zone_is_doubted_and_can_be_overruled(read):
    text = smart_chamber({"Date": "2024-07-01 12:00:00"})
    table = read(text, timezone=NEW_YORK)
    assert first_row(table)["time"] == "2024-07-01 19:00"
    assert first_row(read(text, timezone=NEW_YORK, toml=remedy(table.attrs["doubts"][0])))["time"] == "2024-07-01 16:00"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"time": 1}]', "is JSON, but neither"),
        ('{"datasets": [', "damaged or cut short"),
        ('{"datasets": [3]}', "does not go on like one"),
        (b"\xd0\xcf\x11\xe0", "Save it as .xlsx"),
        ("DATE TIME CO2_dry\n2024-07-01 12:00:00 420\n", "spaces between its columns"),
        ("DATE,TIME,CO2,CH4\n,,ppm,ppb\n2024-07-01,12:00:00,420,2000\n", "Turn them into fluxes"),
        ("Tag(M3),Date,Time,Plot_No,CO2\nM3,21/06/23,09:00:01,2,420\n", "Turn them into fluxes"),
        ("a,b\n1,2\n", "has no column 'time'"),
    ],
)
def test_what_no_setting_can_mend_is_offered_none(read, content, message):
    with pytest.raises(SoilError, match=message) as refusal:
        read(content)
    assert "soil.toml" not in str(refusal.value)


def test_a_table_without_a_header_keeps_its_first_row(read, refused):
    text = "2024-07-01,12:00,20.5,3\n2024-07-01,13:00,21,3\n"
    lines = refused(text, '"column 3"').replace('channel = ""', 'channel = "t_soil"', 1)
    assert read(text, toml=lines)["t_soil"].tolist() == [20.5, 21]


def test_joined_downloads_must_have_the_same_columns(read):
    with pytest.raises(SoilError, match="row 3 starts a table with other columns"):
        read("time,t_soil,t_air\n2024-07-01 12:00,1,2\ntime,t_air,t_soil\n2024-07-01 13:00,2,1\n")


def test_a_smart_chambers_own_file_and_its_export_agree(real_data):
    own, export = (
        soil_pipeline.inspect(real_data / "loggers" / name, "a", NEW_YORK)
        for name in ("smart_chamber.json", "smart_chamber_summary.txt")
    )
    assert (export["time"] - own["time"]).between(pd.Timedelta(0), pd.Timedelta(minutes=2)).all()
    assert own.attrs["masked"]["flux poor fit"] == 2  # The export has no R².
    export["flux"] = export["flux"].where(own["flux"].notna())
    pd.testing.assert_frame_equal(own.drop(columns="time"), export.drop(columns="time"), atol=1e-3)


def test_the_command_prints_a_trace_table_that_reads_back(read, tmp_path):
    table = read(LI8250, site="=north")
    printed = command("inspect", tmp_path / "logger.csv", "--site", "=north", "--timezone", "UTC")
    assert "1 rows read" in printed.stderr
    pd.testing.assert_frame_equal(read(printed.stdout, timezone=NEW_YORK), table)


@pytest.mark.parametrize(
    ("name", "rows", "first", "values"),
    [
        ("li8100_salt.81x", 7, "2019-02-24 19:07:30", {"t_soil": 5.117, "theta_soil": 0.406, "flux": 0.68}),
        ("li8100_two_gases.81x", 60, "2019-11-15 15:10:50", {"t_soil": 10.1, "theta_soil": 0.176, "flux": 1.65875}),
        ("eosfd.csv", 57, "2018-09-28 21:30", {"flux": 8.03}),
        ("egm4.dat", 1, "2019-08-04 19:05", {"flux": 4.418288}),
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
    table = soil_pipeline.inspect(real_data / "loggers" / name, timezone=NEW_YORK, year=2019)
    assert (len(table), table["time"][0]) == (rows, pd.Timestamp(first, tz="UTC"))
    assert table.select_dtypes("number").iloc[0].dropna().to_dict() == pytest.approx(values)
