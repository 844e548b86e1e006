import hashlib
import io
import subprocess
import tarfile
from pathlib import Path

import pytest
from PIL import Image
from survey_participants import PICTURES, SMALL, build_survey, page_design

from affectscope import write_survey
from affectscope.config.load import load_study
from affectscope.errors import InputError
from affectscope.survey import jspsych
from affectscope.survey.design import read_wording


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    """A small stand-in for the pinned package, which a stand-in for npm delivers."""
    script, packed = b"var initJsPsych;\n//# sourceMappingURL=elsewhere", io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo(jspsych.SCRIPT)
        member.size = len(script)
        archive.addfile(member, io.BytesIO(script))
    content = packed.getvalue()
    monkeypatch.setattr(jspsych, "SHA256", hashlib.sha256(content).hexdigest())
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setattr("shutil.which", lambda name: name)
    deliver(monkeypatch, content)
    return content


def deliver(monkeypatch, content):
    def npm(command, cwd, **options):
        assert command[1:3] == ["pack", f"jspsych@{jspsych.VERSION}"]
        if content is None:
            raise subprocess.CalledProcessError(1, command, stderr=b"code ENOTFOUND\nmore")
        (Path(cwd) / jspsych.TARBALL).write_bytes(content)

    monkeypatch.setattr(subprocess, "run", npm)


def written(pages):
    return {path.stem for path in pages.glob("*.html")} - {"index"}


def names(pages, kind):
    return [entry["name"] for entry in page_design(pages / "scales.html")[kind]]


def test_the_example_has_all_four_tasks_and_the_licence(tmp_path):
    pages = write_survey(load_study("example"), tmp_path / "pages").parent
    assert written(pages) == {"scales", "pictures", "recall", "similarity"}
    assert "Permission is hereby granted" in (pages / "assets/jspsych-LICENSE.txt").read_text()
    assert (pages / "assets/jspsych.js").read_text() == "var initJsPsych;\n"


@pytest.mark.parametrize("empty_folder", [False, True])
def test_without_ratings_the_texts_name_the_concepts(tmp_path, empty_folder):
    if empty_folder:
        (tmp_path / "results").mkdir()
    (tmp_path / "texts.csv").write_text("text,label\na,awe\nb,envy\nc,neutral\nd,awe\n")
    pages = build_survey(tmp_path, {"data.texts": "texts.csv"})
    assert written(pages) == {"scales", "similarity"}
    assert sorted(names(pages, "concepts")) == ["awe", "envy"]
    scales = page_design(pages / "scales.html")["attributes"]
    assert {scale["name"]: scale["labels"] for scale in scales} == {
        "valence": ["very unpleasant", "very pleasant"],
        "arousal": ["very calming", "very arousing"],
    }


def test_existing_ratings_name_the_concepts_and_attributes(tmp_path):
    (tmp_path / "ratings.csv").write_text("concept,warmth\nawe,1\nenvy,2\nhope,4\n")
    (tmp_path / "items.csv").write_text("concept,q1,q2\nawe,1,2\nenvy,2,5\nhope,4,3\n")
    tables = ["ratings.csv", {"path": "items.csv", "components": 1}]
    pages = build_survey(tmp_path, {"data.ratings": tables})
    assert (names(pages, "concepts"), names(pages, "attributes")) == (
        ["awe", "envy", "hope"],
        ["warmth"],
    )


def test_an_attribute_that_no_task_collects_gets_a_scale(tmp_path):
    pages = build_survey(tmp_path, SMALL | {"data.attributes": ["Control", "warmth"]})
    assert names(pages, "attributes") == ["valence", "warmth"]


def test_rebuilding_drops_old_tasks_and_pictures_and_keeps_other_files(tmp_path):
    pages = build_survey(tmp_path)
    (pages / "assets/logo.svg").write_text("mine")
    build_survey(tmp_path, {"data.concepts": ["awe", "envy"]})
    assert written(pages) == {"scales", "similarity"}
    assert [path.name for path in pages.glob("assets/*.svg")] == ["logo.svg"]


def test_someone_elses_folder_is_left_alone(tmp_path):
    (tmp_path / "pages").mkdir()
    (tmp_path / "pages/index.html").write_text("mine")
    with pytest.raises(InputError, match="other than a survey"):
        build_survey(tmp_path)
    assert (tmp_path / "pages/index.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data.concepts": []}, "data.concepts"),
        ({"data.concepts": [f"c{number}" for number in range(501)]}, "2 to 500"),
        ({"data.concepts": ["joy", "Joy "]}, "twice"),
        ({"data.concepts": ["joy", "feer"], "data.texts": "builtin:example/texts.csv"}, "feer"),
        ({"survey.definitions": {"joy": "gladness", "fear": "dread"}}, "anger"),
        ({"survey.items": {"Valence": "It was pleasant."}}, "'Valence' twice"),
        ({"survey.pictures": {"face": f"{PICTURES}/absent.png"}}, "absent.png"),
        ({"survey.pictures": {"face": "face.tiff"}}, "cannot show"),
        ({"survey.language": "German"}, 'code, such as "de"'),
        ({"survey.language": "de-DE-DE"}, 'code, such as "de"'),
        ({"survey.consent": "absent.txt"}, "absent.txt"),
        ({"survey.consent": "latin.txt"}, "UTF-8"),
        ({"survey.completion_url": "javascript:void(0)"}, "https://"),
        ({"survey.completion_url": "example.org/done"}, "https://"),
        ({"survey.item_labels": ["a", "b", "c", "d"]}, "2, 3, 5 or 9"),
        ({"survey.allowed_failures": 2}, "nobody can fail"),
        ({"survey.wording": {"nxt": "Weiter"}}, "Did you mean 'next'"),
        ({"survey.wording": {"attention_check": "Bitte wählen"}}, "braces"),
        ({"survey.jspsych": "latin.txt"}, "checksum"),
    ],
)
def test_bad_settings_are_named_before_anything_is_written(tmp_path, change, message):
    (tmp_path / "latin.txt").write_text("Einverständnis", encoding="latin-1")
    with pytest.raises(InputError, match=message):
        build_survey(tmp_path, SMALL | change)
    assert not (tmp_path / "pages").exists()


@pytest.mark.parametrize("ending", ["png", "jpg", "gif", "webp", "svg"])
def test_a_picture_must_be_whole_and_a_picture(tmp_path, ending):
    file = tmp_path / f"face.{ending}"
    if ending == "svg":
        file.write_text('<svg xmlns="http://www.w3.org/2000/svg"><circle r="1"/></svg>')
    else:
        Image.linear_gradient("L").save(file)
    settings = SMALL | {"survey.pictures": {"face": file.name}}
    assert "pictures" in written(build_survey(tmp_path, settings))
    whole = file.read_bytes()
    for content in (whole[: len(whole) // 2], b"some text", b"<html>Not found</html>"):
        file.write_bytes(content)
        with pytest.raises(InputError, match=f"{file.name} is damaged"):
            build_survey(tmp_path, settings)


def test_entries_left_in_english_are_named(tmp_path, capsys):
    build_survey(tmp_path, SMALL | {"survey.language": "en-GB"})
    assert not capsys.readouterr().err
    wording = read_wording({})
    for name in ("next", "item_low", "item_high"):
        del wording[name]
    german = {"language": "de_DE", "wording": wording, "item_labels": ["nein", "ja"]}
    pages = build_survey(tmp_path, SMALL | {f"survey.{key}": german[key] for key in german})
    assert "still in English: 'next'. " in capsys.readouterr().err
    assert "still in English" in (pages / "index.html").read_text()


def test_jspsych_is_fetched_once_and_again_if_the_cache_is_damaged(tmp_path, monkeypatch, package):
    script = jspsych.jspsych_script(None)
    deliver(monkeypatch, None)
    assert jspsych.jspsych_script(None) == script
    (tmp_path / "cache" / jspsych.TARBALL).write_bytes(package[:-1])
    with pytest.raises(InputError, match=r"ENOTFOUND.*survey\.jspsych"):
        jspsych.jspsych_script(None)


def test_a_download_with_another_checksum_is_not_kept(tmp_path, monkeypatch):
    deliver(monkeypatch, b"something else")
    with pytest.raises(InputError, match="checksum"):
        jspsych.jspsych_script(None)
    assert not (tmp_path / "cache").exists()


def test_without_npm_a_downloaded_package_serves(tmp_path, monkeypatch, package):
    monkeypatch.setattr("shutil.which", lambda name: None)
    with pytest.raises(InputError, match=r"Node\.js.*survey\.jspsych"):
        build_survey(tmp_path)
    (tmp_path / "copy.tgz").write_bytes(package)
    assert len(written(build_survey(tmp_path, SMALL | {"survey.jspsych": "copy.tgz"}))) == 4
