from dataclasses import dataclass

from soil_pipeline.config.section import Section, setting


@dataclass(frozen=True)
class TrackingSettings(Section):
    """MLflow."""

    uri: str | None = setting(
        None, "An MLflow server. Unset, the home has a SQLite database of its own.", pattern=r"^https?://"
    )
    browser_url: str | None = setting(None, "Where a browser finds that server, if not at uri. Links lead there.")
    experiment: str = setting("soil-pipeline", "The experiment that runs are logged to.")
    model_name: str = setting("soil-flux", "The flux model's name in the registry.", pattern=r"^[\w .-]+$")
    ui_port: int = setting(5000, "The port of MLflow's UI under `soil-pipeline ui`.", ge=1, le=65535)
