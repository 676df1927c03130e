"""Observed cells come back as they went in."""

import csv
import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from soil_pipeline import SoilError, fill_table, train_soilformer
from soil_pipeline.soilformer.generated import generated_table

ROWS = 4
AWKWARD = ["NA", "N/A", "null", "nan", "None", "-", "#N/A", "01003", "1E5", "1.10", "+1", "TRUE", "=1+1", 'a,"b"', "é"]


def columns_of(cells):
    return st.lists(st.none() | cells, min_size=ROWS, max_size=ROWS)


words = columns_of(st.sampled_from(AWKWARD) | st.text("01E.-=@aN", min_size=1, max_size=5))
numbers = columns_of(st.floats(0.001, 99))


def write(columns, path):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    if path.suffix == ".parquet":
        pa.parquet.write_table(pa.table(columns), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cell in (cell for row in book.active for cell in row if isinstance(cell.value, str)):
            cell.data_type = "s"
        book.save(path)
    return path


def read(path):
    """Each column's cells, by other means than the product's. A CSV file's guard against formulas is taken off."""
    if path.suffix == ".parquet":
        return pa.parquet.read_table(path).to_pydict()
    if path.suffix == ".csv":
        with path.open(newline="", encoding="utf-8") as file:
            rows = [[cell.removeprefix("'") or None for cell in row] for row in csv.reader(file)]
    else:
        rows = openpyxl.load_workbook(path, data_only=True).active.values  # A formula would read as a blank.
    return {name: cells for name, *cells in zip(*rows, strict=True)}


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
@settings(max_examples=20, phases=[Phase.generate])
@given(remark=words, land_cover=words, lat=numbers, cec=numbers)
def test_any_observed_cell(model, tmp_path_factory, ending, **columns):
    folder = tmp_path_factory.mktemp("cells")
    source = write({"ph_h2o": [6.5] * ROWS, **columns}, folder / f"in.{ending}")
    fill_table(source, model, folder / f"out.{ending}")
    before, after = read(source), read(folder / f"out.{ending}")
    for name, cells in before.items():
        assert [new for old, new in zip(cells, after[name], strict=True) if old is not None] == [
            old for old in cells if old is not None
        ]
    assert None not in after["cec"] + after["land_cover"]


@pytest.mark.parametrize("source", ["csv", "xlsx", "parquet"])
def test_codes_that_the_model_learned_from(tmp_path, source):
    table = generated_table(24)[["site", "clay", "cec"]]
    codes = {"region": ["NA", "EU", "AS"], "county": ["01003", "20161", "01005"], "batch": ["1E5", "2E3", "1E4"]}
    codes = {name: np.array(values)[table.index // 3 % 3].tolist() for name, values in codes.items()}
    path = write(table.astype(object).where(table.notna(), None).to_dict("list") | codes, tmp_path / f"in.{source}")
    train_soilformer(path, tmp_path / "model", members=1, steps=1)
    for ending in ("csv", "xlsx", "parquet"):
        filled = fill_table(path, tmp_path / "model", out := tmp_path / f"out.{ending}", columns=[*codes, "clay"])
        assert filled[list(codes)].to_dict("list") == codes == {name: read(out)[name] for name in codes}


def test_a_csv_file_keeps_its_spelling_and_its_unnamed_column(model, tmp_path):
    (tmp_path / "in.csv").write_text(",cec,ph_h2o,lat,note\nr1,12.50,1.0E+01,NA,=A1\nr2,NA,6,41.10,-\n")
    filled = fill_table(tmp_path / "in.csv", model, tmp_path / "out.csv", columns=["cec", "ph_h2o"])
    first, second = (line.split(",")[:5] for line in (tmp_path / "out.csv").read_text().splitlines()[1:])
    assert first == ["r1", "12.50", "1.0E+01", "NA", "'=A1"]
    assert second == ["r2", str(filled.at[1, "cec"]), "6", "41.10", "-"]
    assert filled[["cec", "ph_h2o", "lat"]].dtypes.eq(float).all()


@pytest.mark.parametrize(("blank", "is_filled"), [("NA", True), ("", False)])
def test_na_among_words_is_a_blank_where_the_numbers_use_it_so(model, tmp_path, blank, is_filled):
    (tmp_path / "in.csv").write_text(f"land_cover,zone,clay,cec\nNA,NA,20,{blank}\nforest,EU,30,12\n")
    filled = fill_table(tmp_path / "in.csv", model)
    assert (filled.at[0, "land_cover"] != "NA") == is_filled
    assert filled.at[0, "zone"] == "NA"


@pytest.mark.parametrize("ending", ["xlsx", "parquet"])
def test_types_are_kept(model, tmp_path, ending):
    taken = datetime.datetime(2021, 5, 3)
    barcode = 2**53 + 1 if ending == "parquet" else 7
    columns = {"cec": [9.5, 3.0], "barcode": [barcode, None], "taken": [taken, None], "tilled": [True, None]}
    fill_table(write(columns, tmp_path / f"in.{ending}"), model, tmp_path / f"out.{ending}")
    after = read(tmp_path / f"out.{ending}")
    assert (after["barcode"], after["taken"]) == ([barcode, None], [taken, None])
    assert after["tilled"][0] is True and isinstance(after["tilled"][1], bool)


def test_a_workbooks_column_of_words_and_numbers(model, tmp_path):
    source = write({"cec": [9.5, "NA", 4], "lab": [12, "12", " 'x "]}, tmp_path / "in.xlsx")
    for ending, cells in {"xlsx": [12, "12", " 'x "], "parquet": ["12", "12", " 'x "]}.items():
        fill_table(source, model, tmp_path / f"out.{ending}", from_context=True)
        after = read(tmp_path / f"out.{ending}")
        assert after["lab"] == cells and after["cec"][1] > 0


def test_a_data_frame_keeps_its_types_and_is_left_as_it_was(model):
    table = generated_table(4).astype({"land_cover": "category", "top": "Int64"}).rename(index="row {}".format)
    table.loc["row 0":"row 2", "land_cover"] = None
    before, filled = table.copy(), fill_table(table, model)
    assert filled["land_cover"].notna().all()
    assert filled[["land_cover", "top"]].dtypes.astype(str).tolist() == ["category", "Int64"]
    pd.testing.assert_frame_equal(table, before)


def test_text_that_a_workbook_cannot_hold_is_refused(model, tmp_path):
    with pytest.raises(SoilError, match="column 'note' has text that a workbook cannot hold"):
        fill_table(pd.DataFrame({"cec": [3.0], "note": "a\x01"}), model, tmp_path / "out.xlsx")
