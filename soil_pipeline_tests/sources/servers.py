"""Stand-ins for the outside services, on loopback. Each speaks the documented protocol to the real client."""

import json
import re
import sqlite3
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline_tests.sources.weather import gridded, time_series_zip, zipped

KEY = "0a1b2c3d-test-key"
IMPATIENT = {"retries": 1, "retry_seconds": 0}


class Reply(NamedTuple):
    status: int
    body: object  # Bytes, or what becomes JSON.
    headers: tuple = ()
    cut: bool = False  # Hang up half way through.


class Server:
    """`faults` holds pairs of a pattern and a reply. Each answers one request whose method and path match."""

    def __init__(self):
        self.calls, self.faults = [], []
        server = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                reply = server._answer(self.command, self.path.split("?")[0], self.headers, body)
                content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
                self.send_response(reply.status)
                for name, value in ({"Content-Length": len(content)} | dict(reply.headers)).items():
                    self.send_header(name, value)
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(content[: len(content) // 2] if reply.cut else content)

            do_GET = do_HEAD = do_POST = answer

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def fail(self, pattern, reply, times=1000):
        """With the reply "cut", the proper one stops half way."""
        self.faults += [(pattern, reply)] * times

    def _answer(self, method, path, headers, body):
        self.calls.append(call := f"{method} {path}")
        fault = next((fault for fault in self.faults if re.search(fault[0], call)), None)
        if fault:
            self.faults.remove(fault)
            if fault[1] != "cut":
                return fault[1]
        return self.reply(path, headers, body)._replace(cut=bool(fault))


class Files(Server):
    """A folder, with the range requests that GDAL makes."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def reply(self, path, headers, body):
        if not (file := self.folder / path.lstrip("/")).is_file():
            return Reply(404, b"not found")
        content = file.read_bytes()
        if not (span := re.fullmatch(r"bytes=(\d+)-(\d+)", headers.get("Range", ""))):
            return Reply(200, content, (("Accept-Ranges", "bytes"),))
        first, last = int(span[1]), min(int(span[2]), len(content) - 1)
        return Reply(206, content[first : last + 1], (("Content-Range", f"bytes {first}-{last}/{len(content)}"),))


class DataStore(Server):
    """The Climate Data Store. Everything south of 0° is sea."""

    def __init__(self):
        super().__init__()
        self.requests, self.files = [], []
        self.most_queued, self.queued, self.rejected = 100, set(), set()
        self.status, self.most_days, self.last_stamp, self.expver = "successful", 10**6, "2100", "0001"

    def reply(self, path, headers, body):
        if path.endswith("/messages"):
            return Reply(200, {"messages": []})
        if path.startswith("/files/"):
            self.queued.discard(int(path.split("/")[-1]))
            return Reply(200, self.files[int(path.split("/")[-1])])
        if (token := headers.get("PRIVATE-TOKEN")) != KEY:
            return Reply(401, {"title": "permission denied", "detail": f"token {token} is not valid"})
        if path.endswith("/execution"):
            return self._submit(json.loads(body)["inputs"])
        if not (job := re.search(r"/jobs/(\d+)(/results)?$", path)):
            return Reply(200, {"id": path.split("/")[-1]})
        if not job[2]:
            link = {"rel": "self", "href": self.url + path}
            status = "rejected" if int(job[1]) in self.rejected else self.status
            return Reply(200, {"jobID": job[1], "status": status, "links": [link]})
        if int(job[1]) in self.rejected:
            reason = "Number queued requests for this dataset is temporarily limited"
            return Reply(400, {"title": "The job has been rejected", "traceback": reason})
        if self.status != "successful":
            return Reply(400, {"title": "The job has failed", "traceback": "MARS is down"})
        value = {"href": f"/files/{job[1]}", "file:size": len(self.files[int(job[1])]), "type": "application/zip"}
        return Reply(200, {"asset": {"value": value}})

    def _submit(self, inputs):
        if "location" in inputs:
            days = pd.date_range(*inputs["date"][0].split("/"))
        else:
            days = pd.to_datetime([f"{inputs['year'][0]}-{inputs['month'][0]}-{day}" for day in inputs["day"]])
        if len(days) > self.most_days:
            return Reply(403, {"title": "cost limits exceeded", "detail": "Please reduce your selection."})
        stamps = pd.date_range(days[0], days[-1] + pd.Timedelta(hours=23), freq="h")
        self.files.append(self._file(inputs, stamps[stamps.floor("D").isin(days) & (stamps <= self.last_stamp)]))
        self.requests.append(inputs)
        (self.queued if len(self.queued) < self.most_queued else self.rejected).add(len(self.files) - 1)
        link = {"rel": "monitor", "href": f"{self.url}/retrieve/v1/jobs/{len(self.files) - 1}"}
        return Reply(201, {"jobID": str(len(self.files) - 1), "status": "accepted", "links": [link]})

    def _file(self, inputs, stamps):
        if place := inputs.get("location"):
            lat, lon = round(place["latitude"], 1), round(place["longitude"], 1)
            return time_series_zip(stamps, lat, lon, lat < 0, known(inputs, "volumetric_soil_water_level_1"))
        north, west, south, east = inputs["area"]
        grid = gridded(stamps, np.arange(north, south - 0.1, -0.25), np.arange(west, east + 0.1, 0.25), self.expver)
        grid["swvl1"] = grid["swvl1"].where(grid["latitude"] >= 0, 0)
        kinds = {"instant": ["stl1", "swvl1", "t2m"], "accum": ["ssrd", "tp"]}
        grid = grid[known(inputs, "volumetric_soil_water_layer_1")]
        parts = {kind: grid[[name for name in names if name in grid]] for kind, names in kinds.items()}
        return zipped({f"{kind}.nc": bytes(part.to_netcdf(engine="netcdf4")) for kind, part in parts.items()})


def known(inputs, moisture):
    """The short names of the variables that were asked for. The service drops an unknown one without a word."""
    names = {
        "soil_temperature_level_1": "stl1",
        moisture: "swvl1",
        "2m_temperature": "t2m",
        "surface_solar_radiation_downwards": "ssrd",
        "total_precipitation": "tp",
    }
    return [names[name] for name in inputs["variable"] if name in names]


class SoilDataAccess(Server):
    """Runs the SQL on SQLite. `mukey_at(lat, lon)` stands in for the service's spatial function."""

    def __init__(self, tables, mukey_at):
        super().__init__()
        self.mukey_at, self.database = mukey_at, sqlite3.connect(":memory:", check_same_thread=False)
        for name, table in tables.items():
            table.to_sql(name, self.database)

    def reply(self, path, headers, body):
        def map_unit(point):
            mukey = self.mukey_at(float(point[2]), float(point[1]))
            return f"(SELECT mukey FROM mapunit WHERE mukey = {mukey or 'NULL'})"

        query = json.loads(body)["query"]
        rows = self.database.execute(re.sub(r"SDA_Get_Mukey\w+Wgs84\('POINT\((\S+) (\S+)\)'\)", map_unit, query))
        table = [[None if cell is None else str(cell) for cell in row] for row in rows]
        return Reply(200, {"Table": [[column[0] for column in rows.description], *table]} if table else {})
