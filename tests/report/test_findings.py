"""The report's sentences, read against the tables. Nothing is drawn here."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from report_runs import NAMES, extras, results, typed

from affectscope.neurons.link import compute_lesion_link
from affectscope.neurons.reach import needed_at_floor
from affectscope.neurons.report import parts, sections
from affectscope.neurons.report.evidence import resolution, verdict
from affectscope.page.blocks import Caution, Finding, Plot, Table
from affectscope.settings import Inference
from affectscope.stats.permutation import fdr

MODEL_TABLES = {"accuracy", "lesion_baseline", "texts", "samples", "tuning"}


def report(tables, facts, **settings):
    return {s.id: s.blocks for s in sections(typed(tables, facts, **settings))}


def findings(tables, facts, **settings):
    """Each section's own result, by section id."""
    return {
        part.section.id: f"{part.finding} {part.detail}"
        for part in parts(typed(tables, facts, **settings))
        if part.finding
    }


def cautions(tables, facts):
    summary = report(tables, facts)["summary"]
    return {block.topic: block.text for block in summary if isinstance(block, Caution)}


def test_a_planted_effect_is_reported_with_its_numbers():
    tables, facts = results()
    said = findings(tables, facts)
    for topic in ("neurons", "lesions", "weights"):
        assert said[topic].startswith("For 1 of 4 attributes (valence), there is evidence")
    top = tables["attribute_effects"].set_index("attribute").loc["valence"]
    assert f"for valence, is {100 * top['drop']:.1f} points" in said["lesions"]
    assert (
        f"90% interval {100 * top['ci_low']:.1f} to {100 * top['ci_high']:.1f}" in said["lesions"]
    )
    assert f"mean accuracy of {tables['accuracy']['accuracy'].mean():.1%}" in said["accuracy"]
    assert "Of 1,200 texts, 1 was empty and 7 were cut" in said["accuracy"]
    assert "12 kept and 3 excluded" in said["ratings"]
    assert cautions(tables, facts) == {}


def test_no_effect_is_reported_as_no_evidence():
    said = findings(*results(planted=False))
    for topic in ("neurons", "lesions", "weights"):
        assert said[topic].startswith("There is no evidence")
    with_more_attributes = findings(*results(planted=False, attributes=tuple("abcdef")))
    assert with_more_attributes["link"].startswith("There is no evidence")


def test_a_test_that_could_not_have_passed_says_what_it_would_take():
    said = findings(*results(planted=False, controls=39))["lesions"]
    assert said.startswith("This run cannot tell") and "no evidence" not in said
    assert "unless 2 did together. It would take 79 control masks" in said
    said = findings(*results(concepts=("joy", "fear", "awe", "calm"), planted=False))
    for topic in ("neurons", "weights"):
        assert said[topic].startswith("This run cannot tell")
        assert "With 4 concepts" in said[topic] and "It would take more concepts" in said[topic]


def test_a_link_among_too_few_distinct_attributes_cannot_be_told():
    tables, facts = results()
    scores = tables["attribute_scores"].set_index("concept")
    pairs = scores.iloc[:, [0, 0, 1, 1]].set_axis(scores.columns, axis=1) + 0.01 * scores
    weights = tables["attribute_weights"].assign(tau=[0.5, 0.5, 0.1, 0.1])
    effects = {"attribute_effects": tables["attribute_effects"].assign(drop=[5, 4, 1, 0])}
    tables |= compute_lesion_link(effects["attribute_effects"], weights, pairs, Inference())
    assert tables["weight_effect"]["raw_r"].item() > 0.95
    said = findings(tables, facts)["link"]
    assert said.startswith("This run cannot tell") and "It takes more attributes" in said


def test_a_verdict_rests_on_q_and_names_what_was_not_tested():
    table = pd.DataFrame(
        {"attribute": list("abcd"), "p": [0.01, 0.04, 0.5, np.nan], "q": [0.05, 0.06, 0.5, np.nan]}
    )
    assert verdict(table, "it holds", 0.05) == (
        "For 1 of 3 attributes (a), there is evidence that it holds (q ≤ .05). "
        "Without correction for 3 tests, b would pass too. No test was possible for d."
    )
    assert verdict(table[3:], "it holds", 0.05) == "Whether it holds could not be tested."


@given(st.integers(2, 1500), st.integers(1, 60), st.sampled_from([0.01, 0.05, 0.1]))
def test_what_is_said_to_be_reachable_is_what_the_correction_allows(controls, n_tests, alpha):
    floor = 1 / (controls + 1)
    reached = [
        k
        for k in range(1, n_tests + 1)
        if fdr([floor] * k + [1] * (n_tests - k))[0] <= alpha + 1e-12
    ]
    needed = needed_at_floor(floor, n_tests, alpha)
    assert needed == reached[0] if reached else needed > n_tests


def test_the_reach_of_the_controls_is_put_in_words():
    assert "neither p nor q could reach .05" in resolution(14, "control", 14, 0.05)
    assert "1/40 (.025)" in resolution(39, "control", 14, 0.05)
    assert "at least 7 of the 14 attributes" in resolution(39, "control", 14, 0.05)
    assert "a single attribute" in resolution(279, "control", 14, 0.05)


def test_too_few_controls_bring_a_warning():
    tables, facts = results(controls=9)
    assert (
        "it would take 79" in cautions(tables, facts)["Too few control masks to rule out an effect"]
    )
    assert (
        "For valence, the lesion costs more than every control"
        in findings(tables, facts)["lesions"]
    )


@pytest.mark.parametrize(("accuracy", "n", "warned"), [(0.52, 6000, 1), (0.6, 4, 1), (0.6, 60, 0)])
def test_a_model_at_chance_brings_a_warning(accuracy, n, warned):
    tables, facts = results()
    tables["accuracy"] = tables["accuracy"].assign(accuracy=accuracy, n=n)
    assert ("The model is not clearly above chance" in cautions(tables, facts)) == warned


@pytest.mark.parametrize("rate", [0.02, 0.98])
def test_collapsed_answers_bring_a_warning(rate):
    tables, facts = results()
    tables["mask_scores"].loc[[0, 10], "answer_rate"] = rate
    warning = cautions(tables, facts)["Lesions collapse the answers"]
    assert warning.startswith("Under 2 of 83 masks (1 selective)")


def test_the_reported_size_is_not_chosen_by_its_result():
    tables, facts = results(sizes=(10, 40, 20), controls=19)
    tables["weight_effect"] = tables["weight_effect"].assign(
        p=[0.04, 0.9, 0.9], p_any_size=0.12, smallest_p=0.04
    )
    tables["attribute_effects"].loc[lambda rows: rows["n_neurons"] == 40, ["p", "q"]] = 0.001
    said = findings(tables, facts)
    assert "top 10 neurons" in said["lesions"]
    assert said["link"].startswith("Allowing for the choice among 3 sizes, there is no evidence")


def test_sections_appear_only_with_their_tables():
    tables, facts = results()
    assert not {"representations", "doses", "paper", "published"} & set(report(tables, facts))
    added = set(report(tables | extras(tables), facts)) - set(report(tables, facts))
    assert added == {"representations", "doses", "least-related", "hidden-words"}

    lesions = {name for name in tables if "effect" in name and name != "unique_effects"}
    for name in {*MODEL_TABLES, *lesions, "mask_scores", "attribute_weights", "noise_ceiling"}:
        del tables[name]
    del facts["model"]
    bare = report(tables, facts)
    assert list(bare) == ["summary", "ratings", "neurons", "explorer", "methods", "record"]
    assert "No model was run here" in bare["summary"][0]
    assert "lesion" not in " ".join(b for b in bare["methods"] if isinstance(b, str)).lower()


def departures(**settings):
    tables, facts = results()
    facts |= settings.pop("facts", {})
    return {b.topic for b in report(tables, facts, **settings)["methods"] if isinstance(b, Finding)}


def test_departures_follow_the_settings():
    papers = departures(
        replicates="li2023",
        prompts={
            "layout": "joint",
            "start": "random",
            "shared": False,
            "answers": ["negative", "positive"],
            "positions": "zero",
            "seeds": list(range(12)),
        },
        samples=dict.fromkeys(["train", "dev", "test", "lesions"]),
        lesions={"control": "uniform"},
        facts={
            "model": {"name": "FacebookAI/roberta-base", "revision": None, "causal": False},
            "prompt_length": 100,
            "n_spared": 0,
        },
    )
    assert {"Test split", "Negatives", "Test of lesions"} < papers
    assert departures() - papers == {
        *("Data", "Model", "Layout", "Prompt length", "Start", "Shared base", "Answer words"),
        *("Positions", "Seeds", "Sampled texts", "Spared neurons", "Controls"),
    }


def test_the_papers_procedures_are_labelled_and_kept_out_of_the_findings():
    tables, facts = results(replicates=True, controls=19)
    blocks = report(tables, facts, replicates="li2023")
    plots = [block for block in blocks["published"] if isinstance(block, Plot)]
    assert len(plots) >= 5
    assert all("not valid inference" in plot.label for plot in plots)
    said = findings(tables, facts, replicates="li2023")
    assert said.pop("paper").startswith(f"Of {len(tables['claims'])} claims")
    assert said == findings(*results(controls=19))


def test_a_weight_whose_interval_includes_zero_is_called_weak():
    tables, facts = results()
    assert "weak" not in findings(tables, facts)["weights"]
    tables["attribute_weights"]["ci_low"] = -0.01
    assert "For valence the one-sided test passes but" in findings(tables, facts)["weights"]


def test_the_methods_give_the_settings_used():
    changes = {"tuning": {"steps": 55, "warmup": 7}, "prompts": {"template": "Is it {}?"}}
    methods = report(*results(), **changes)["methods"]
    text = " ".join(block for block in methods if isinstance(block, str))
    for phrase in (
        "55 updates",
        "warm-up over 7 updates",
        "“Is it [concept]?”",
        "79 control masks",
    ):
        assert phrase in text
    assert any("warm-up" in block.text for block in methods if isinstance(block, Finding))


@pytest.mark.parametrize(("names", "section"), [(True, "need_link"), (False, "link")])
def test_earlier_run_report_withholds_link(names, section):
    tables, facts = results(names=names, replicates=not names, controls=19)
    del facts["covariates"]
    for name in ("decoding_tests", "conditional_interventions", "conditional_weights"):
        tables.pop(name, None)
    name = "intervention_link" if names else "weight_effect"
    columns = tables[name].columns.drop(["redundancy_r", "weight_fraction"])
    tables[name] = tables[name][columns].assign(r=0.76, p=0.003)
    if not names:
        tables["claims"] = tables["claims"].assign(survives="yes")

    blocks = report(tables, facts, **(NAMES if names else {"replicates": "li2023"}))

    (result,) = (block.text for block in blocks[section] if isinstance(block, Finding))
    assert result.startswith("This run cannot tell") and "its test is withheld" in result
    assert not any(isinstance(block, Plot | Table) for block in blocks[section])
    assert any("predates" in b.topic for b in blocks["summary"] if isinstance(b, Caution))
    if not names:
        claims = next(block.frame for block in blocks["paper"] if isinstance(block, Table))
        assert list(claims["survives"][-2:]) == ["untested", "untested"]


def test_null_results_beside_model_at_chance_are_cannot_tell():
    tables, facts = results(planted=False)
    tables["accuracy"] = tables["accuracy"].assign(accuracy=0.51)
    actual = findings(tables, facts)
    for section in ("neurons", "lesions"):
        assert actual[section].startswith("This run cannot tell")
    assert actual["weights"].startswith("There is no evidence")
    needed = typed(tables, facts).findings.query("question == 'needed'")
    assert set(needed["verdict"]) == {"cannot_tell"}
