import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import sync_playwright
from survey_jatos import Jatos, JatosHandler

from affectscope.errors import InputError
from affectscope.survey.jspsych import jspsych_script

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def real_jspsych():
    try:
        return jspsych_script(None)
    except InputError:
        pytest.skip("needs jsPsych, from the cache or npm")


@pytest.fixture(scope="module")
def survey_browser(real_jspsych):
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def page(survey_browser):
    """A tab in a fresh browser profile. A script error in any of its tabs fails the test."""
    errors = []
    with survey_browser.new_context() as context:
        context.set_default_timeout(20_000)
        context.on("weberror", lambda event: errors.append(event.error))
        yield context.new_page()
    assert not errors


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


@pytest.fixture
def server(tmp_path):
    """The address at which the test's folder is served, on loopback."""
    with serving(partial(QuietHandler, directory=tmp_path)) as address:
        yield address


@pytest.fixture
def jatos(tmp_path):
    """A mock JATOS on loopback, which hosts what `build_survey` writes in the test's folder."""
    mock = Jatos(tmp_path / "pages")
    with serving(partial(JatosHandler, mock)) as mock.address:
        yield mock
