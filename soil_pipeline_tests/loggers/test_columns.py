import pytest

from soil_pipeline import SoilError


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


@pytest.mark.parametrize("name", ["SoilT_Max", "FCO2_R2", "CH4 flux", "flux_sd", "VWC_QC", "Rs", "Temp", "PTemp_C"])
def test_lookalikes_are_not_read(read, name):
    assert channels(read(one_row(f"{name};rain", "1;0"))) == {"precip": 0}


@pytest.mark.parametrize(
    ("names", "value"),
    [
        ("Soil temp 20 cm;Soil temp 2 cm;Soil temp (0.06 m)", 30),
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
        ("Soil moisture (kPa)", 30, "not a unit of volumetric soil moisture"),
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


def test_ports_are_mapped_to_sites_or_left_out(read):
    text = "time,Port#,flux\n" + "".join(f"2024-07-01 12:0{port},{port},{port}\n" for port in (1, 2, 3))
    table = read(text, toml='[inbox.files."*.csv".sites]\n1 = "south"\n2 = ""', site="NORTH")
    assert table[["site", "flux"]].to_numpy().tolist() == [["north", 3], ["south", 1]]
    assert table.attrs["left_out"] == {"not wanted": 1}
