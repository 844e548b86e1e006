"""A JATOS server, as far as the tasks and their exports meet it."""

import json
import mimetypes
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

SCRIPT = Path(__file__).with_name("survey") / "mock_jatos.js"


@dataclass
class Run:
    study: str
    query: dict
    state: str = "started"
    results: list = field(default_factory=list)
    """One for each time that the page was loaded. A save replaces only the last."""


class Jatos:
    """Serves `pages`. The study `recall` shows recall.html, and so does `recall-2`."""

    def __init__(self, pages):
        self.pages = pages
        self.runs, self.batches = [], {}
        self.single_use = False
        self.failing = set()
        """The last parts of the addresses that answer with an error."""
        self._hanging, self._released = None, threading.Event()

    @contextmanager
    def hanging(self, last_part):
        """Addresses that end so get no answer until the block is over."""
        self._hanging, self._released = last_part, threading.Event()
        try:
            yield
        finally:
            self._released.set()

    def results(self):
        return [result for run in self.runs for result in run.results]

    def export(self, folder):
        """The plain text export, and the ZIP export as it unpacks."""
        plain, unpacked = folder / "jatos_results_data.txt", folder / "export"
        plain.write_text("".join(f"{result}\n" for result in self.results()))
        for number, run in enumerate(self.runs):
            for load, result in enumerate(run.results):
                place = unpacked / f"study_result_{number}" / f"comp-result_{number}{load}"
                place.mkdir(parents=True, exist_ok=True)
                (place / "data.txt").write_text(result)
        (unpacked / "metadata.json").write_text('{"data": []}')
        return plain, unpacked

    def answer(self, address, body):
        """The status, and the content or else the address to go to."""
        parts = address.path.strip("/").split("/")
        if parts[-1] == self._hanging:
            self._released.wait()
        if parts[-1] in self.failing:
            return 503, "Unavailable"
        match parts:
            case ["publix", study]:
                if self.single_use and any(run.study == study for run in self.runs):
                    return 403, "This link has been used."
                self.runs.append(Run(study, dict(parse_qsl(address.query))))
                return 303, f"/publix/{len(self.runs) - 1}/component/start"
            case ["publix", number, *rest]:
                return self._within(self.runs[int(number)], rest, body)
        return 200, "Another site"

    def _within(self, run, parts, body):
        if run.state != "started":
            return 403, "This run is over."
        batch = self.batches.setdefault(run.study, {})
        match parts:
            case ["component", "start"]:
                run.results.append("")
                return 200, (self.pages / f"{run.study.partition('-')[0]}.html").read_bytes()
            case ["component", "jatos.js"]:
                return 200, SCRIPT.read_bytes()
            case ["component", "initData"]:
                fields = {"studyId": run.study, "batchId": "1", "urlQueryParameters": run.query}
                return 200, json.dumps({"batch": batch, "fields": fields})
            case ["component", "resultData"]:
                run.results[-1] = body
            case ["component", *asset]:
                return 200, self.pages.joinpath(*asset).read_bytes()
            case ["batch"]:
                write = json.loads(body)
                if write["seen"] != batch:
                    return 409, json.dumps(batch)
                batch |= write["change"]
                return 200, json.dumps(batch)
            case ["end"]:
                run.state = "finished"
            case ["abort"]:
                run.state, run.results = "aborted", []
        return 200, "JATOS's end page"


class JatosHandler(BaseHTTPRequestHandler):
    def __init__(self, jatos, *arguments):
        self.jatos = jatos
        super().__init__(*arguments)

    def do_GET(self):
        address = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        status, content = self.jatos.answer(address, body)
        self.send_response(status)
        if status == 303:
            self.send_header("Location", content)
        self.send_header("Content-Type", mimetypes.guess_type(address.path)[0] or "text/html")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(content if isinstance(content, bytes) else content.encode())

    do_PUT = do_POST = do_GET

    def log_message(self, *arguments):
        pass
