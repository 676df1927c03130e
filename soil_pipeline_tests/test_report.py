"""The report of the made-up experiment, as its reader meets it."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline.reports.headings import format_cell, readable
from soil_pipeline.reports.validation import diagnose
from soil_pipeline.workflow.field_example import EFFECTS
from soil_pipeline_tests.homes import command


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    home = soil_pipeline.init(tmp_path_factory.mktemp("user") / "trial", "field")
    finished = command("run", "--home", home.root)
    assert finished.returncode == 0, finished.stderr
    return home, finished.stdout


def test_the_run_ends_with_the_answers_and_every_output_says_that_they_are_made_up(trial):
    home, printed = trial
    assert printed.startswith("The data are made up.\nThe 8 sites gave off between")
    assert "compost differed from control by +" in printed
    for name in ("predictions", "totals", "contrast", "response", "scenario", "visits"):
        assert set(pd.read_csv(home.reports / f"{name}.csv")["origin"]) == {"made up"}
    assert "These data are made up" in (home.reports / "report.html").read_text()


def test_the_assets_give_what_the_commands_give(trial):
    home, _ = trial
    asked = [soil_pipeline.contrast(home=home), soil_pipeline.response(home), soil_pipeline.scenario(home, warming=2)]
    for name, table in zip(("contrast", "response", "scenario"), asked, strict=True):
        numbers = table.select_dtypes("number")
        np.testing.assert_allclose(pd.read_csv(home.reports / f"{name}.csv")[numbers.columns], numbers, rtol=1e-3)
    assert asked[0]["ratio_lo"].item() < EFFECTS["compost"] < asked[0]["ratio_hi"].item()


def test_the_page_says_how_little_was_read_and_has_words_for_headings(trial):
    page = (trial[0].reports / "report.html").read_text()
    for words in (
        "Flux was read in 0.2% of the hours",
        "had to be derived",
        "Data up to 2024-10-31",
        "Model: version 1",
    ):
        assert words in page
    assert not [heading for heading in re.findall(r"<th>(.*?)</th>", page) if "_" in heading]


def test_an_interval_stands_beside_its_value():
    table = pd.DataFrame({"model": ["lstm_spot"], "total": 812.4, "total_lo": 70.26, "total_hi": 1940.0, "note": ""})
    assert readable(table).to_dict("list") == {"Model": ["Model, 12 visits"], "Total, g C/m²": ["812 (70.3 to 1,940)"]}


def test_an_error_as_large_as_the_mean_is_not_put_down_to_a_steady_flux():
    rows = [(-2.4, 0.5, 0.5, 0.4, "theta_soil"), (-2.4, 0.5, 5, 0.4, ""), (-2.4, 0.5, 0.5, 0.4, ""), (0.1, 1, 2, 0, "")]
    scores = pd.DataFrame(rows, columns=["r2", "rmse", "mean_flux", "bias", "outside"])
    assert diagnose(scores).tolist() == ["outside training", "steady flux", "wrong level", "unexplained"]


@pytest.mark.browser
def test_may_to_september_gives_the_figures_of_totals_offline_and_on_a_phone(trial):
    from playwright.sync_api import expect, sync_playwright

    home, _ = trial
    totals = soil_pipeline.totals(home, "all", "2024-05-01", "2024-09-30")
    expected = ["{} ({} to {})".format(*map(format_cell, row)) for row in totals.filter(like="total").to_numpy()]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 390, "height": 800}, offline=True)
        page.goto((home.reports / "report.html").as_uri())
        for name, label in {"first": "May 2024", "last": "September 2024", "site": "control-2"}.items():
            page.select_option(f"select[name={name}]", label=label)
        expect(page.locator("#totals td:nth-child(2)")).to_have_text(expected)
        expect(page.locator("#answer")).to_contain_text(re.compile("control-2 gave off .* to 2024-09-30"))
        expect(page.locator("#series .scatterlayer .point")).to_have_count(12)
        cut_off = (
            "[...document.querySelectorAll('html, .table')].filter(each => each.scrollWidth > each.clientWidth).length"
        )
        assert page.evaluate(cut_off) == 0
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 680, "height": 900})
        page.wait_for_function(f"{cut_off} === 0")
