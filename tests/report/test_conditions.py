"""What a reader needs in order to use a finding: its terms, conditions, methods and record."""

import pandas as pd
import pytest
from report_runs import NAMES, extras, results, typed

from affectscope.neurons.report import sections
from affectscope.page.blocks import Caution, Finding, Plot, Table


def report(tables, facts, **settings):
    return {section.id: section.blocks for section in sections(typed(tables, facts, **settings))}


def prose(blocks):
    return " ".join(block for block in blocks if isinstance(block, str))


def finding(page, topic):
    return next(block for block in page[topic] if isinstance(block, Finding))


def record(page):
    return dict(page["record"][-1].frame.to_numpy())


def test_the_methods_describe_the_data_the_people_and_every_analysis():
    tables, facts = results(sizes=(10, 20), controls=19)
    ratings = {"path": "/lab/a.csv", "group": "affect", "scale": [1, 7], "rescale": True}
    data = {
        "texts": "public:goemotions",
        "ratings": ratings | {"checks": {"trap": 7}},
        "similarity": {"path": "/lab/pairs.csv", "scale": [0, 100]},
    }
    settings = {"data": data, "extras": {"words": {"joy": ["glad"]}}}
    page = report(tables | extras(tables), facts, inputs={"public:goemotions": "1"}, **settings)
    text = prose(page["methods"])
    for phrase in (
        "1,200 labelled texts from the public data set goemotions: 900 for training",
        "Demszky",
        "The affect ratings (valence and control) came from a.csv",
        "Of 15 participants, 12 were kept. Those left out (3) failed an attention check (trap)",
        "The scale ran from 1 to 7",
        "rescaled to run from 0 to 1",
        "pairs.csv, and covered 45 of the 45 pairs",
        "ICC(2,k)",
        "among the 2 highest of its own shuffles",
        "“Untrained model”",
        "nearest to 0",
        "4 of the 19 control masks",
        "glad",
        "affectscope 1.2.3",
    ):
        assert phrase in text
    assert "/lab" not in text
    assert "A single neuron's p can be far smaller" in prose(page["neurons"])
    plain = prose(report(tables, facts)["methods"])
    assert not any(word in plain for word in ("rescaled", "dose", "dots", "Untrained"))


@pytest.mark.parametrize(
    ("stored", "said"),
    [({}, "valence, arousal"), ({"valence": 2}, "valence (2 matrices), arousal")],
)
def test_the_methods_of_a_study_with_names(stored, said):
    tables, facts = results(names=True)
    facts |= {"brain_matrices": stored} if stored else {}
    settings = NAMES | {"data": NAMES["data"] | {"brain": "/lab/brain.csv"}}
    text = prose(report(tables, facts, **settings)["methods"])
    for phrase in (f"each region: {said}", "(bag of words)", "1 and 2 times", "60 test"):
        assert phrase in text
    assert "prompt" not in text


def test_the_methods_count_each_tasks_participants():
    tables, facts = results()
    counts = {"table": ["a.csv (faces)", "a.csv (scales)"], "kept": [8, 9], "excluded": [1, 0]}
    tables["participants"] = pd.DataFrame(counts).assign(not_applicable=0)
    text = prose(report(tables, facts, data={"ratings": "/lab/a.csv"})["methods"])
    assert "The faces task: Of 9 participants, 8 were kept" in text
    assert "The scales task: There were 9 participants, and none was excluded" in text


def test_the_record_lists_only_what_ran():
    tables, facts = results()
    prompts, names = record(report(tables, facts)), record(report(*results(names=True), **NAMES))
    assert prompts["settings.model.name"] == "lab/tiny"
    assert prompts["settings.model.revision"] == "0123456789abcdef"
    groups = [{entry.split(".")[1] for entry in one if "." in entry} for one in (prompts, names)]
    assert groups[0] - groups[1] == {"prompts", "tuning"}
    assert groups[1] - groups[0] == {"geometry", "interventions"}

    del facts["model"], tables["tuning"], tables["texts"]
    inputs, data = {"/lab/a.npz": "f" * 64}, {"activations": "/lab/a.npz"}
    imported = record(report(tables, facts, inputs=inputs, data=data))
    assert imported["settings.data.activations"] == "a.npz (ffffffffff)"
    assert not [e for e in imported if e.startswith(("settings.model.", "settings.tuning."))]


def test_the_replication_names_the_claims_and_the_numbers_that_do_not_reproduce():
    tables, facts = results(replicates=True, controls=19)
    del facts["model"], tables["tuning"]
    tables["reproduction"] = pd.DataFrame(
        [("People", 299, 300), ("t", 16.714, 16.887), ("r", 0.473, 0.4729), ("Stars", 20, 20)],
        columns=["quantity", "paper", "ours"],
    ).assign(detail=False, section="Lesions")
    page = report(tables, facts, replicates="li2023")
    text = finding(page, "paper").text
    assert all(claim[1:-1] in text for claim in tables["claims"]["claim"])
    assert "2 of 4 compared numbers, but not “People” (299 there, 300 here) and “t”" in text
    numbers = [block for block in page["paper"] if isinstance(block, Table)][-1]
    assert list(numbers.frame["agrees"] == "yes") == [False, False, True, True]


def test_two_intact_accuracies_are_explained():
    tables, facts = results()
    tables["lesion_baseline"] = tables["accuracy"].assign(accuracy=0.9, n=20)
    detail = finding(report(tables, facts), "lesions").detail
    assert f"not the {tables['accuracy']['accuracy'].mean():.1%} of the whole" in detail
    assert "20 texts a concept on average against 60" in detail
    tables["lesion_baseline"] = tables["accuracy"]
    assert "whole" not in finding(report(tables, facts), "lesions").detail


@pytest.mark.parametrize("names", [False, True])
def test_auc_and_icc_are_defined(names):
    terms = report(*results(names=names), **(NAMES if names else {}))["summary"][-1].items
    assert [term[:7] for term in terms if term[4:7] in ("AUC", "ICC")] == ["The ICC", "The AUC"]


def test_the_dose_curves_count_their_controls_and_leave_the_lesion_to_its_own_finding():
    tables, facts = results()
    page = report(tables | extras(tables), facts)
    text = finding(page, "doses").text
    assert "4 of the 79 control masks" in text
    assert " at 0.5 " in text and " at 0," not in text
    assert all("4 of the 79" in b.caption for b in page["doses"] if isinstance(b, Plot))


@pytest.mark.parametrize(("main_q", "also"), [(0.01, True), (0.9, False)])
def test_a_control_also_mirrors_only_if_the_main_activations_do(main_q, also):
    tables, facts = results()
    tables |= extras(tables)
    kinds = tables["representations"]
    kinds["q"] = kinds["representation"].map({"prompts": main_q, "untrained model": 0.01}).fillna(1)
    (caution,) = (b for b in report(tables, facts)["summary"] if isinstance(b, Caution))
    assert caution.topic.startswith("The untrained model")
    assert ("also" in caution.topic) == also


def test_warnings_go_with_the_opening_figure_and_with_their_section():
    tables, facts = results(controls=9)
    page = report(tables, facts)
    assert "Beware: too few control masks" in page["summary"][0].caption
    assert page["lesions"][0].topic.startswith("Too few control masks")
    assert "Beware" not in report(*results())["summary"][0].caption
