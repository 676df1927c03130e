"""Servers on loopback that start together and stop together."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from soil_pipeline.errors import SoilError

HOST = "127.0.0.1"
STOP_SECONDS = 5
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Servers:
    """Python programs that run until the block ends, and take every process that they started with them."""

    def __init__(self, logs: Path) -> None:
        self.logs, self.stop = logs, threading.Event()
        self.started: dict[str, subprocess.Popen[bytes]] = {}
        self.family: set[psutil.Process] = set()

    def __enter__(self) -> "Servers":
        """From here on, Ctrl-C and SIGTERM only ask for a stop."""
        self.handlers = {number: signal.signal(number, lambda *_: self.stop.set()) for number in _STOP_SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for process in self._living():
                with suppress(psutil.NoSuchProcess):
                    end(process)
            deadline = time.monotonic() + STOP_SECONDS
            while self._living() and time.monotonic() < deadline:
                time.sleep(0.1)
        for server in self.started.values():
            server.wait()
        for number, handler in self.handlers.items():
            signal.signal(number, handler)

    def start(self, name: str, arguments: list[str], environment: Mapping[str, str]) -> None:
        with (self.logs / f"{name}.log").open("wb") as output:
            self.started[name] = subprocess.Popen(
                [sys.executable, "-m", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.logs,
                env={**os.environ, **environment},
            )
        self.family.add(psutil.Process(self.started[name].pid))

    def keep_running(self, seconds: float) -> bool:
        """Waits that long, and says whether to go on. A server that has ended is an error."""
        self.stop.wait(seconds)
        for name, server in self.started.items():
            # Ctrl-C reaches the servers too, and one of them may be quicker to act on it.
            if server.poll() is not None and not self.stop.wait(0.5):
                raise SoilError(f"The {name} server has stopped. {self.logs / name}.log says why.")
        return not self.stop.is_set()

    def wait_for(self, *ports: int) -> bool:
        """Waits until the ports accept connections, and says whether to go on."""
        while self.keep_running(0.2):
            if all(map(_answers, ports)):
                self._living()
                return True
        return False

    def _living(self) -> set[psutil.Process]:
        """Remembers each descendant, since an orphan can no longer be found through its parent."""
        living = set()
        for process in self.family:
            with suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    living |= {process, *process.children(recursive=True)}
        self.family = living
        return living


def bind(port: int) -> int:
    """Tries the port out. Port 0 gives any free one."""
    with socket.create_server((HOST, port)) as listener:
        return listener.getsockname()[1]


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
