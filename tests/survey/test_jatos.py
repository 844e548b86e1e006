import time

import pytest
from playwright.sync_api import expect
from survey_participants import SMALL, STORY, Participant, build_survey, kept_in_browser, rows_of

from affectscope.errors import InputError
from affectscope.people.ratings import read_ratings
from affectscope.people.settings import RatingsTable, SimilarityTable
from affectscope.people.similarity import read_similarity

NO_CHECKS = SMALL | {"survey.attention_checks": 0}


def link(jatos, study, person="abc"):
    return f"{jatos.address}/publix/{study}?PROLIFIC_PID={person}"


def finish(jatos, person):
    with jatos.hanging("resultData"):  # or the page might leave while it is being read
        person.answer()
    person.page.get_by_text("JATOS's end page").wait_for()
    return person


def wait_until_saved(jatos, n_rows):
    for _ in range(2000):
        if len(rows_of(jatos.results()[-1])) == n_rows:
            return
        time.sleep(0.01)
    pytest.fail(f"The server holds {jatos.results()[-1]!r}.")


def test_exports_count_only_finished_attempts_after_reloads_and_drop_outs(page, tmp_path, jatos):
    build_survey(tmp_path)
    recalled = []
    for number in range(3):
        person = Participant(page, failures=number == 2).begin(link(jatos, "recall", f"id{number}"))
        person.answer(4)
        wait_until_saved(jatos, 3)
        page.reload()
        recalled += finish(jatos, person).seen[1].concepts
    assert recalled == ["joy", "fear", "anger"]
    finish(jatos, Participant(page).begin(link(jatos, "similarity")))
    assert STORY.strip() not in kept_in_browser(page)
    for study, screens, n_rows in [("recall", 4, 3), ("similarity", 2, 1)]:
        Participant(page, lambda screen: 1).begin(link(jatos, study, "gone")).answer(screens)
        wait_until_saved(jatos, n_rows)

    assert [run.state for run in jatos.runs] == ["finished"] * 4 + ["started"] * 2
    for export in jatos.export(tmp_path):
        for task in (None, "recall"):
            ratings = read_ratings(RatingsTable(path=export, task=task))
            assert (ratings.n_kept, ratings.n_excluded) == (2, 1)
            sums = ratings.values.groupby("concept")["value"].sum()
            assert sums.to_dict() == {"joy": 10, "fear": 10}
        similarity = read_similarity(SimilarityTable(path=export))
        assert (similarity.n_kept, similarity.n_excluded) == (1, 0)
        assert similarity.pairs["similarity"].tolist() == [5] * 3


def test_a_closed_tab_on_a_single_use_link_leaves_the_answers_so_far(page, tmp_path, jatos):
    build_survey(tmp_path, NO_CHECKS)
    jatos.single_use = True
    person = Participant(page, lambda screen: 7).begin(link(jatos, "recall")).answer(4)
    wait_until_saved(jatos, 3)
    assert page.goto(link(jatos, "recall")).status == 403
    item = "control" if "control" in person.seen[3].question else "fairness"
    rows = rows_of(jatos.results()[0])
    assert {row["unfinished_item"]: row["unfinished_answer"] for row in rows} == {
        "joy | situation": STORY.strip(),
        "joy | event": "It rained.",
        f"joy | {item}": "7",
    }
    for export in jatos.export(tmp_path):
        with pytest.raises(InputError, match=r"no ratings|nobody has finished"):
            read_ratings(export)
        with pytest.raises(InputError, match=r"no similarity|nobody has finished"):
            read_similarity(export)


def test_a_new_run_goes_on_with_its_own_study_and_attempts_can_be_told_apart(page, tmp_path, jatos):
    build_survey(tmp_path, NO_CHECKS)
    person = Participant(page, lambda screen: 2).begin(link(jatos, "scales")).answer(3)
    wait_until_saved(jatos, 1)
    finish(jatos, Participant(page, lambda screen: 8).begin(link(jatos, "scales-2")))
    page.goto(link(jatos, "scales"))
    page.locator(".scale").wait_for()
    assert len(finish(jatos, person).seen) == 5

    page.goto(link(jatos, "scales"))
    page.get_by_role("button", name="Start again").click()
    finish(jatos, Participant(page, lambda screen: 4).agree())
    partial, other, first, second = map(rows_of, jatos.results())
    assert [row["value"] for row in other + first + second] == list("888222444")
    assert partial[0]["attempt"] == first[0]["attempt"] != second[0]["attempt"]
    assert "" == partial[0]["finished_at"] < first[0]["finished_at"] < second[0]["finished_at"]


def test_the_completion_address_waits_for_a_save_that_arrives(page, tmp_path, jatos):
    completion = f"{jatos.address}/complete?cc=A1"
    build_survey(tmp_path, SMALL | {"survey.completion_url.scales": completion})
    jatos.failing = {"resultData"}
    Participant(page).begin(link(jatos, "scales")).answer()
    page.get_by_text("not all reached").wait_for()
    page.reload()
    page.get_by_text("not all reached").wait_for()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download my answers").click()
    assert page.get_by_role("link").count() == 0
    assert (jatos.results(), jatos.runs[0].state) == (["", ""], "started")

    jatos.failing = set()
    page.get_by_role("button", name="Try again").click()
    page.wait_for_url(completion)
    assert jatos.results() == ["", download.value.path().read_text(encoding="utf-8-sig")]
    assert jatos.runs[0].state == "finished"


def test_saves_do_not_pile_up_on_a_slow_line_nor_need_the_run_to_end(page, tmp_path, jatos):
    completion = f"{jatos.address}/complete"
    build_survey(tmp_path, SMALL | {"survey.completion_url": completion})
    jatos.failing = {"end"}
    saves = []
    page.on("request", lambda request: request.method == "PUT" and saves.append(request))
    with jatos.hanging("resultData"):
        Participant(page).begin(link(jatos, "scales")).answer()
        page.get_by_role("button", name="Download my answers").wait_for()
        assert page.get_by_role("link").count() == 0
    page.get_by_role("link", name="Finish the study").click()
    page.wait_for_url(completion)
    assert len(saves) == 2
    assert [row["value"] for row in rows_of(jatos.results()[0])] == ["5"] * 3


def test_a_slot_that_someone_else_took_first_is_not_given_twice(page, tmp_path, jatos):
    build_survey(tmp_path)
    page.goto(link(jatos, "recall"))
    page.get_by_role("heading", name="Consent").wait_for()
    jatos.batches["recall"]["slots-recall"] = 1
    assert Participant(page).agree().answer(1).look().concepts == ["fear"]
    assert jatos.batches["recall"] == {"slots-recall": 2}


def test_a_counter_that_hangs_is_soon_given_up(page, tmp_path, jatos):
    build_survey(tmp_path)
    page.clock.install(time=0)
    page.goto(link(jatos, "recall"))
    page.get_by_role("heading", name="Consent").wait_for()
    page.clock.pause_at(3600)
    with jatos.hanging("batch"):
        page.get_by_role("button", name="I agree to take part").click()
        expect(page.get_by_role("status")).to_have_text("One moment…")
        page.clock.run_for(4000)
        page.get_by_role("heading", name="A situation from your life").wait_for()
        assert jatos.batches == {"recall": {}}


def test_declining_aborts_the_run_takes_no_slot_and_stays_on_the_page(page, tmp_path, jatos):
    build_survey(tmp_path)
    page.goto(link(jatos, "scales"))
    with page.expect_response("**/abort") as abort:
        page.get_by_role("button", name="I do not agree").click()
    assert not abort.value.request.is_navigation_request()
    page.get_by_text("Nothing has been saved").wait_for()
    assert (jatos.runs[0].state, jatos.batches) == ("aborted", {"scales": {}})
