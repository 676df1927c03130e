"""Makes a new home."""

from pathlib import Path

from soil_pipeline.config.file import Tables, render_settings
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.home import SETTINGS_FILE, Home, PathLike
from soil_pipeline.workflow.field_example import LOGGER_FILE, PLOTS, write_field_example

TEMPLATES: dict[str, Tables] = {
    "demo": {
        "data": {"weather": "generated"},
        "model": {"input_mode": "era5-extended", "members": 1, "steps": 800},
        "simulation": {"deployments_per_year": 5},
        "forecast": {"stand_in": True, "fine_tune_epochs": 2, "fine_tune_windows": 10},
        "soilformer": {"source": "simulated", "steps": 400},
    },
    "field": {"data": {"made_up": True}, "inbox": {"files": {LOGGER_FILE: {"site": list(PLOTS)}}}},
    "measured": {"model": {"input_mode": "sensor"}},
    "cosore": {"model": {"input_mode": "sensor"}, "cosore": {"enabled": True}},
    "era5": {"data": {"weather": "era5"}, "model": {"input_mode": "era5-extended"}, "surveys": {"enabled": True}},
}


def init(directory: PathLike, template: str = "measured") -> Home:
    """Makes a home in `directory`, keeping any files that it already has."""
    root = Path(directory).expanduser()
    if template not in TEMPLATES:
        raise SoilError(f"There is no template '{template}'. Choose from {listed(TEMPLATES)}.")
    if (root / SETTINGS_FILE).exists():
        raise SoilError(f"{root} is already a home. Edit its {SETTINGS_FILE}, or name a new folder.")
    root.mkdir(parents=True, exist_ok=True)
    (root / SETTINGS_FILE).write_text(render_settings(TEMPLATES[template]), encoding="utf-8")
    home = Home.open(root)
    for folder in (home.inbox, home.forecasts, home.reports):
        folder.mkdir(exist_ok=True)
    if home.site_table.exists():
        return home
    if template == "demo":
        from soil_pipeline.workflow.record.simulation import demo_site_table

        demo_site_table().to_csv(home.site_table, index=False)
    elif template == "field":
        write_field_example(home)
    else:
        home.site_table.write_text("site,lat,lon,timezone\n")
    return home
