import pytest

from soil_pipeline import SoilError
from soil_pipeline_tests.loggers.conftest import remedy

OTHER_QUANTITIES = [
    "Flux (nmol CH4 m-2 s-1)",
    "flux (W/m2)",
    "CO2 (ppm)",
    "Chamber air temp",
    "Soil temp (max)",
    "Tmax",
]


def one_row(names, cells):
    return f"time;{names}\n2024-07-01 12:00;{cells}\n"


def channels(table):
    return table.drop(columns=["site", "time"]).iloc[0].to_dict()


@pytest.mark.parametrize(
    ("name", "cell", "channel", "value"),
    [
        ("Soil Temperature (°F)", 68, "t_soil", 20),
        ("T_SOIL [K]", 293.15, "t_soil", 20),
        ("soil_temp_5cm_degC", 20, "t_soil", 20),
        ("TS_1", 20, "t_soil", 20),
        ("°C Soil Temperature", 20, "t_soil", 20),
        ("AirTC_Avg", 20, "t_air", 20),
        ("VWC (%)", 25, "theta_soil", 0.25),
        ("SWC", 25, "theta_soil", 0.25),
        ("SWC", 0.25, "theta_soil", 0.25),
        ("Water Content, m³/m³ (LGR S/N: 1, SEN S/N: 2)", 0.25, "theta_soil", 0.25),
        ("soil_moisture_m3_m-3", 0.25, "theta_soil", 0.25),
        ("Rain (in)", 1, "precip", 25.4),
        ("Solar radiation (W m-2)", 500, "ssrd", 500),
        ("FCO2", 2, "flux", 2),
        ("Rs (µmol CO₂ m⁻² s⁻¹)", 2, "flux", 2),
        ("flux (mg CO2 m-2 h-1)", 316.865, "flux", 2),
        ("CO2 flux (mg C/m2/hr)", 86.479, "flux", 2),
        ("flux_mgCO2-C_m-2_h-1", 86.479, "flux", 2),
        ("CO2-C flux (kg/ha/day)", 20.755, "flux", 2),
        ("Rs (Mg C ha-1 yr-1)", 7.5807, "flux", 2),
        ("CO2 emission, t CO2 ha-1 d-1", 0.076047, "flux", 2),
        ("flux [µmol+1s-1m-2]", 2, "flux", 2),
        ("flux (µg CO2 cm-2 h-1)", 31.6865, "flux", 2),
        ("SOC (Mg C/ha)", 50, "soc", 5000),
        ("Soil respiration [g C m^-2 d^-1]", 2.0755, "flux", 2),
    ],
)
def test_common_names_and_units(read, name, cell, channel, value):
    assert channels(read(one_row(name, cell))) == pytest.approx({channel: value}, rel=1e-4)


def test_units_may_have_a_row_of_their_own(read):
    table = read("Timestamp,SoilT,VWC\nyyyy-mm-dd,deg F,%\n2024-07-01 12:00,68,25\n")
    assert channels(table) == pytest.approx({"t_soil": 20, "theta_soil": 0.25})


def test_a_header_from_a_windows_spreadsheet_keeps_its_units(read):
    table = read(one_row("Soil temp (°F);Flux (µmol/m2/s)", "68;2").encode("cp1252"))
    assert channels(table) == pytest.approx({"t_soil": 20, "flux": 2})


@pytest.mark.parametrize(
    "name", ["SoilT_Max", "FCO2_R2", "CH4 flux", "flux_sd", "VWC_QC", "Rs", "Temp", "PTemp_C", *OTHER_QUANTITIES]
)
def test_lookalikes_are_not_read(read, name):
    assert channels(read(one_row(f"{name};rain", "1;0"))) == {"precip": 0}


@pytest.mark.parametrize(
    ("names", "value"),
    [
        ("Soil temp 20 cm;Soil temp 2 cm;Soil temp (0.06 m)", 30),
        ("Tsoil_1m;Tsoil_50mm;Tsoil_0.5m", 20),
        ("soil_temp_10-30cm;soil_temp_0_10cm;Soil temp (30 to 60 cm)", 20),
        ("Tsoil_5cm_1;Tsoil_5cm_2;Tsoil_20cm_1", 15),
        ("TS_3;TS_1;TS_2", 20),
        ("TS_1_1_1;TS_2_1_1;TS_1_2_1", 15),
    ],
)
def test_the_top_layer_is_read_and_its_replicates_are_averaged(read, names, value):
    assert channels(read(one_row(names, "10;20;30"))) == {"t_soil": value}


@pytest.mark.parametrize(
    ("name", "cell", "message"),
    [
        ("theta_soil", 25, "contradicts the unit m³/m³"),
        ("VWC (m3/m3)", 25, "would fit %"),
        ("VWC (%)", 0.25, "would fit m³/m³"),
        ("Soil temperature (°C)", 64, "would fit °F"),
        ("Soil temperature (°F)", 18, "would fit °C"),
        ("t_soil", 290, "would fit K"),
        ("flux", 300, "would fit mg CO2"),
        ("flux (mg m-2 h-1)", 300, "of CO2 or of C"),
    ],
)
def test_a_doubtful_unit_is_refused_until_the_printed_lines_are_pasted(read, name, cell, message):
    with pytest.raises(SoilError, match=message) as refusal:
        read(one_row(name, cell), name="plot [1].csv")
    lines = str(refusal.value).split("\n\n")[1]
    assert len(channels(read(one_row(name, cell), name="plot [1].csv", toml=lines))) == 1


def test_unknown_columns_are_mapped_by_editing_the_printed_lines(read):
    text = one_row("Probe(1,1);Probe(1,2) [F]", "2500;68")
    with pytest.raises(SoilError, match="no column that is known") as refusal:
        read(text)
    lines = str(refusal.value).split("\n\n")[1]
    lines = lines.replace('channel = ""', 'channel = "theta_soil", scale = 0.0004, offset = -0.7', 1)
    lines = lines.replace('channel = ""', 'channel = "t_soil"')
    assert channels(read(text, toml=lines)) == pytest.approx({"t_soil": 20, "theta_soil": 0.3})


def test_a_mass_is_offered_in_the_files_own_unit(read, refused):
    text = one_row("flux (kg ha-1 d-1)", "76.047")
    assert channels(read(text, toml=refused(text, "of CO2 or of C"))) == pytest.approx({"flux": 2}, rel=1e-4)


@pytest.mark.parametrize("name", ["Soil moisture (kPa)", "flux (lb/acre/day)"])
def test_no_unit_is_offered_for_one_that_is_not_understood(read, name):
    with pytest.raises(SoilError, match="not a unit") as refusal:
        read(one_row(name, 30))
    assert "soil.toml" not in str(refusal.value)


def test_a_column_may_give_each_rows_unit(read):
    table = read("time,flux,units\n2024-07-01,2,umol/m2/s\n2024-07-02,2.0755,g C m-2 d-1\n")
    assert table["flux"].tolist() == pytest.approx([2, 2], rel=1e-4)


def test_a_rate_of_rain_needs_its_interval(read, refused):
    text = one_row("Rain (mm/h)", 4)
    assert channels(read(text, toml=refused(text, "length of its interval"))) == {"precip": 2}
    assert read(text + "2024-07-01 12:15;4\n")["precip"].tolist() == [1, 1]


def test_lab_values_need_the_layer_and_the_density(read, refused):
    text = one_row("mbc (mg/kg);SOC (%)", "350;1.8")
    table = read(text, toml=refused(text, "depth and the bulk density"))
    assert channels(table) == pytest.approx({"mbc": 350e-6 * 1.3 * 30e4, "soc": 0.018 * 1.3 * 30e4})


@pytest.mark.parametrize(
    ("name", "cell"),
    [("VWC", 1.69), ("theta_soil", 1.69), ("Soil temp", 150), ("Soil temp", 85), ("SWC", -999), ("SWC (kPa)", 30)],
)
def test_a_bad_channel_costs_only_itself(read, name, cell):
    table = read(one_row(f"flux;{name}", f"2;{cell}") + f"2024-07-01 13:00;3;{cell}\n")
    assert table.dropna(axis=1).drop(columns=["site", "time"]).to_dict("list") == {"flux": [2, 3]}
    assert len(table.attrs["doubts"]) == 1


def test_a_dead_probe_gives_way_to_the_next(read):
    assert channels(read(one_row("Tsoil_5cm;Tsoil_10cm", "-999;12"))) == {"t_soil": 12}


def test_a_chambers_doubtful_probe_is_left_out_until_its_unit_is_stated(read):
    text = "Date_IV\tExp_Flux\tsoilp_m_IV\n2024-07-01 12:00\t2\t25\n"
    assert channels(table := read(text)) == {"flux": 2}
    assert channels(read(text, toml=remedy(table.attrs["doubts"][0]))) == {"flux": 2, "theta_soil": 0.25}


@pytest.mark.parametrize(
    ("names", "channel"), [("flux;FCO2", "flux"), ("flux_1;flux_2", "flux"), ("Soil temp;Soil temp", "t_soil")]
)
def test_columns_that_tie_are_merged_only_if_they_agree(read, refused, names, channel):
    assert channels(read(one_row(names, "4;4"))) == {channel: 4}
    lines = refused(text := one_row(names, "4;8"), "disagree")
    assert channels(read(text, toml=lines)) == {channel: 4}
    assert channels(read(text, toml=lines.replace('# "', '"'))) == {channel: 6}


def test_a_towers_flux_is_not_the_soils(read):
    assert channels(read(one_row("H;LE;co2_flux;Ta", "1;2;3;4"))) == {"t_air": 4}
    assert channels(read(one_row("H;LE;co2_flux;soil respiration", "1;2;3;4"))) == {"flux": 4}


def test_a_station_in_fahrenheit_is_asked_about_its_rain_too(read, refused):
    text = "date,tmin,tmax,rain\n2024-04-01,41,59,1\n"
    lines = refused(text, "would fit °F")
    assert channels(table := read(text, toml=lines)) == pytest.approx({"t_air": 10, "t_air_range": 10})
    assert read(text, toml=lines + remedy(table.attrs["doubts"][0]))["precip"].tolist() == pytest.approx([25.4])


@pytest.mark.parametrize("setting", ['columns."Probe 9" = { channel = "t_soil" }', 'port_column = "Probe 9"'])
def test_a_setting_that_matches_no_column_is_told(read, setting):
    table = read(one_row("Probe 1;flux", "1;2"), toml=f'[inbox.files."*"]\n{setting}')
    assert "'Probe 9', which this file lacks" in table.attrs["doubts"][0]


def test_a_misspelled_column_does_not_lose_its_calibration(read):
    with pytest.raises(SoilError, match='If "VWC_Avg" is meant'):
        read(one_row("VWC_Avg", 0.2), toml='[inbox.files."*".columns]\nVWC_Av = { channel = "theta_soil", scale = 2 }')


def test_a_pattern_that_matches_no_file_is_told(read):
    assert (
        "'*.dat' in soil.toml matches no" in read(one_row("flux", 1), toml='[inbox.files."*.dat"]').attrs["doubts"][0]
    )


def test_every_unread_column_is_listed(read):
    names = [f"other {letter}" for letter in "abcdefghijkl"]
    table = read(one_row(";".join(["flux", "DOY", *names]), ";".join("1" * 14)))
    assert all(f"'{name}'" in table.attrs["notes"][-1] for name in ["DOY", *names])


def test_ports_are_mapped_to_sites_or_left_out(read):
    text = "time,Port#,flux\n" + "".join(f"2024-07-01 12:0{port},{port},{port}\n" for port in (1, 2, 3))
    table = read(text, toml='[inbox.files."*.csv".sites]\n1 = "south"\n2 = ""', site="NORTH")
    assert table[["site", "flux"]].to_numpy().tolist() == [["north", 3], ["south", 1]]
    assert table.attrs["left_out"] == {"not wanted": 1}
