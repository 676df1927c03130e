import pandas as pd
import pytest

from soil_pipeline import SoilError
from soil_pipeline.export import write_table


def test_a_spreadsheet_finds_no_formula(tmp_path):
    write_table(pd.DataFrame({"site": ["=1+1", "-5", "plot", None], "flux": -1.5}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split() == ["site,flux", "'=1+1,-1.5", "-5,-1.5", "plot,-1.5", ",-1.5"]


def test_parquet_keeps_text_as_it_is(tmp_path):
    write_table(pd.DataFrame({"site": ["=1+1"]}), tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["site"].tolist() == ["=1+1"]


def test_other_endings_are_refused(tmp_path):
    with pytest.raises(SoilError, match="must end in"):
        write_table(pd.DataFrame(), tmp_path / "out.txt")


@pytest.mark.parametrize("moment", ["2024-05-31 00:00Z", "2024-05-31 14:00:00.5Z", "2024-05-31 14:00+02:00"])
def test_times_keep_their_offset(tmp_path, moment):
    table = pd.DataFrame({"time": pd.to_datetime([moment, None]), "flux": 1.5}, index=[7, 7])
    write_table(table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == table.to_csv(index=False)


def test_a_comma_in_a_cell_leaves_the_header_plain(tmp_path):
    write_table(pd.DataFrame({"outside": ["ph, clay_pct"], "flux": 1.5}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == ["outside,flux", '"ph, clay_pct",1.5']
