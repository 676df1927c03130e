import pandas as pd
import pytest

from soil_pipeline import SoilError
from soil_pipeline.sites import read_deployments, read_sites


def sites_from(tmp_path, text):
    (tmp_path / "sites.csv").write_text(text, encoding="utf-8")
    return read_sites(tmp_path / "sites.csv")


def test_names_stay_text_and_groups_default_to_them(tmp_path):
    sites = sites_from(tmp_path, "site,lat,lon,group\n007,1,266.5,\nMüller Nord,2,3,g\n")
    assert sites[["site", "group", "lon"]].to_numpy().tolist() == [["007", "007", -93.5], ["Müller Nord", "g", 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("site,lat\na,1", "no column 'lon'"),
        ("site,lat,lon\na,1,2\nb,95,2", "row 3: site 'b' has an impossible lat"),
        ("site,lat,lon\na,1,", "site 'a' has no lon"),
        ("site,lat,lon\na,inf,2", "site 'a' has no lat"),
        ("site,lat,lon\n,1,2", "row 2 has no site"),
        ("site,lat,lon\na,north,2", "'north' is not a number"),
        ("site,lat,lon\na,1,2\na,3,4", "listed twice"),
        ("site,lat,lon,timezone\na,1,2,Mars", "unknown timezone"),
        ("site,lat,lon,clay_pct,sand_pct\na,1,2,60,60", "over 100%"),
        ("site,lat,lon,timezone,colonized_at\na,1,2,UTC,2024-05-01", "no deployed_at"),
    ],
)
def test_mistakes_name_the_place(tmp_path, text, message):
    with pytest.raises(SoilError, match=message):
        sites_from(tmp_path, text)


def test_deployments_come_from_both_tables_in_utc(tmp_path):
    sites = sites_from(tmp_path, "site,lat,lon,timezone,deployed_at\na,1,2,Europe/Berlin,\nb,1,2,UTC,2024-03-01\n")
    (tmp_path / "deployments.csv").write_text("site,deployed_at,mbc_init\na,2024-07-01 12:00,5\n")
    deployments = read_deployments(tmp_path / "deployments.csv", sites)
    assert deployments["deployed_at"].tolist() == [pd.Timestamp("2024-07-01 10:00"), pd.Timestamp("2024-03-01")]
