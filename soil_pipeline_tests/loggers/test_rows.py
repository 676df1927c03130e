"""Rows are merged only when they measure the same thing."""

import io

import pandas as pd
import pytest

from soil_pipeline import SoilError
from soil_pipeline_tests.loggers.conftest import remedy


def at_noon(names, *rows):
    return f"time,{names}\n" + "".join(f"2024-07-01 12:00,{row}\n" for row in rows)


def daily(names, *rows):
    return f"time,{names}\n" + "".join(f"2024-07-{day:02} 12:00,{row}\n" for day, row in enumerate(rows, 1))


def workbook(**sheets):
    with pd.ExcelWriter(content := io.BytesIO()) as book:
        for name, text in sheets.items():
            pd.read_csv(io.StringIO(text)).to_excel(book, sheet_name=name, index=False)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "labels"),
    [("Gas", "CO₂ CH₄"), ("species", "co2_dry N2O"), ("what", "CO2_flux CH4_flux"), ("type", "Rs NEE")],
)
def test_only_the_rows_of_co2_are_read(read, name, labels):
    ours, other = labels.split()
    table = read(daily(f"{name},flux", f"{other},-1", f"{ours},4"))
    assert (table["flux"].tolist(), table.attrs["left_out"]) == ([4], {"another gas": 1})


@pytest.mark.parametrize(
    ("name", "depths"),
    [
        ("Depth (m)", "0.5 0.05"),
        ("depth", "-0.5 -0.05"),
        ("Depth", "30-60 0-10"),
        ("sensor depth", "1m 2in"),
        ("depth_mm", "5 50"),
    ],
)
def test_only_the_nearest_depth_is_read(read, name, depths):
    other, ours = depths.split()
    table = read(at_noon(f"{name},t_soil", f"{other},10", f"{ours},20"))
    assert (table["t_soil"].tolist(), table.attrs["left_out"]) == ([20], {"another depth": 1})


def test_each_site_and_channel_has_its_own_nearest_depth(read):
    table = read(at_noon("site,depth,t_soil,vwc,rain", "a,5,20,,1", "a,10,18,0.2,1", "a,50,9,0.4,1", "b,50,8,0.3,"))
    assert table.groupby("site")[["t_soil", "theta_soil"]].mean().round(3).to_numpy().ravel() == pytest.approx(
        [20, 0.2, 8, 0.3]
    )
    assert "from 50 cm deep, far from" in table.attrs["doubts"][0]


def test_a_profile_in_local_time_survives_the_repeated_hour(read):
    hours = pd.date_range("2024-10-26 23:00", periods=4, freq="h", tz="UTC")
    rows = [
        f"{hour.tz_convert('Europe/Berlin'):%F %R},{depth},{n}\n"
        for n, hour in enumerate(hours)
        for depth in (5, 20, 50)
    ]
    assert read("time,depth,t_soil\n" + "".join(rows), timezone="Europe/Berlin")["time"].tolist() == hours.tolist()


def test_a_column_that_tells_rows_apart_is_asked_about(read, refused):
    text = at_noon("Obs#,horizon,flux", "1,O,4", "2,A,2")
    lines = refused(text, "column 'horizon' tells them apart")
    assert read(text, toml=lines)["flux"].tolist() == [4]
    for key, column in (("port", "collar"), ("treatment", "site"), ("plot", "collar")):
        other = lines.replace("rows =", "# rows =").replace(f"# {key}_column", f"{key}_column")
        assert read(text, toml=other)[column].nunique() == 2


def test_mapping_a_long_tables_values_does_not_average_its_variables(read, refused):
    text = at_noon("variable,value", "soil,20", "air,30")
    lines = refused(text, "no column that is known").replace(
        '"value" = { channel = ""', '"value" = { channel = "t_soil"'
    )
    assert read(text, toml=lines + refused(text, "tells them apart", toml=lines))["t_soil"].tolist() == [20]


def test_replicates_are_not_asked_about(read):
    rows = [f"2024-07-0{day},{day}{n},{50 + day + n / 10},{n}\n" for day in range(1, 5) for n in (1, 2)]
    assert len(read("date,record,humidity,flux\n" + "".join(rows))) == 8


def test_sheets_that_run_side_by_side_are_asked_about(read, refused):
    book = workbook(top=daily("t_soil", 20, 21), deep=daily("t_soil", 10, 11), CH4=daily("flux", -1))
    lines = refused(book, "sheets 'top' and 'deep'", name="a.xlsx")
    assert read(book, name="a.xlsx", toml=lines).iloc[:, 2:].to_dict("list") == {"t_soil": [20, 21]}
    later = daily("t_soil", 10).replace("-07-", "-08-")
    assert len(read(workbook(July=daily("t_soil", 20), August=later), name="a.xlsx")) == 2


@pytest.mark.parametrize(
    ("names", "good", "bad"),
    [
        ("QC", "ok", "leak"),
        ("Error", "FALSE", "TRUE"),
        ("flux_flag", "", "Chamber never closed"),
        ("R²", "0.99", "0.1"),
        ("CH4_R2,R2_CO2", "0.01,0.9", "0.99,-2"),
    ],
)
def test_a_bad_closure_is_left_out(read, names, good, bad):
    table = read(daily(f"flux,{names}", f"3,{good}", f"9,{bad}", f"4,{good}"))
    assert (table["flux"].tolist(), sum(table.attrs["left_out"].values())) == ([3, 4], 1)


def test_a_small_flux_may_fit_poorly_and_a_bad_closure_keeps_its_probes(read):
    table = read(daily("flux,r2,t_soil", "0.1,0.02,1", "9,0.3,2"))
    assert table["flux"].isna().tolist() == [False, True] and table["t_soil"].tolist() == [1, 2]


def test_a_mark_that_most_closures_have_is_no_fault(read):
    table = read(text := daily("flux,quality", "3,1", "4,1", "9,0"))
    assert len(table) == 3
    assert read(text, toml=remedy(table.attrs["doubts"][0]))["flux"].tolist() == [3, 4]


def test_a_filter_that_matches_no_row_is_refused(read):
    with pytest.raises(SoilError, match="no row whose 'kind' is 'c'"):
        read(daily("kind,flux", "a,1", "b,2"), toml='[inbox.files."*"]\nrows = { kind = "c" }')
