import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soil_pipeline import SoilError
from soil_pipeline.export import write_table
from soil_pipeline.tables import numbers, read_table, times
from soil_pipeline.tables.sheets import open_sheets


def saved(tmp_path, text):
    (tmp_path / "table.csv").write_bytes(text.encode())
    return tmp_path / "table.csv"


@pytest.mark.parametrize("required", [(), ("site", "clay_pct")])
@pytest.mark.parametrize(
    "text",
    [
        "site,clay_pct,soc\nMüller,12.125,1234.5\nNA,-9999,7",
        "\ufeffSite;Clay Pct;SOC\r\nMüller;12,125;1.234,5\r\n;;\r\nNA;NAN;7\r\n",
        "Plots, north field\n\nsite\tclay_pct\tsoc\nMüller\t12,125\t1234,5\n   \nNA\t\t7\n",
        '# Exported: today, by me, for you, again\nsite, clay_pct, soc\nMüller, 12.125,"1,234.5"\n# a note\nNA, n/a, 7',
        "sep=,\rsite,clay_pct,soc\r,%,g/m2\rMüller,12.125,1234.5,\rNA,-9999.00,7,\r",
        "site,soc,clay_pct\nMüller,1234.5,12.125\nNA,7\n",
    ],
)
def test_every_way_of_saving_gives_the_same_table(tmp_path, text, required):
    table = read_table(saved(tmp_path, text), required)
    assert table["site"].tolist() == ["Müller", "NA"]
    assert numbers(table["clay_pct"], "file").fillna(0).tolist() == [12.125, 0]
    assert numbers(table["soc"], "file").tolist() == [1234.5, 7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\na,b\n1,2\n\n3\n4,x\n", "row 7, column 'b': 'x' is not a number"),
        ('a,b\n1,"1,234"\n', "decimal comma or a thousands comma"),
        ("a,b\n1,2\n1,2\n1,2,5\n", "row 4 has more cells"),
        ("a,b\n1,2,5\n1,2,5\n", "row 2 has more cells"),
        ("a,b,B\n1,2,3\n", "'b' twice"),
        ("", "is empty"),
        ("a\0,\0b\0", "not UTF-8"),
    ],
)
def test_mistakes_name_their_place(tmp_path, text, message):
    with pytest.raises(SoilError, match=message):
        numbers(read_table(saved(tmp_path, text))["b"], "file")


def test_a_header_alone_is_an_empty_table(tmp_path):
    assert read_table(saved(tmp_path, "site,Lat\n"), keep_case=True).columns.tolist() == ["site", "Lat"]


def test_a_workbook_s_table_may_be_on_any_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    data = book.create_sheet("Data")
    for row in [[], [None, "site", "lat"], [None, 7, 45.5]]:
        data.append(row)
    book.save(tmp_path / "book.xlsx")
    assert read_table(tmp_path / "book.xlsx").to_dict("index") == {3: {"site": "7", "lat": "45.5"}}


def test_packed_files_are_measured_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", "0" * 2_000_000)
    pd.DataFrame({"a": [0] * 200_000}).to_parquet(tmp_path / "rows.parquet")
    sparse = openpyxl.Workbook()
    sparse.active["XFD1"] = sparse.active["XFD2"] = 0
    sparse.save(tmp_path / "sparse.xlsx")
    for name in ("book.xlsx", "rows.parquet", "sparse.xlsx"):
        with pytest.raises(SoilError, match="the limit is 1 MB"):
            open_sheets(tmp_path / name, max_mb=1)


@given(st.lists(st.text("ab=+-@'\",;|<ü1", min_size=1, max_size=6), min_size=1, max_size=5))
def test_what_we_export_reads_back(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("export") / "out.csv"
    written = pd.DataFrame({"site": names, "time": pd.date_range("2024-03-31", periods=len(names), tz="UTC")})
    write_table(written, path)
    table = read_table(path, ["site", "time"])
    assert table["site"].tolist() == names
    read = times(table["time"], pd.Series("Asia/Tokyo", table.index), path)
    assert read.dt.tz_localize("UTC").tolist() == written["time"].tolist()
