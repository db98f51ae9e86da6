"""A server on the loopback address that answers as the gwosc package expects GWOSC to.

A test module sets ``pytest_plugins = ["tests.io.gwosc_stand_in"]``, takes the fixture `gwosc`, and
gives ``gwosc.add_event`` some HDF5 files. `fetch_event` then finds them, through an empty cache.
"""

import json
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlparse

import pytest
from gwosc.api import v2

RUN = "O2"


class StandIn(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.events = {}
        self.run_files = []
        self.files = {}
        self.requests = []

    def add_event(self, name, gps, files, run_files=()):
        """Publish files named like H-H1_GWOSC_4KHZ_R1-<start>-<duration>.hdf5."""
        self.events[name] = (gps, [self._publish(path) for path in files])
        self.run_files += [self._publish(path) for path in run_files]

    def stop(self):
        self.shutdown()
        self.server_close()

    def _publish(self, path):
        self.files[path.name] = path
        _, description, start, duration = path.name.removesuffix(".hdf5").split("-")
        url = f"{self.url}/files/{path.name}"
        return {
            "detector": description[:2],
            "gps_start": int(start),
            "duration": int(duration),
            "download_url": url,
            "hdf5_url": url,
        }

    def answer(self, route, query):
        """Return the body of a reply, or None for "not found"."""
        match route:
            case ["files", name] if name in self.files:
                return self.files[name].read_bytes()
            case ["api", "v2", "event-versions", name] if name in self.events:
                gps, files = self.events[name]
                detectors = sorted({file["detector"] for file in files or self.run_files})
                event = {"name": name, "gps": gps, "run": RUN, "detectors": detectors}
                return json.dumps(event).encode()
            case ["api", "v2", "event-versions", name, "strain-files"] if name in self.events:
                return page(self.events[name][1], query)
            case ["api", "v2", "runs", run, "strain-files"] if run == RUN:
                return page(self.run_files, query)
        return None


def page(files, query):
    results = [
        file
        for file in files
        if file["detector"] == query.get("detector", file["detector"])
        and file["gps_start"] + file["duration"] > float(query.get("start", "-inf"))
        and file["gps_start"] < float(query.get("stop", "inf"))
    ]
    return json.dumps({"results": results, "num_pages": 1, "next": None}).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlparse(self.path)
        self.server.requests.append(url.path)
        body = self.server.answer(url.path.strip("/").split("/"), dict(parse_qsl(url.query)))
        if body is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def gwosc(monkeypatch, tmp_path):
    server = StandIn()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("GWOSC_SERVER_URL", server.url)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(v2, "JSON_CACHE", {})
    yield server
    server.stop()
