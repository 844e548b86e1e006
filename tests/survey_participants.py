"""Scripted survey participants, who see only what is on the screen."""

import csv
import io
import json
import re
from dataclasses import dataclass

from affectscope import write_survey
from affectscope.config.load import load_study

PICTURES = "builtin:example/pictures"
SMALL = {
    "data.concepts": ["joy", "fear", "anger"],
    "survey.scales": {"valence": {}},
    "survey.pictures": {"happy-face": f"{PICTURES}/happy.svg"},
    "survey.items": {"control": "I had control.", "fairness": "It was fair."},
}
STORY = "It all began on a long and rainy afternoon in town. " * 10

READ_SCREEN = """() => {
  const screen = document.querySelector("#jspsych-content > :not([data-answered], [role=status])");
  const texts = (selector) => [...screen.querySelectorAll(selector)].map((e) => e.textContent);
  return screen && {
    question: texts("#question")[0] ?? "",
    concepts: texts(".concept strong"),
    kind: screen.querySelector("textarea") ? "writing" : screen.querySelector(".scale") ? "scale"
      : screen.matches("form") ? "instructions" : "other",
  };
}"""
MARK_ANSWERED = "() => { document.querySelector('#jspsych-content > *').dataset.answered = true }"


def build_survey(folder, settings=SMALL):
    study = folder / "study.toml"
    study.write_text('[data]\nratings = "results"\n')
    return write_survey(load_study(study, settings), folder / "pages").parent


def page_design(path):
    script = re.search(r'type="application/json">(.*?)</script>', path.read_text(encoding="utf-8"))
    return json.loads(script[1])


def rows_of(result):
    """The rows of a result, given as a file or as text."""
    text = result if isinstance(result, str) else result.read_text(encoding="utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def kept_in_browser(page):
    return page.evaluate("JSON.stringify([localStorage, sessionStorage])")


@dataclass
class Screen:
    kind: str
    question: str
    concepts: list

    @property
    def requested_key(self):
        """The key that an attention check asks for, if this is one."""
        asked = re.search(r"choose “(.+)”", self.question)
        return asked and asked[1].replace("Not applicable", "0")


class Participant:
    def __init__(self, page, rate=lambda screen: 5, failures=0, story=STORY, event="It rained."):
        self.page, self.rate, self.failures = page, rate, failures
        self.story, self.event = story, event
        self.seen = []

    def look(self):
        return Screen(**(self.page.evaluate(READ_SCREEN) or self.look_later()))

    def look_later(self):
        return self.page.wait_for_function(READ_SCREEN).json_value()

    def begin(self, address):
        self.page.goto(address)
        return self.agree()

    def agree(self):
        self.page.get_by_role("button", name="I agree to take part").click()
        self.page.locator("form").wait_for()
        return self

    def answer(self, screens=10_000):
        """Work through that many screens, or to the end, with the keyboard."""
        for _ in range(screens):
            screen = self.look()
            if screen.kind == "other":
                break
            self.seen.append(screen)
            self.page.evaluate(MARK_ANSWERED)
            if screen.kind == "writing":
                self.page.keyboard.insert_text(
                    self.story if "more" in screen.question else self.event
                )
                self.page.keyboard.press("Tab")
            elif screen.kind == "scale":
                self.page.keyboard.press(self._key(screen))
            self.page.keyboard.press("Enter")
        return self

    def finish(self, folder):
        """Answer the rest, and keep the downloaded file."""
        with self.page.expect_download() as download:
            self.answer()
        path = folder / download.value.suggested_filename
        download.value.save_as(path)
        return path

    def _key(self, screen):
        if not screen.requested_key:
            return str(self.rate(screen))
        if self.failures:
            self.failures -= 1
            return "2" if screen.requested_key == "1" else "1"
        return screen.requested_key
