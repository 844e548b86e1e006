"""Each task once in Firefox. Playwright drives only its own build, so this speaks Marionette."""

import json
import shutil
import socket
import subprocess
import time
from types import SimpleNamespace

import pytest
from survey_participants import READ_SCREEN, SMALL, STORY, Participant, build_survey, rows_of

from affectscope.people.ratings import read_ratings
from affectscope.people.similarity import read_similarity
from affectscope.survey.settings import TASKS

KEYS = {"Tab": "\ue004", "Enter": "\ue006"}


def wait_for(condition):
    for _ in range(3000):
        if found := condition():
            return found
        time.sleep(0.02)
    pytest.fail("Firefox did not get there.")


class Firefox:
    def __init__(self, stream):
        self.stream = stream
        self.keyboard = SimpleNamespace(press=self.press, insert_text=self.press)
        self._receive()
        self.ask("NewSession")

    def _receive(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def ask(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters])
        self.stream.write(f"{len(message)}:{message}".encode())
        self.stream.flush()
        *_, error, result = self._receive()
        assert not error
        return result.get("value")

    def evaluate(self, function):
        return self.ask("ExecuteScript", script=f"return ({function})()", args=[])

    def press(self, text):
        self.ask("ElementSendKeys", id=self._focused(), text=KEYS.get(text, text))

    def _focused(self):
        [element] = self.ask("GetActiveElement").values()
        return element

    def wait_for_text(self, text):
        # A script gives nothing if its page goes away meanwhile.
        wait_for(lambda: text in (self.evaluate("() => document.body?.innerText") or ""))


class FirefoxParticipant(Participant):
    def look_later(self):
        return wait_for(lambda: self.page.evaluate(READ_SCREEN))

    def begin(self, address):
        self.page.ask("Navigate", url=address)
        self.page.wait_for_text("I agree to take part")
        [button] = self.page.ask("FindElement", using="css selector", value="button").values()
        self.page.ask("ElementClick", id=button)
        self.page.wait_for_text("Next")
        return self


@pytest.fixture
def firefox(real_jspsych, tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program:
        pytest.skip("needs firefox-esr or firefox on the PATH")
    profile = tmp_path / "profile"
    profile.mkdir()
    preferences = {
        "marionette.port": 0,
        "network.dns.disabled": True,
        "browser.download.folderList": 2,
        "browser.download.dir": str(tmp_path / "results"),
    }
    lines = [f"user_pref({json.dumps(list(entry))[1:-1]});" for entry in preferences.items()]
    (profile / "user.js").write_text("\n".join(lines))
    (tmp_path / "results").mkdir()
    port_file = profile / "MarionetteActivePort"
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command) as process:
        try:
            port = int(wait_for(lambda: port_file.is_file() and port_file.read_text()))
            with (
                socket.create_connection(("127.0.0.1", port), timeout=120) as connection,
                connection.makefile("rwb") as stream,
            ):
                yield Firefox(stream)
        finally:
            process.terminate()


def test_every_task_from_consent_to_its_file(firefox, tmp_path, server, jatos):
    pages = build_survey(tmp_path, SMALL | {"survey.situation_words": 5})
    results, story = tmp_path / "results", STORY[:50]
    for task in TASKS:
        # Firefox keeps pages for Back only if they came from a server.
        folder = f"{server}/pages" if task == "recall" else pages.as_uri()
        person = FirefoxParticipant(firefox, lambda screen: 7, story=story)
        person.begin(f"{folder}/{task}.html?PROLIFIC_PID=abc").answer(3).look()
        firefox.ask("Refresh")
        person.answer()
        wait_for(lambda t=task: any(file.stat().st_size for file in results.glob(f"{t}-*.csv")))
        if task == "recall":
            firefox.ask("Navigate", url=f"{folder}/{task}.html?PROLIFIC_PID=next")
            firefox.wait_for_text("Consent")
            firefox.evaluate("() => history.back()")
            firefox.wait_for_text("opened for someone else")
            firefox.evaluate("() => history.forward()")
            firefox.wait_for_text("Consent")
    wait_for(lambda: not any(results.glob("*.part")))
    assert read_ratings(results).values["value"].tolist() == [7] * 8
    assert read_similarity(results).pairs["similarity"].tolist() == [7] * 3
    assert rows_of(next(results.glob("recall-*")))[0]["situation"] == story

    with jatos.hanging("resultData"):
        FirefoxParticipant(firefox).begin(f"{jatos.address}/publix/pictures").answer()
    wait_for(lambda: jatos.runs[0].state == "finished")
    assert [row["value"] for row in rows_of(jatos.results()[0])] == ["5"] * 3
