"""The manual's commands and code run as written, with tiny models standing in for the real ones."""

import io
import json
import os
import re
import runpy
import shlex
from pathlib import Path

import pytest
from tiny import save_tiny_model

import affectscope
from affectscope.settings import BUILTIN_FOLDER

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def stand_in_models(folder):
    """A folder that has a model's name is used in its place."""
    texts = [path.read_text() for path in BUILTIN_FOLDER.glob("*/texts.csv")]
    words = sorted(set(re.findall(r"\w+", " ".join(texts).lower())))
    save_tiny_model(folder / "FacebookAI" / "roberta-base", "roberta", words)
    save_tiny_model(folder / "HuggingFaceTB" / "SmolLM2-135M-Instruct", "llama", words)
    save_tiny_model(folder / "distilbert" / "distilgpt2", "gpt2", words)


def test_the_tutorial(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stand_in_models(tmp_path / "my-study")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)
    for line in "".join(blocks).splitlines():
        words = shlex.split(line)
        if words[0] == "echo":
            monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(words[1].encode())))
        printed = command(*words[words.index("affectscope") + 1 :])

    assert printed.out.splitlines()[1].startswith("I can't believe")
    for name in ("gpt2", "smol", "both"):
        assert "model-labelled" in (tmp_path / "runs" / name / "report.html").read_text().lower()


def test_the_notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stand_in_models(tmp_path)
    names = {}
    for cell in json.loads((ROOT / "docs" / "tour.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert len(names["run"].results()["attribute_effects"]) == 6


@pytest.mark.parametrize(
    ("script", "page"), [("settings", "settings"), ("results", "result-tables")]
)
def test_the_generated_pages_are_current(script, page):
    reference = runpy.run_path(str(ROOT / "scripts" / f"{script}_reference.py"))["reference"]
    assert (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8") == reference()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


@pytest.mark.skipif(not os.environ.get("AFFECTSCOPE_TEST_MODELS"), reason="downloads a model")
def test_the_example_learns_its_task(tmp_path):
    run = affectscope.run("example", tmp_path, {"lesions.controls": 2, "interventions.methods": []})
    assert run.results()["accuracy"]["accuracy"].mean() >= 0.65
