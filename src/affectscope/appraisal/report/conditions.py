"""What a reader must be told wherever a score is given."""

from affectscope.appraisal.results import AppraisalResults as R
from affectscope.page.wording import count, listing, plural, sentences
from affectscope.settings import PUBLIC


def of_the_texts(run: R) -> str:
    stories = run.settings.data.stories
    hidden = _is_envent(run) and stories.columns.get("text") == "hidden_emo_text"
    return sentences(
        "Emotion words were hidden in the texts." * hidden,
        "Training and test texts share writers." * _shares_writers(run),
        "No writer of a test story was trained on." * bool(run.facts.get("n_writers")),
        "The texts are public, so a pretrained model may have met them." * _is_public(run),
    )


def of_the_readers(run: R) -> str:
    others = run.facts["other_answers"]
    advantages = [
        "learned from labelled stories",
        *["had other stories by the same writers among them"] * _shares_writers(run),
        *["may have met the texts in pretraining"] * _is_public(run),
    ]
    return sentences(
        f"The contest is not even: the model {listing(advantages)}.",
        f"Readers could also answer {listing(others, 4)}, which counted as wrong." * bool(others),
    )


def of_the_ratings(run: R) -> str:
    if not (gaps := run.facts.get("n_gaps")):
        return ""
    cells = run.facts["n_stories"] * len(run.facts["appraisals"])
    return (
        f"Of the {plural(cells, 'rating')}, {count(gaps)} were missing; as input, a gap took the "
        "training stories' mean."
    )


def _is_public(run: R) -> bool:
    return str(run.settings.data.stories.path).startswith(PUBLIC)


def _is_envent(run: R) -> bool:
    return str(run.settings.data.stories.path).startswith(f"{PUBLIC}envent")


def _shares_writers(run: R) -> bool:
    """The prepared copy of crowd-enVENT has no column of writers to keep apart."""
    return not run.facts.get("n_writers") and (
        _is_envent(run) or run.facts.get("has_writers", False)
    )
