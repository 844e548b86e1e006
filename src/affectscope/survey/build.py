"""Writing a study's browser tasks as a folder of static pages."""

import sys
from pathlib import Path

from jinja2 import Environment, PackageLoader

from affectscope.data.names import listed
from affectscope.data.writing import write_bytes, writing_to
from affectscope.errors import InputError
from affectscope.people.settings import ConceptData
from affectscope.survey import jspsych
from affectscope.survey.design import DEFAULTS, Design, design_tasks, untranslated
from affectscope.survey.material import gather_material
from affectscope.survey.settings import TASKS, Survey, Task

ASSETS = Path(__file__).with_name("assets")
GENERATOR = "affectscope survey"


def write_survey(title: str, data: ConceptData, survey: Survey, out: Path) -> Path:
    """Write the tasks for which the study has material. Returns the page that lists them."""
    _refuse_foreign(out)
    material = gather_material(data, survey)
    designs = design_tasks(survey, material)
    warnings = _language_warnings(survey) + _restart_warnings(designs, out)
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True)
    overview = templates.get_template("index.html").render(
        title=title,
        tasks=TASKS,
        designs=designs,
        has_consent=material.consent is not None,
        warnings=warnings,
        generator=GENERATOR,
        jspsych_version=jspsych.VERSION,
    )
    files = {"index.html": overview.encode()}
    for task, design in designs.items():
        page = templates.get_template("task.html").render(design=design, language=survey.language)
        files[f"{task}.html"] = page.encode()
    files["assets/jspsych.js"] = jspsych.jspsych_script(survey.jspsych)
    files |= {f"assets/{path.name}": path.read_bytes() for path in ASSETS.iterdir()}
    for pictures in material.pictures.values():
        files |= {f"assets/{picture.name}": picture.content for picture in pictures}
    _replace_survey(out, files)
    for warning in warnings:
        print(warning, file=sys.stderr)
    return out / "index.html"


def _language_warnings(survey: Survey) -> list[str]:
    if not (english := untranslated(survey)):
        return []
    return [
        f"survey.language is {survey.language!r}, but these entries of {DEFAULTS.name} are still "
        f"in English: {listed(english)}. Translate them in [survey.wording]."
    ]


def _restart_warnings(designs: dict[Task, Design], out: Path) -> list[str]:
    return [
        f"{page.name} now has other concepts, attributes, checks or shares. Anyone who is "
        "part-way through it will be asked to start again."
        for task, design in designs.items()
        if (page := out / f"{task}.html").is_file()
        and design["fingerprint"].encode() not in page.read_bytes()
    ]


def _refuse_foreign(out: Path) -> None:
    index = out / "index.html"
    ours = index.is_file() and f'content="{GENERATOR}"'.encode() in index.read_bytes()
    if not ours and (out.is_file() or any(out.glob("[!.]*"))):
        raise InputError(
            f"{out} holds something other than a survey. Choose a new or empty folder."
        )


def _replace_survey(out: Path, files: dict[str, bytes]) -> None:
    """Pages and pictures that the study no longer has are removed, lest they stay online."""
    earlier = [*(out / f"{task}.html" for task in TASKS), *out.glob(f"assets/{'[0-9a-f]' * 16}.*")]
    with writing_to(out):
        for path in earlier:
            path.unlink(missing_ok=True)
    for name, content in files.items():
        write_bytes(out / name, content)
