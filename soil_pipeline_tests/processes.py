"""Servers and commands that tests start as processes, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Processes:
    """Each runs in a process group of its own, which ends with the block, and writes to `logs`."""

    def __init__(self, logs):
        self.logs, self.started = logs, {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started.values():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def start(self, name, command, env=None, **options):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        with (self.logs / f"{name}.log").open("w") as log:
            self.started[name] = subprocess.Popen(
                list(map(str, command)),
                env=os.environ | {"PATH": path} | (env or {}),
                stdout=log,
                stderr=log,
                start_new_session=True,
                **{"cwd": self.logs} | options,
            )
        return self.started[name]

    def log(self, name):
        return (self.logs / f"{name}.log").read_text()

    def wait_until(self, condition, seconds=240, pause=0.05):
        """Returns the condition's first true value. A failure shows the end of each log."""
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            crashed = any((process.poll() or 0) > 0 for process in self.started.values())
            if crashed or time.monotonic() > deadline:
                raise AssertionError("".join(f"\n--- {name}\n{self.log(name)[-3000:]}" for name in self.started))
            time.sleep(pause)
        return value
