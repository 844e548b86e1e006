"""A stand-in, on loopback, for the host of the public data sets."""

import hashlib
import threading
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from affectscope.data.public import download, host, prepare, sources


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.split("/", 4)[4]
        self.server.requests[path] += 1
        data = self.server.files.get(path)
        fault = next(self.server.faults.get(path, iter(())), None)
        if data is None or fault == "absent":
            self.send_error(404)
            return
        if isinstance(fault, tuple):
            status, wait = fault
            self.send_response(status)
            if wait is not None:
                self.send_header("Retry-After", wait)
            self.end_headers()
            return
        data = {"corrupt": b"?" + data[1:], "longer": data * 2}.get(fault, data)
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if fault == "cut off" else data)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """`faults` maps a path to an iterator of what goes wrong with each request for it: a word,
    or a status and its Retry-After. An archive's path is its commit."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.faults, self.requests = {}, {}, Counter()
        self.pins = {}

    def offer_altered(self, path, data):
        """Serve a file that is not the published one, and have its checksum expected."""
        self.files[path] = data
        self.pins[path] = {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}


@contextmanager
def serving(data_folder):
    published = sources.sources_of
    with Server() as server, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def pinned(name):
            return [replace(each, **server.pins.get(each.path, {})) for each in published(name)]

        patch.setattr(sources, "sources_of", pinned)
        patch.setattr(download, "PAUSES", (0, 0, 0))
        patch.setattr(host, "BUSY_PAUSES", (0,) * len(host.BUSY_PAUSES))
        for name in ("HOST", "ARCHIVE_HOST"):
            patch.setattr(sources, name, f"http://127.0.0.1:{server.server_port}")
        patch.setattr(prepare, "_announced", set())
        patch.setenv("AFFECTSCOPE_MIRROR", f"http://127.0.0.1:{server.server_port}")
        patch.setenv("AFFECTSCOPE_DATA", str(data_folder))
        patch.setenv("no_proxy", "127.0.0.1")
        try:
            yield server
        finally:
            server.shutdown()
