import re
from pathlib import Path

import pytest

import soil_pipeline
from soil_pipeline import SoilError
from soil_pipeline.config import Settings
from soil_pipeline.config.file import read_settings, render_settings
from soil_pipeline.home import Home


def test_the_commented_lines_are_the_defaults(tmp_path):
    text = re.sub(r"^# (\w+ = \S.*)$", r"\1", render_settings({}), flags=re.MULTILINE)
    (tmp_path / "soil.toml").write_text(text)
    assert "\nstep_minutes = 60\n" in text
    assert read_settings(tmp_path / "soil.toml") == Settings()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[model]\natention = false", "'model.atention' is not a setting"),
        ("[modle]", "'modle' is not a setting"),
        ("[model]\ninput_mode = 'era6'", "'model.input_mode' cannot be 'era6'"),
        ("[model]\nmembers = 0", "'model.members' cannot be 0"),
        ("[data]\nstep_minutes = 7", "must divide a day"),
        ("[model", "not valid TOML"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "soil.toml").write_text(text)
    with pytest.raises(SoilError, match=message):
        Home.open(tmp_path)


def test_soil_home_names_the_default_home(tmp_path, monkeypatch):
    home = soil_pipeline.init(tmp_path)
    monkeypatch.setenv("SOIL_HOME", str(tmp_path))
    assert Home.open() == home


def test_init_keeps_what_is_there(tmp_path):
    (tmp_path / "sites.csv").write_text("mine")
    soil_pipeline.init(tmp_path)
    with pytest.raises(SoilError, match="already a home"):
        soil_pipeline.init(tmp_path)
    assert (tmp_path / "sites.csv").read_text() == "mine"


def test_the_manual_lists_every_setting():
    page = (Path(__file__).parents[1] / "docs" / "settings.md").read_text(encoding="utf-8")
    assert render_settings({}) in page, "Paste the output of render_settings({}) into docs/settings.md"
