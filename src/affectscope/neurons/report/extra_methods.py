"""The Methods' paragraphs on the optional analyses."""

from affectscope.neurons.report.extras import REPRESENTATIONS, dosed_controls
from affectscope.neurons.report.materials import source
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.wording import count, listing, sentences


def further_analyses(run: R) -> list[str]:
    analyses = {
        R.agreement_correlation: _agreement,
        R.representations: _representations,
        R.least_related: _least_related,
        R.dose_response: _doses,
        R.hidden_words: _hidden_words,
        R.reproduction: _replication,
    }
    return [describe(run) for table, describe in analyses.items() if run.has(table)]


def _agreement(run: R) -> str:
    table = run.settings.data.agreement
    return (
        "Each concept's accuracy was correlated (Pearson's r) with how far raters agreed on its "
        f"label (Cohen's kappa{f', from {source(table.path)}' if table else ''}). The test "
        "shuffled the concepts, and the interval came from Fisher's z."
    )


def _representations(run: R) -> str:
    kinds = run.representations["representation"].unique()
    return sentences(
        f"The test of each attribute's top {count(run.main_size(R.representations))} neurons was "
        "repeated on other activations, with the neurons chosen anew.",
        *(REPRESENTATIONS[kind] for kind in kinds if kind != "prompts"),
        "Their differences between concepts, summed over all neurons, were compared with the "
        "prompts' by Kendall's tau-b, tested by shuffling the concepts.",
    )


def _least_related(run: R) -> str:
    return (
        "As a check, the neurons whose tau with an attribute was nearest to 0 were lesioned too, "
        "and ranked among the same controls."
    )


def _doses(run: R) -> str:
    doses = listing((f"{dose:g}" for dose in sorted(run.dose_response["dose"].unique())), most=60)
    return (
        f"For the curves of dose and response, each attribute's top "
        f"{count(run.main_size(R.dose_response))} neurons were scaled by {doses}, where 0 is the "
        f"lesion and 1 is intact. So were {dosed_controls(run)}. The curves were not tested."
    )


def _hidden_words(run: R) -> str:
    wordings = run.settings.task.names.values() if run.settings.asks_names else []
    more = [word for words in (*wordings, *run.settings.extras.words.values()) for word in words]
    return sentences(
        "The test texts were scored again with every concept's name, and any word that begins "
        "with it, replaced by dots.",
        f"These words were hidden in the same way: {listing(more, most=200)}." * bool(more),
    )


def _replication(run: R) -> str:
    return (
        "The paper's own procedures were also repeated, only to compare numbers. Its claims were "
        "judged by the tests described here."
    )
