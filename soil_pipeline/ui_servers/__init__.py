"""Runs Dagster's UI and daemon, MLflow's UI and the report's server for a home, on loopback."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import requests
from filelock import FileLock, Timeout

from soil_pipeline.definitions import build_definitions
from soil_pipeline.defs.instance import instance_folder, open_instance
from soil_pipeline.defs.partitions import register_folds, register_sites
from soil_pipeline.defs.runs import fail_killed_runs
from soil_pipeline.errors import SoilError
from soil_pipeline.home import SETTINGS_FILE, Home, HomeLike
from soil_pipeline.storage import stamp
from soil_pipeline.tracking import ENVIRONMENT, Tracker
from soil_pipeline.ui_servers.processes import HOST, Servers, bind
from soil_pipeline.workflow.forecast.files import users_forecasts
from soil_pipeline.workflow.predict.contrast import has_design
from soil_pipeline.workflow.record.cosore import import_cosore, present_cosore

log = logging.getLogger(__name__)

LOCATION = "soil_pipeline"
_RELOAD = f'mutation {{ reloadRepositoryLocation(repositoryLocationName: "{LOCATION}") {{ __typename }} }}'


def ui(home: HomeLike = None, port: int | None = None) -> None:
    """Serves the web interfaces and the report, with the sensors and schedule, until Ctrl-C. `port` is Dagster's."""
    home = Home.open(home, None if port is None else {"automation": {"ui_port": port}})
    tracker, settings = Tracker(home), home.settings.automation
    build_definitions(home)  # Refuses a wrong schedule before any server starts.
    with _only_ui(home):
        _refuse_taken(settings.ui_port, "automation.ui_port in soil.toml, or --port")
        _refuse_taken(settings.reports_port, "automation.report_port in soil.toml")
        if serves_mlflow := not tracker.settings.uri:
            _refuse_taken(tracker.settings.ui_port, "tracking.ui_port in soil.toml")
        _register_partitions(home)
        dagster_url, mlflow_url = f"http://{HOST}:{settings.ui_port}", _runs_page(tracker)
        with Servers(home.state("logs")) as servers:
            if serves_mlflow:
                _start_mlflow(servers, tracker)
            address = [HOST, str(settings.reports_port)]
            servers.start("report", ["soil_pipeline.report_server", str(home.reports), *address], {})
            _start_dagster(servers, home)
            if servers.wait_for(settings.ui_port, settings.reports_port, *[tracker.settings.ui_port] * serves_mlflow):
                print(f"Dagster: {dagster_url}\nMLflow:  {mlflow_url}\nReport:  {settings.report_link}", flush=True)
                log.info("Watching %s. Ctrl-C stops everything.", home.inbox)
                _follow_settings(servers, home, dagster_url)


def _runs_page(tracker: Tracker) -> str:
    """Dagster starts even while a server of the user's own is down."""
    try:
        return tracker.runs_url
    except SoilError as error:
        log.warning("%s", error)
        return tracker.ui_url


def _register_partitions(home: Home) -> None:
    """So that a backfill can be launched at once. A home that is not ready for that still gets its UI."""
    with open_instance(home) as instance:
        fail_killed_runs(instance, home)
        try:
            if home.settings.cosore.enabled and not present_cosore(home):
                import_cosore(home)
            register_sites(instance, home)
            register_folds(instance, home)
        except SoilError as error:
            log.warning("%s", error)


def _start_mlflow(servers: Servers, tracker: Tracker) -> None:
    address = ["--host", HOST, "--port", str(tracker.settings.ui_port)]
    environment = {
        "MLFLOW_BACKEND_STORE_URI": tracker.uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_LOGGING_LEVEL": "WARNING",
    }
    servers.start("mlflow", ["mlflow", "server", *address, "--workers", "1"], ENVIRONMENT | environment)


def _start_dagster(servers: Servers, home: Home) -> None:
    """The processes of `dagster dev`. The UI and the daemon share one code server, so a reload reaches both."""
    code_port, workspace = bind(0), home.state("dagster") / "workspace.yaml"
    location = {"host": HOST, "port": code_port, "location_name": LOCATION}
    workspace.write_text(json.dumps({"load_from": [{"grpc_server": location}]}))
    environment = {
        "SOIL_HOME": str(home.root),
        "SOIL__AUTOMATION__UI_PORT": str(home.settings.automation.ui_port),
        "DAGSTER_HOME": str(instance_folder(home)),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "no_grpc_proxy": HOST,
    }
    code = [
        "--module-name",
        "soil_pipeline.definitions",
        "--attribute",
        "defs",
        "--host",
        HOST,
        "--port",
        str(code_port),
    ]
    servers.start("code", ["dagster", "code-server", "start", *code], environment)
    if servers.wait_for(code_port):
        shared = ["--workspace", str(workspace), "--log-level", "warning"]
        address = ["--host", HOST, "--port", str(home.settings.automation.ui_port)]
        servers.start("dagster", ["dagster_webserver", *shared, *address], environment)
        servers.start("daemon", ["soil_pipeline.defs.daemon", "run", *shared], environment)


def _follow_settings(servers: Servers, home: Home, dagster_url: str) -> None:
    """Has Dagster load the graph again whenever soil.toml changes, or forecasts or treatments come or go."""

    def what_shapes_the_graph() -> tuple[str, bool, bool]:
        return stamp(home.root / SETTINGS_FILE), bool(users_forecasts(home.forecasts)), has_design(home)

    session, loaded = requests.Session(), what_shapes_the_graph()
    session.trust_env = False  # No proxy is to be asked for loopback.
    while servers.keep_running(1):
        if loaded != (loaded := what_shapes_the_graph()):
            try:
                build_definitions(Home.open(home.root))
                session.post(f"{dagster_url}/graphql", json={"query": _RELOAD}, timeout=120).raise_for_status()
                log.info("Loaded the graph again, for the present %s, sites and forecasts.", SETTINGS_FILE)
            except (SoilError, requests.RequestException) as error:
                log.warning("The new settings are not loaded. %s", error)


@contextmanager
def _only_ui(home: Home) -> Iterator[None]:
    """Two daemons in one home would launch every run twice."""
    try:
        held = FileLock(home.state("locks") / "ui").acquire(blocking=False)
    except Timeout:
        raise SoilError(f"`soil-pipeline ui` is already running for {home.root}. Use that one, or stop it.") from None
    with held:
        yield


def _refuse_taken(port: int, setting: str) -> None:
    try:
        bind(port)
    except OSError as error:
        raise SoilError(
            f"Port {port} on {HOST} is not free. Stop the program that uses it, or set another with {setting}."
        ) from error
