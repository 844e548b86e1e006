"""How well emotions and appraisals are predicted, and how that stands beside Campero et al."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from affectscope.appraisal.report import conditions, figures
from affectscope.appraisal.results import INPUTS, exact
from affectscope.appraisal.results import AppraisalResults as R
from affectscope.page.blocks import Block, Bullets, Part, Plot, Section, Table
from affectscope.page.results import Column
from affectscope.page.wording import (
    MISSING,
    coefficient,
    count,
    listing,
    percent,
    points,
    sentences,
)


def emotions(run: R) -> Part:
    findings = {
        "From text": _from_text(run),
        "Human readers": _against_readers(run),
        "With rated appraisals": _with_ratings(run),
    }
    table = run.prediction
    has_readers = run.row("one reader") is not None
    blocks: list[Block] = [
        sentences(
            "Every score is on held-out stories: those that the model was not trained on. The "
            "model called default was fixed beforehand; the others show what each ingredient adds.",
            conditions.of_the_texts(run),
        ),
        Plot(
            "prediction",
            "Accuracy of each model",
            sentences(
                f"Lines are {run.level} intervals from resampling the {_resampled(run)}.",
                conditions.of_the_texts(run),
            ),
            partial(figures.accuracy, table),
            [R.prediction],
        ),
        _scores(run, table),
        _key(run, table),
        Plot(
            "confusion",
            "Which emotions are confused" + ", by the model and by people" * has_readers,
            "Each row is the stories of one emotion, and shows how the answers from text alone "
            "were spread. The diagonal holds the right answers.",
            partial(figures.confusions, run.confusion),
            [R.confusion, *run.present(R.story_predictions)],
        ),
    ]
    return Part(Section("emotions", "Predicting emotions", blocks), findings)


def _resampled(run: R) -> str:
    return "writers" if run.facts.get("n_writers") else "stories"


def _accuracy(run: R, row: pd.Series) -> str:
    return f"{percent(row['accuracy'])} ({run.interval(row['ci_low'], row['ci_high'], percent)})"


def _from_text(run: R) -> str:
    default, chance = run.row("default"), run.row("chance")
    assert default is not None and chance is not None
    return sentences(
        f"From text alone, the default model chose the right one of {len(run.facts['emotions'])} "
        f"emotions for {_accuracy(run, default)} of {count(default['n'])} held-out stories. Its "
        "macro-F1, which weighs each emotion equally and is 1 at best, was "
        f"{coefficient(default['macro_f1'])}. Chance, taken as always answering with the commonest "
        f"emotion, is {percent(chance['accuracy'])}.",
        "That is no evidence that it beats chance." * bool(default["ci_low"] <= chance["accuracy"]),
        conditions.of_the_texts(run),
    )


def _against_readers(run: R) -> str:
    one, together = run.row("one reader"), run.row("readers together")
    if one is None or together is None:
        return ""
    return sentences(
        *(
            f"{who} was right for {percent(row['accuracy'])} (macro-F1 "
            f"{coefficient(row['macro_f1'])}): {_against_default(run, row)}."
            for who, row in (("One reader", one), ("The readers' plurality vote", together))
        ),
        conditions.of_the_readers(run),
    )


def _against_default(run: R, row: pd.Series) -> str:
    low, high = row["difference_low"], row["difference_high"]
    verdict = (
        "better than" if low > 0 else "worse than" if high < 0 else "not clearly different from"
    )
    size = f"difference {points(row['difference'])} points, {run.interval(low, high, points)}"
    return f"{verdict} the model ({size})"


def _with_ratings(run: R) -> str:
    both, alone = run.row("default", "text+appraisals"), run.row("appraisals", "appraisals")
    if both is None or alone is None:
        return ""
    return sentences(
        f"Given the rated appraisals as well, it reached {_accuracy(run, both)}. A linear "
        f"classifier (SVM) on the appraisals alone reached {percent(alone['accuracy'])}.",
        conditions.of_the_ratings(run),
    )


def _scores(run: R, table: pd.DataFrame) -> Table:
    def span(low: str, high: str, wording: Callable[[float], str]) -> pd.Series:
        return (table[low].map(wording) + " to " + table[high].map(wording)).mask(table[low].isna())

    shown = table.assign(
        input=table["input"].map(INPUTS),
        interval=span("ci_low", "ci_high", percent),
        difference_interval=span("difference_low", "difference_high", points),
    )
    columns = {
        **R.prediction.shown("features input accuracy"),
        "interval": Column("Interval", format),
        **R.prediction.shown("macro_f1 difference"),
        "difference_interval": Column("Interval", format),
    }
    caption = (
        "Against default: accuracy less the default model's with the same input, in percentage "
        f"points, on the same stories. Intervals are {run.level}, and not corrected for the number "
        "of comparisons. Macro-F1 is the mean over emotions of the F1 score, which falls both when "
        "an emotion is missed and when it is named wrongly. " + conditions.of_the_texts(run)
    ).strip()
    return Table("Scores on held-out stories", caption, shown, columns, [R.prediction])


def _key(run: R, table: pd.DataFrame) -> Bullets:
    names, roles = " ".join(table["features"]), set(table["role"])
    items = {
        "name scores: how likely the language model finds each emotion's name as its answer. "
        "They need no labelled story.": "name scores" in names,
        "default + …: the default model with one more expert, which reads held-out predictions of "
        "the appraisals, or what was learned from another corpus.": "default +" in names,
        f"{', '.join(table['features'][table['role'] == 'svm'].unique())}: a linear classifier "
        "(a support vector machine, SVM) on those features.": True,
        f"multitask: Campero et al.'s model, on the {run.facts['multitask_features']} features; "
        "and the same without each auxiliary task.": "multitask" in roles,
        "one reader: the average person's guess. readers together: the answer with the most "
        "votes, ties shared. Unlike the models, readers may have seen no labelled story.": "human"
        in roles,
    }
    return Bullets([item for item, applies in items.items() if applies], "What the names mean")


def appraisals(run: R) -> Part | None:
    if R.appraisal_errors not in run:
        return None
    table = run.prediction.dropna(subset="appraisal_rmse")
    rmse = table.set_index("features")["appraisal_rmse"]
    default = table.iloc[0]
    interval = run.interval(default["appraisal_rmse_low"], default["appraisal_rmse_high"], exact)
    text = (
        f"Predicted from text, the {len(run.facts['appraisals'])} appraisals were typically off by "
        f"{exact(rmse['default'])} points of their scale (root mean squared error; {interval}). "
        f"Always answering with the training mean gives {exact(rmse['chance'])}"
    )
    if "readers together" in rmse:
        text += f", and the readers' mean rating {exact(rmse['readers together'])}"
    columns = R.prediction.shown("features appraisal_rmse appraisal_rmse_low appraisal_rmse_high n")
    caption = "Each appraisal's root mean squared error, averaged. Chance is the training mean."
    blocks: list[Block] = [
        Plot(
            "appraisal_errors",
            "Error in each predicted appraisal",
            "On held-out stories, against their rated appraisals. Lower is better.",
            partial(figures.appraisal_errors, run.appraisal_errors),
            [R.appraisal_errors],
        ),
        Table("Error over all appraisals", caption, table, columns, [R.prediction]),
    ]
    text += "."
    if "r" in run.appraisal_errors:  # earlier releases stored no correlations
        own = run.appraisal_errors.query("features == 'default'").sort_values("r", ascending=False)
        blocks.append(_correlations(run, own))
        text = sentences(text, _range_of_r(own.dropna(subset="r")))
    section = Section("appraisals", "Predicting appraisals", blocks)
    return Part(section, {"Appraisals from text": sentences(text, conditions.of_the_texts(run))})


def _range_of_r(rows: pd.DataFrame) -> str:
    ends = [f"{coefficient(row.r)} ({row.appraisal})" for row in rows.itertuples()]
    if len(ends) < 2:
        return "".join(f"Predictions and ratings correlate at r = {end}." for end in ends)
    return f"Predictions and ratings correlate from r = {ends[-1]} to {ends[0]}."


def _correlations(run: R, rows: pd.DataFrame) -> Table:
    caption = (
        "Pearson's r between the default model's predictions and the ratings, over the held-out "
        f"stories that have a rating, with {run.level} intervals from resampling the "
        f"{_resampled(run)}. It includes the differences between emotions."
    )
    columns = R.appraisal_errors.shown("appraisal r ci_low ci_high rmse n")
    sources = [R.appraisal_errors, R.story_predictions]
    return Table("How well each appraisal is predicted", caption, rows, columns, sources)


def against_paper(run: R) -> Part | None:
    if (table := run.get(R.reproduction)) is None:
        return None
    accuracy, tau = (table[table["measure"] == name] for name in ("accuracy", "tau"))
    blocks: list[Block] = [
        "The paper does not give its split sizes, optimiser or loss weights, and its DeepMoji "
        "variant and tweets were not released, so the rows are comparable but not identical. Our "
        f"multitask model stands on the {run.facts['multitask_features']} features. A dash means "
        "that this study has no such model.",
        _side_by_side("Accuracy: the paper, and ours", accuracy.replace({"setting": INPUTS})),
        _side_by_side("Kendall's tau with the brain: the paper, and ours", tau),
    ]
    best = accuracy[accuracy["features"] == "default"].dropna(subset="ours")
    pairs = (
        f"{coefficient(row.ours)} against {coefficient(row.paper)} from {INPUTS[row.setting]}"
        for row in best.itertuples()
    )
    text = f"Beside the paper's best model, the default model's accuracy is {listing(pairs)}."
    for row in tau.query("features == 'default' and setting == 'ToM'").dropna().itertuples():
        text += (
            f" Its tau with the theory-of-mind network is {coefficient(row.ours)} against "
            f"{coefficient(row.paper)}."
        )
    text += " The splits and text features are not the paper's, and its numbers have no intervals."
    return Part(Section("paper", "Beside Campero et al.", blocks), {"Campero et al.": text})


def _side_by_side(title: str, rows: pd.DataFrame) -> Table:
    rows = rows.assign(
        features=rows["features"].replace("", MISSING),
        both=rows["paper"].map(coefficient) + " / " + rows["ours"].map(coefficient),
    )
    keys = ["model", "features"]
    wide = rows.pivot(index=keys, columns="setting", values="both")
    wide = wide.reindex(pd.MultiIndex.from_frame(rows[keys].drop_duplicates())).reset_index()
    columns = {"model": Column("The paper's model"), "features": Column("Ours")}
    columns |= {name: Column(name[0].upper() + name[1:], format) for name in rows["setting"]}
    caption = "Each cell holds the paper's value, then ours."
    return Table(title, caption, wide, columns, [R.reproduction])
