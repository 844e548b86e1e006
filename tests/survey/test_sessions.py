"""Whose answers a browser shows: with several people, tabs, studies and builds."""

import shutil

import pytest
from playwright.sync_api import expect
from survey_participants import SMALL, STORY, Participant, build_survey, kept_in_browser, rows_of

PLACEHOLDER = "?PROLIFIC_PID={{%PROLIFIC_PID%}}"
WITH_ID = "?PROLIFIC_PID=first"


@pytest.fixture
def recall(tmp_path, server):
    build_survey(tmp_path)
    return f"{server}/pages/recall.html"


def write_story(page, link):
    person = Participant(page).begin(link).answer(1)
    page.locator("textarea").fill(STORY)
    return person


def expect_consent(page):
    page.get_by_role("heading", name="Consent").wait_for()


@pytest.mark.parametrize("query", ["", PLACEHOLDER])
def test_a_finished_task_leaves_nothing_for_the_next_person(page, tmp_path, recall, query):
    earlier = rows_of(Participant(page).begin(recall + query).finish(tmp_path))
    assert "rain" not in kept_in_browser(page)
    page.reload()
    next_person = Participant(page, story="other " * 100, event="Other.")
    later = rows_of(next_person.agree().finish(tmp_path))
    assert "rain" in str(earlier)
    assert "rain" not in str(later)
    assert earlier[0]["participant"] != later[0]["participant"]


def test_back_does_not_bring_a_finished_persons_answers(page, tmp_path, recall):
    Participant(page).begin(recall + WITH_ID).finish(tmp_path)
    assert "rain" not in kept_in_browser(page)
    page.reload()
    page.get_by_text("already finished").wait_for()
    page.goto(f"{recall}?PROLIFIC_PID=second")
    expect_consent(page)
    page.go_back()
    page.get_by_text("opened for someone else").wait_for()


@pytest.mark.parametrize("task", ["recall", "scales"])
def test_back_does_not_bring_an_unfinished_story_but_its_writers_link_does(page, recall, task):
    write_story(page, recall + WITH_ID)
    page.goto(recall.replace("recall", task) + "?PROLIFIC_PID=second")
    expect_consent(page)
    for move in (page.go_back, page.reload):
        move()
        page.get_by_text("opened for someone else").wait_for()
    page = page.context.new_page()
    page.goto(recall + WITH_ID)
    expect(page.locator("textarea")).to_have_value(STORY)


@pytest.mark.parametrize(("query", "shown"), [(WITH_ID, "someone else"), ("?slot=1", "Consent")])
def test_an_old_copy_of_a_tabs_storage_brings_nobody_back(page, recall, query, shown):
    """Firefox may restore one with the page."""
    write_story(page, recall + query)
    old = page.evaluate("({...sessionStorage})")
    page.goto(f"{recall}?PROLIFIC_PID=second")
    expect_consent(page)
    page.evaluate("old => { Object.assign(sessionStorage, old) }", old)
    page.go_back()
    page.get_by_text(shown).first.wait_for()
    assert not page.locator("textarea").count()


def test_without_an_id_a_story_survives_a_reload_but_not_the_next_person(page, recall):
    write_story(page, f"{recall}?slot=1")
    page.reload()
    expect(page.locator("textarea")).to_have_value(STORY)
    page.goto("about:blank")
    page.goto(f"{recall}?slot=1")
    page.get_by_text("its answers will be removed").wait_for()
    Participant(page).agree().answer(1)
    expect(page.locator("textarea")).to_have_value("")
    assert "rain" not in kept_in_browser(page)


def test_two_studies_on_one_host_share_nothing(page, tmp_path, recall):
    shutil.copytree(tmp_path / "pages", tmp_path / "other")
    write_story(page, recall + WITH_ID)
    Participant(page).begin(recall.replace("pages", "other") + WITH_ID).answer(1)
    expect(page.locator("textarea")).to_have_value("")
    page.goto(recall + WITH_ID)
    expect(page.locator("textarea")).to_have_value(STORY)


@pytest.mark.parametrize("is_told", [True, False])
def test_one_tab_is_live_and_the_person_finishes_once(page, tmp_path, recall, is_told):
    if not is_told:  # as when a phone has put the tab to sleep
        page.add_init_script("addEventListener('storage', (e) => e.stopImmediatePropagation())")
    person = Participant(page).begin(recall + WITH_ID).answer(1)
    second = page.context.new_page()
    second.goto(recall + WITH_ID)
    second.locator("textarea").fill(STORY)
    if not is_told:
        page.wait_for_function("JSON.stringify(localStorage).includes('rain')")
        page.locator("textarea").press("x")
    page.get_by_role("button", name="Use this tab instead").click()
    expect(page.locator("textarea")).to_have_value(STORY)
    second.get_by_text("opened in another tab").wait_for()
    person.finish(tmp_path)
    second.reload()
    second.get_by_text("already finished").wait_for()


@pytest.mark.parametrize("query", ["", WITH_ID])
def test_a_tab_left_at_the_consent_form_cannot_start_over_the_live_one(page, recall, query):
    page.goto(recall + query)
    expect_consent(page)
    second = page.context.new_page()
    write_story(second, recall + query)
    page.get_by_text("opened in another tab").wait_for()
    second.reload()
    expect(second.locator("textarea")).to_have_value(STORY)


def test_progress_outlasts_new_words_and_both_sides_hear_of_new_questions(page, tmp_path, capsys):
    definitions = dict.fromkeys(SMALL["data.concepts"], "a feelling")
    pages = build_survey(tmp_path, SMALL | {"survey.definitions": definitions})
    write_story(page, (pages / "recall.html").as_uri())
    edited = SMALL | {"survey.definitions": dict.fromkeys(definitions, "a feeling")}
    build_survey(tmp_path, edited)
    page.reload()
    expect(page.locator("textarea")).to_have_value(STORY)
    expect(page.locator(".concept span")).to_have_text("a feeling")
    assert not capsys.readouterr().err

    build_survey(tmp_path, edited | {"survey.items": {"effort": "It took effort."}})
    [warning] = capsys.readouterr().err.splitlines()
    assert warning.startswith("recall.html")
    page.reload()
    page.get_by_text("questions have changed").wait_for()
    page.get_by_role("button", name="Start again").click()
    [row] = rows_of(Participant(page).agree().finish(tmp_path))
    assert row["attribute"] == "effort"
