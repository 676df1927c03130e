"""Serves a home's reports/: `python -m soil_pipeline.report_server FOLDER HOST PORT`."""

import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class _NeverCached(SimpleHTTPRequestHandler):
    """With Python's own handler, a browser shows the report that it saw last."""

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-store")
        super().end_headers()


if __name__ == "__main__":
    folder, host, port = sys.argv[1:]
    ThreadingHTTPServer((host, int(port)), partial(_NeverCached, directory=folder)).serve_forever()
