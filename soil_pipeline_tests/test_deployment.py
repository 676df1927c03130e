"""docker/ without Docker: the compose file is validated, and its commands run as processes on loopback."""

import os
import re
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import psycopg2
import pytest
import requests
import yaml

from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.validation import metrics_table
from soil_pipeline_tests.homes import SITES, measured_home
from soil_pipeline_tests.processes import Processes, free_port

ROOT = Path(__file__).parents[1]
DOCKER = ROOT / "docker"
SERVICES = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]
INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
PORTS = (3000, 3100, 4000, 5000, 5432, 8786, 8787, 8788)
BACKFILL = """mutation($partitions: [String!]) {
  launchPartitionBackfill(backfillParams: {assetSelection: [{path: ["loso_fold"]}], partitionNames: $partitions}) {
    ... on LaunchBackfillSuccess { backfillId }
    ... on Error { message }
  }
}"""
STATUS = "query($id: String!) { partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } } }"


def test_ports_are_published_on_loopback_only():
    published = {name: service["ports"] for name, service in SERVICES.items() if "ports" in service}
    assert published == {
        "mlflow": ["127.0.0.1:5000:5000"],
        "webserver": ["127.0.0.1:3000:3000"],
        "report": ["127.0.0.1:3100:3100"],
    }


def test_every_service_has_a_health_check():
    assert [name for name, service in SERVICES.items() if "healthcheck" not in service] == []


def test_the_deployment_adds_only_postgres_to_a_homes_instance():
    deployed = yaml.safe_load((DOCKER / "dagster.yaml").read_text())
    assert "postgres" in deployed.pop("storage")
    assert deployed == yaml.safe_load((ROOT / "soil_pipeline/defs/dagster.yaml").read_text())


@pytest.mark.parametrize("files", [["compose.yaml"], ["compose.yaml", "compose.gpu.yaml"]], ids=["cpu", "gpu"])
def test_compose_takes_the_files_but_not_without_a_password(files, tmp_path):
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not installed")
    check = ["docker-compose", "--env-file", "env.example", *(f"--file={name}" for name in files), "config"]
    variables = {"PATH": os.environ["PATH"], "SOIL_HOME": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none"}
    refused = subprocess.run(check, cwd=DOCKER, env=variables, capture_output=True, text=True, check=False)
    assert refused.returncode and "POSTGRES_PASSWORD" in refused.stderr
    subprocess.run(check, cwd=DOCKER, env=variables | {"POSTGRES_PASSWORD": "set"}, check=True)


class Stack:
    """The services, with this machine's addresses and folders in place of the containers'."""

    def __init__(self, processes, home):
        self.processes, self.password = processes, f"{secrets.token_hex(8)}@/:"
        self.ports = {port: free_port() for port in PORTS}
        instance = processes.logs / "instance"
        self.replacements = {
            r"\$\{POSTGRES_PASSWORD.*\}": self.password,
            rf"0\.0\.0\.0|\b({'|'.join(SERVICES)})(?=:\d)|(?<=host: )code": "127.0.0.1",
            "--interface eth0": "--host 127.0.0.1",
            rf"\b({'|'.join(map(str, self.ports))})\b": lambda match: str(self.ports[int(match[0])]),
            "/opt/dagster": str(instance),
            "/artifacts": str(processes.logs / "artifacts"),
            "/project": str(home.root),
        }
        instance.mkdir()
        for name in ("dagster.yaml", "workspace.yaml"):
            (instance / name).write_text(self.local((DOCKER / name).read_text()))

    def local(self, text):
        for pattern, replacement in self.replacements.items():
            text = re.sub(pattern, replacement, text)
        return text

    def environment(self, service):
        return {name: self.local(value) for name, value in SERVICES[service].get("environment", {}).items()}

    def start(self, *services):
        for name in services:
            self.processes.start(name, shlex.split(self.local(SERVICES[name]["command"])), self.environment(name))
        for name in services:
            self.processes.wait_until(lambda name=name: self.is_healthy(name), pause=1)

    def execute(self, service, line):
        """As `docker compose exec` would."""
        path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        variables = os.environ | path | self.environment(service)
        return subprocess.run(line, shell=True, env=variables, capture_output=True, text=True, check=False)

    def is_healthy(self, service):
        return self.execute(service, self.local(SERVICES[service]["healthcheck"]["test"])).returncode == 0

    def ask(self, query, **variables):
        url = self.local("http://webserver:3000/graphql")
        (answer,) = (
            requests.post(url, json={"query": query, "variables": variables}, timeout=120).json()["data"].values()
        )
        return answer

    def database(self, name):
        return psycopg2.connect(self.local(f"postgresql://soil@postgres:5432/{name}"), password=self.password)


@contextmanager
def postgres(stack):
    """Does what the entry point of Postgres's image does. Postgres refuses to run as root."""
    with tempfile.TemporaryDirectory() as folder:
        owner = {"cwd": folder, "user": "postgres" if os.geteuid() == 0 else None}
        shutil.chown(folder, owner["user"] or os.geteuid())
        initdb = [INITDB, "-U", "soil", "-A", "scram-sha-256", "--pwfile", "password", "--no-sync", "data"]
        Path(folder, "password").write_text(stack.password)
        subprocess.run(initdb, check=True, capture_output=True, **owner)
        flags = ["-D", "data", "-h", "127.0.0.1", "-p", stack.ports[5432], "-k", "", "-F"]
        server = stack.processes.start("postgres", [INITDB.with_name("postgres"), *flags], **owner)
        try:
            stack.processes.wait_until(lambda: stack.is_healthy("postgres"))
            psql = ["psql", stack.local("postgresql://soil@postgres:5432/postgres"), "-f", DOCKER / "databases.sql"]
            subprocess.run(psql, env=os.environ | {"PGPASSWORD": stack.password}, check=True)
            yield
        finally:
            server.send_signal(signal.SIGQUIT)  # Unlike a kill, this frees its shared memory.
            server.wait()


@pytest.mark.skipif(INITDB is None, reason="Debian's postgresql is not installed")
def test_a_backfill_runs_through_the_services(finished_home, tmp_path):
    home = measured_home(tmp_path / "home")
    with Processes(tmp_path) as processes, postgres(stack := Stack(processes, home)):
        stack.start("mlflow", "scheduler", "worker", "report")
        trained = stack.execute("code", "soil-pipeline train")
        assert "version 1" in trained.stdout, trained.stderr
        stack.start("code")
        stack.start("webserver")
        launched = stack.ask(BACKFILL, partitions=SITES)
        assert "backfillId" in launched, launched
        stack.start("daemon")

        def status():
            return stack.ask(STATUS, id=launched["backfillId"])["status"]

        processes.wait_until(lambda: status() != "REQUESTED", pause=1)
        assert status() == "COMPLETED_SUCCESS", processes.log("code")

        assert "loso" in requests.get(stack.local("http://report:3100/metrics.csv"), timeout=60).text
        with stack.database("mlflow").cursor() as mlflow:
            mlflow.execute("SELECT name FROM runs WHERE status = 'FINISHED'")
            assert {f"loso {site}" for site in SITES} <= {name for (name,) in mlflow}
        tracker = Tracker(Home.open(home, {"tracking": {"uri": stack.local("http://mlflow:5000")}}))
        tracker.fetch(tracker.champion("soil-flux"), tmp_path / "fetched")
    assert (tmp_path / "fetched" / "weights.safetensors").is_file()
    assert not list(home.root.rglob("*.db"))
    alone = metrics_table(finished_home).query("scheme == 'loso'").reset_index(drop=True)
    pd.testing.assert_frame_equal(metrics_table(home), alone)
