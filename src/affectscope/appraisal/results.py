"""The appraisal study's tables."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar

import pandas as pd

from affectscope.appraisal.settings import AppraisalStudy
from affectscope.page.results import Column, Declared, Results
from affectscope.page.wording import count, fine, listing, number, p_number, percent, plural, points

INPUTS = {
    "text": "text alone",
    "text+appraisals": "text and rated appraisals",
    "appraisals": "rated appraisals alone",
}
exact = partial(number, digits=3)
_LEFT_OUT = {
    "other_emotions": "{} of other emotions",
    "empty": "{} without text",
    "repeats_test": "{} for training with the text of a test story",
    "by_test_writers": "{} for training by the writer of a test story",
    "not_sampled": "{} outside the random sample",
}


def left_out_sentence(left_out: Mapping[str, int]) -> str:
    counts = [
        _LEFT_OUT[why].format(plural(n, "story", "stories")) for why, n in left_out.items() if n
    ]
    return f"Left out: {listing(counts)}." * bool(counts)


def is_evidence(taus: pd.DataFrame, alpha: float) -> pd.Series:
    """A resemblance is claimed only where the test and the interval agree."""
    return (taus["q"] <= alpha) & (taus["ci_low"] > 0)


class AppraisalResults(Results[AppraisalStudy]):
    SETTINGS = AppraisalStudy
    COLUMNS: ClassVar = {
        "features": Column("Space", str, "the model, or its feature space"),
        "tau": Column("Tau", fine, "Kendall's tau-b between two sets of distances"),
        "p": Column("p", p_number, "the one-sided p-value"),
        "q": Column("q", p_number, "p corrected for the false discovery rate"),
        "ci_low": Column("Interval from", fine, "the lower end of the interval"),
        "ci_high": Column("to", fine, "its upper end"),
    }

    prediction = Declared(
        "Each model's scores on held-out stories. `_low` and `_high` mark an interval's ends.",
        "features input role n accuracy ci_low ci_high macro_f1 macro_f1_low macro_f1_high "
        "difference difference_low difference_high appraisal_rmse appraisal_rmse_low "
        "appraisal_rmse_high",
        features=Column("Model"),
        n=Column("Stories", count),
        accuracy=Column("Accuracy", percent),
        macro_f1=Column("Macro-F1", fine, "the mean over emotions of the F1 score"),
        difference=Column("Against default", points, "accuracy less that of `default`"),
        appraisal_rmse=Column("Error", exact, "the appraisals' mean root mean squared error"),
        appraisal_rmse_low=Column("Interval from", exact),
        appraisal_rmse_high=Column("to", exact),
    )
    confusion = Declared("The answers given to each emotion.", "features emotion answer share")
    appraisal_errors = Declared(
        "How well each appraisal is predicted, over the held-out stories that have a rating of it.",
        "features appraisal rmse r ci_low ci_high n",
        features=Column("Model"),
        rmse=Column("Error", exact, "the root mean squared error"),
        r=Column("r", fine, "Pearson's correlation between predicted and rated values"),
        n=Column("Stories", count),
    )
    story_predictions = Declared(
        "What `default` said of each story from its text, averaged over the splits that held the "
        "story out. `p_<emotion>` is each emotion's probability, and `appraisal_<name>` each "
        "predicted appraisal.",
        "story emotion predicted correct *",
        story=Column("Story", str, "its id, or its text if the stories have no ids"),
        emotion=Column("Emotion", str, "the story's own"),
        predicted=Column("Predicted", str, "the emotion with the highest mean probability"),
        correct=Column("Correct", percent, "the share of those splits that chose its own emotion"),
    )
    feature_rdms = Declared(
        "Distances between emotions in each space. `feature_rdms.h5` has them for rsatoolbox.",
        "features emotion_a emotion_b distance",
    )
    brain_rdms = Declared("The same in each brain region.", "region emotion_a emotion_b distance")
    brain_rsa = Declared(
        "Each space against each region's mean matrix. `p` comes from shuffling the emotions.",
        "features region tau ci_low ci_high p q",
    )
    brain_differences = Declared(
        "The difference in tau between two spaces.",
        "features other region difference ci_low ci_high",
        other=Column("Less"),
        difference=Column("Difference", fine),
    )
    brain_participants = Declared(
        "The mean of the participants' own taus, with the noise ceiling. The standard error, "
        "interval and test count both participants and emotions as samples.",
        "features region tau se ci_low ci_high p q n ceiling_lower ceiling_upper",
        se=Column("Standard error", fine),
        n=Column("Participants", count),
        ceiling_lower=Column("Ceiling from", fine),
        ceiling_upper=Column("to", fine),
    )
    reproduction = Declared(
        "Campero et al.'s numbers beside ours.",
        "quantity paper ours measure model features setting",
    )

    def row(self, features: str, given: str = "text") -> pd.Series | None:
        table = self.prediction
        rows = table[(table["features"] == features) & (table["input"] == given)]
        return rows.iloc[0] if len(rows) else None

    def interval(self, low: float, high: float, wording: Callable[[float], str]) -> str:
        return f"{self.level} interval {wording(low)} to {wording(high)}"
