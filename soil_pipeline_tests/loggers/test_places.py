"""Collars, plots and treatments."""

import pandas as pd
import pytest

from soil_pipeline import SoilError
from soil_pipeline.home import Home
from soil_pipeline.traces.intake import take_in, take_in_table
from soil_pipeline.workflow.record.inbox import request_for
from soil_pipeline.workflow.record.site_table import load_sites
from soil_pipeline_tests.loggers.conftest import remedy


def survey(names, *rows):
    """One visit, whose fluxes count its rows."""
    return f"time,{names},flux\n" + "".join(f"2024-07-01 10:{4 * n:02},{row},{n}\n" for n, row in enumerate(rows, 1))


@pytest.fixture
def places(tmp_path):
    """The `site:port` of each row of a file in the inbox."""

    def take(text, sites=None, name="visits.csv", toml=""):
        (path := tmp_path / "inbox" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        (tmp_path / "soil.toml").write_text(toml)
        if sites:
            rows = "".join(f"50,10,UTC,{row}\n" for row in sites.split())
            (tmp_path / "sites.csv").write_text(f"lat,lon,timezone,site,treatment,block\n{rows}")
        home = Home.open(tmp_path)
        table, _ = take_in(request_for(home, path, load_sites(home)))
        return " ".join(f"{row.site}:{row.port}" for row in table.sort_values("flux").itertuples())

    return take


@pytest.mark.parametrize("name", ["Collar", "Port#", "chamber_id", "Label", "Location", "Rep"])
def test_a_collar_has_one_label_however_it_is_spelled(read, name):
    assert read(survey(name, "3", "03", "3.0", "1.10", "c1", "C1"))["collar"].tolist() == [*"333", "1.10", "C1", "C1"]


def test_a_table_in_memory_has_the_same_labels():
    table = pd.DataFrame({"site": "a", "time": pd.date_range("2024", periods=2), "collar": ["03", 3.0], "flux": 1})
    assert take_in_table(table)[0]["port"].tolist() == ["3", "3"]
    with pytest.raises(SoilError, match="several treatments"):
        take_in_table(table.assign(treatment=["control", "warmed"]))


def test_a_surveys_file_names_are_its_collars_only_if_they_change_within_a_day(read):
    text = "Date_IV,Port#,Label,File Name,Exp_Flux\n2024-07-01 10:00,0,,a,1\n2024-07-01 10:05,0,,b,2\n"
    assert read(text)["collar"].tolist() == ["a", "b"]
    assert "collar" not in read(text.replace("01 10:05", "15 10:05"))


def test_a_spike_is_judged_within_a_collar_and_not_among_unlabelled_ones(read):
    time, fluxes = pd.date_range("2024-07-01", periods=5, freq="4min"), [3, 3.5, 16, 3.2, 2.8]
    table = pd.DataFrame({"time": time, "flux": fluxes})
    assert read(table.to_csv(index=False))["flux"].notna().all()
    assert read(table.assign(collar=1).to_csv(index=False)).attrs["masked"] == {"flux spike": 1}


def test_columns_may_be_collars_or_sites(places):
    text = "time,Flux collar 1,flux_collar02\n2024-07-01 10:00,1,2\n"
    assert places(text, "A B", "A/a.csv") == "A:1 A:2"
    toml = '[inbox.files."*".columns]\nx = { channel = "flux", site = "B" }\ny = { channel = "flux", collar = "7" }'
    assert places("time,x,y\n2024-07-01 10:00,1,2\n", "A B", "A/a.csv", toml) == "B: A:7"


@pytest.mark.parametrize(
    ("text", "sites", "name", "expected"),
    [
        (survey("plot,treatment,collar", "A,control,1", "b,warm,1"), "A B", "a.csv", "A:1 B:1"),
        (survey("Plot,Trt", "A,Control", "B,warm"), "field A,control B,Warm", "field/a.csv", "A: B:"),
        (survey("site,plot,collar", "Ames,1,1", "Ames,2.0,1"), "Plot_01 Plot_02", "a.csv", "Plot_01:1 Plot_02:1"),
        (survey("plot,treatment", "1,control", "1,warm"), "control-1 W1 1_warm", "a.csv", "control-1: 1_warm:"),
        (survey("block,treatment,ring", "1,+N,1", "2,+N,1", "1,-N,2"), "a,+N,1 b,+N,2 c,-N,1", "a.csv", "a:1 b:1 c:2"),
        (survey("rep,treatment", "1,till", "2,till"), "field a,till,1 b,till,2", "field/a.csv", "a: b:"),
        (
            survey("plot,tillage", "1,control", "2,control", "3,ridge"),
            "control ridge",
            "a.csv",
            "control:1 control:2 ridge:",
        ),
        (survey("site,treatment", "A,control", "B,control"), "A,control B", "a.csv", "A: B:"),
        (survey("plot,collar", "1,1", "2,1"), "1 2", "1/a.csv", "1:1/1 1:2/1"),
        (survey("port", "A", "B"), "A B", "a.csv", "A:A B:B"),
    ],
)
def test_a_row_goes_to_the_site_that_its_labels_identify(places, text, sites, name, expected):
    assert places(text, sites, name) == expected


@pytest.mark.parametrize(
    ("text", "sites", "name", "expected"),
    [
        (survey("plot,treatment,collar", "A,control,1", "B,warm,1"), "field", "field/a.csv", "A:1 B:1"),
        (survey("plot,treatment", "A,control", "C,control"), "A,control", "A/a.csv", "A: C:"),
        (survey("plot,treatment", "1,control", "1,warm"), "field", "a.csv", "1-control: 1-warm:"),
        (survey("plot,treatment", "A,control", "A,warm"), "A", "a.csv", "A-control: A-warm:"),
        (survey("plot,treatment", "A,warm"), "A,control", "a.csv", "A-warm:"),
        (survey("site,treatment", "f,control", "f,warm"), "f", "a.csv", "f-control: f-warm:"),
        (survey("block,treatment", "1,a", "2,a", "1,b"), "f", "f/a.csv", "f-1-a: f-2-a: f-1-b:"),
        (survey("plot,collar", "1,1", "2,1"), "field", "a.csv", "plot-1:1 plot-2:1"),
    ],
)
def test_plots_that_identify_no_site_get_rows_to_paste(places, tmp_path, text, sites, name, expected):
    with pytest.raises(SoilError, match="Add these rows to sites") as refusal:
        places(text, sites, name)
    with (tmp_path / "sites.csv").open("a") as file:
        file.write(remedy(refusal.value).partition("\n")[2])
    assert places(text, name=name) == expected


def test_the_rows_to_paste_follow_the_site_tables_own_layout(places, tmp_path):
    (tmp_path / "sites.csv").write_text("Site;Lat;Lon;Timezone\nfield;52,1;10,4;UTC\n")
    with pytest.raises(SoilError, match="this header") as refusal:
        places(text := survey("plot,treatment", "A,control", "B,warm"))
    header, rows = remedy(refusal.value).split("\n", 1)
    (tmp_path / "sites.csv").write_text(f"{header}\nfield;52,1;10,4;UTC\n{rows}")
    assert places(text) == "A: B:"
    assert load_sites(Home.open(tmp_path))["lat"].tolist() == [52.1] * 3


@pytest.mark.parametrize("text", [survey("port", "1", "2"), survey("note", "a", "b")])
def test_rows_without_a_site_get_lines_to_paste(places, text):
    with pytest.raises(SoilError, match="has no site") as refusal:
        places(text, "A")
    assert places(text, toml=remedy(refusal.value)).count("A:") == 2


def test_not_even_soil_toml_averages_treatments(places):
    with pytest.raises(SoilError, match="several treatments one site"):
        places(survey("plot,treatment", "1,a", "2,b"), "A", toml='[inbox.files."*".sites]\n1 = "A"\n2 = "A"')


def test_a_row_without_its_treatment_is_not_guessed(places):
    with pytest.raises(SoilError, match="row 3 names no plot"):
        places(survey("plot,treatment", "A,a", ",", "B,b"), "A B field", "field/a.csv")
