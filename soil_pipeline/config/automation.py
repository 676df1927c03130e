from dataclasses import dataclass
from zoneinfo import available_timezones

from soil_pipeline.config.section import Section, setting


@dataclass(frozen=True)
class AutomationSettings(Section):
    """What `soil-pipeline ui` does by itself."""

    quiet_seconds: float = setting(10.0, "New files are read once none has changed for this long.", ge=0)
    retrain_on_arrival: bool = setting(False, "Retrain as soon as new files are read, not only on the schedule.")
    schedule: str = setting("0 2 * * *", "When to retrain if the data have changed, as a cron line.")
    timezone: str = setting("UTC", "The schedule's time zone, such as Europe/Berlin.")
    ui_port: int = setting(3000, "The port of Dagster's UI.", ge=1, le=65535)
    report_port: int | None = setting(None, "The port that serves reports/. Unset, ui_port plus 100.", ge=1, le=65535)
    browser_url: str | None = setting(None, "Where a browser finds Dagster's UI, if not at ui_port. Links lead there.")
    report_url: str | None = setting(None, "The same for reports/.")

    def __post_init__(self) -> None:
        if self.timezone != "UTC" and self.timezone not in available_timezones():
            raise ValueError("timezone must be a name like Europe/Berlin or UTC")

    @property
    def reports_port(self) -> int:
        return self.report_port or self.ui_port + 100

    @property
    def dagster_link(self) -> str:
        return (self.browser_url or f"http://127.0.0.1:{self.ui_port}").rstrip("/")

    @property
    def report_link(self) -> str:
        return (self.report_url or f"http://127.0.0.1:{self.reports_port}").rstrip("/") + "/report.html"
