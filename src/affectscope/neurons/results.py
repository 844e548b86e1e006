"""The neuron study's tables."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from statistics import median_low
from typing import ClassVar

import pandas as pd

from affectscope.neurons.published.paper import main_size
from affectscope.neurons.settings import NeuronStudy
from affectscope.page.results import Column, Declared, Results
from affectscope.page.wording import coefficient, count, fine, number, p_number, percent, points

VECTORS = "vectors"
"""The stage that holds the concepts' vectors and the attributes' directions, for export."""
COLUMNS = {
    "*": Column("", fine, "a column for each attribute or component"),
    "concept": Column("Concept"),
    "attribute": Column("Attribute"),
    "seed": Column("Seed", count, "which independent repeat"),
    "n": Column("Test texts", count, "how many texts were scored"),
    "accuracy": Column("Accuracy", percent, "the share of right answers"),
    "auc": Column("AUC", fine, "the chance that a text with the concept outscores one without"),
    "answer_rate": Column("Answer rate", percent, "the share of texts called “present”"),
    "dev_accuracy": Column("Dev accuracy", percent, "accuracy on the dev split"),
    "neuron": Column("Neuron", count, "its number in the model, layer by layer from 0"),
    "layer": Column("Layer", count, "from 0, nearest the input"),
    "unit": Column("Unit", count, "the neuron's number within its layer"),
    "rank": Column("Rank", count, "1 is the best match"),
    "n_neurons": Column("Neurons", count, "the size of the set or mask"),
    "n_significant": Column("Pass alone", count, "how many single neurons pass correction"),
    "tau": Column("Tau", fine, "Kendall's tau-b between two sets of distances"),
    "r": Column("r", coefficient, "Pearson's correlation"),
    "p": Column("p", p_number, "the one-sided p-value"),
    "q": Column("q", p_number, "p corrected for the false discovery rate"),
    "p_any_size": Column("p, any size", p_number, "p allowing for the choice among lesion sizes"),
    "ci_low": Column("CI low", coefficient, "the lower end of the interval"),
    "ci_high": Column("CI high", coefficient, "its upper end"),
    "ci_level": Column("Interval", percent, "the interval's coverage"),
    "max_tau": Column("Best tau", fine, "the best neuron's tau"),
    "mean_top_tau": Column("Mean tau", fine, "the top neurons' mean tau"),
    "mean_top_rho": Column("Mean rho", fine, "their mean Spearman's rho, which is what is tested"),
    "chance_rho": Column("By chance", fine, "the same with the concepts shuffled"),
    "chance": Column("By chance", fine, "what chance would give"),
    "representation": Column("Representation", str, "where the activations come from"),
    "condition": Column("Condition", str, "selective, control or least related"),
    "mask": Column("Mask", str, "the name of a set of lesioned neurons"),
    "drop": Column("Drop", points, "how much lower accuracy is than under the controls"),
    "raw_drop": Column("Raw drop", points, "the same without adjustment"),
    "selective_accuracy": Column("Accuracy", percent, "under the selective mask"),
    "control_accuracy": Column("Controls' accuracy", percent, "the mean under the controls"),
    "n_controls": Column("Controls", count, "how many controls it was ranked among"),
    "method": Column("Method", str, "erase, steer or lesion"),
    "effect": Column(
        "Effect", fine, "the loss of tracking or, for steer, the shift in the implied rating in SDs"
    ),
    "target": Column("Compared with", str, "similarity, an attribute or a brain region"),
    "smallest_p": Column("Smallest p", p_number, "the smallest p that the test could give"),
    "scope": Column("Scope", str, "marginal, conditional, distinct or beyond_words"),
    "rival": Column("Beyond", str, "the attributes held constant, or the hardest word baseline"),
    "synonym_q": Column("q, synonyms", p_number, "q when near-synonyms count as one concept"),
    "accuracy_change": Column(
        "Accuracy change", points, "accuracy with the intervention, less intact"
    ),
    "accuracy_ci_low": Column("from", points, "the lower end of that change's interval"),
    "accuracy_ci_high": Column("to", points, "its upper end"),
    "raw_r": Column("Plain r", coefficient, "r with nothing held constant"),
    "redundancy_r": Column("r, weight and redundancy", fine, "how far weight follows redundancy"),
    "weight_fraction": Column("Weight left", percent, "the weights' variance that is left to test"),
    "t": Column("t", number, "the paper's t statistic"),
    "significant": Column("Marked", str, "whether the paper's procedure marks it"),
}
SCORES, TEST = "n accuracy auc answer_rate", "ci_low ci_high p q"
FIT = "attribute n_neurons n_significant max_tau mean_top_tau mean_top_rho chance_rho p q"
DROP = f"n_neurons drop {TEST} ci_level p_any_size raw_drop selective_accuracy control_accuracy"
ANSWERS = "auc_drop auc_p selective_auc control_auc answer_rate control_answer_rate"
EFFECTS = f"attribute {DROP} n_controls smallest_p adjusted_for {ANSWERS}"
IN_POINTS = {
    "ci_low": Column("CI low", points),
    "ci_high": Column("CI high", points),
    "auc_drop": Column("AUC drop", fine, "the drop in AUC"),
}


INTERVENTIONS = (
    f"attribute method effect {TEST} p_shuffled p_damage p_specific n_controls control_effect "
    "detectable tracking accuracy accuracy_change accuracy_ci_low accuracy_ci_high"
)
INTERVENTION_COLUMNS = {
    "ci_low": Column("CI low", fine),
    "ci_high": Column("CI high", fine),
    "p_shuffled": Column("p, shuffled", p_number, "against the controls on their own ratings"),
    "p_damage": Column("p, damage", p_number, "against the controls on the real ratings"),
    "p_specific": Column(
        "p, specific",
        p_number,
        "against its effect on the controls' ratings; empty if they are not tracked",
    ),
    "control_effect": Column("Controls", fine, "their mean effect on the real ratings"),
    "detectable": Column("Could find", fine, "the effect above which it would pass by itself"),
    "tracking": Column("Intact tracking", coefficient, "the slope of implied on true rating"),
    "accuracy": Column("Intact accuracy", percent, "the share of right answers within a fold"),
}
LINK = "raw_r redundancy_r weight_fraction n_attributes"


def select_main_size(table: pd.DataFrame, settings: NeuronStudy, sizes: Sequence[int]) -> int:
    """Return the size that the text reports: the paper's or the first listed, never the best."""
    available = [int(size) for size in table["n_neurons"].unique()]
    if settings.replicates:
        return main_size(available)
    return next((size for size in sizes if size in available), median_low(available))


class NeuronResults(Results[NeuronStudy]):
    SETTINGS = NeuronStudy
    COLUMNS: ClassVar = COLUMNS

    findings = Declared(
        "The verdicts. The report's summary and opening figure show this table.",
        f"attribute question scope rival statistic effect chance {TEST} verdict reason layer "
        "synonym_q accuracy_change accuracy_ci_low accuracy_ci_high goes_with goes_with_r",
        question=Column("Question", str, "represented, needed or weighty"),
        statistic=Column("Statistic", str, "what `effect` measures"),
        effect=Column("Effect", fine, "the value of `statistic`"),
        verdict=Column("Verdict", str, "supported, no_evidence or cannot_tell"),
        reason=Column("Reason", str, "why the run cannot tell"),
        goes_with=Column("Goes with", str, "the distinct attribute that it correlates with most"),
        goes_with_r=Column("Their r", coefficient, "that correlation, if it is .5 or more in size"),
    )
    attribute_scores = Declared("Each concept's mean ratings.", "concept *")
    reliability = Declared(
        "How far raters agree on each attribute.",
        "attribute group icc ci_low ci_high icc_type n_raters",
        icc=Column("ICC", coefficient, "the intraclass correlation of the mean rating"),
        icc_type=Column("Kind"),
        n_raters=Column("Ratings a concept", lambda n: number(n, 1)),
    )
    participants = Declared(
        "How many people were kept and excluded.",
        "table kept excluded not_applicable",
        table=Column("Data"),
        kept=Column("Kept", count),
        excluded=Column("Excluded", count),
        not_applicable=Column("“Not applicable” answers", count),
    )
    loadings = Declared("Each item's loading on each rotated component.", "item *")
    components = Declared(
        "The parallel analysis.", "table component eigenvalue chance_eigenvalue kept"
    )
    attribute_weights = Declared(
        "How far each attribute predicts the similarity judgments.",
        f"attribute tau {TEST} unique participant_tau",
        tau=Column("Weight (tau)", fine),
        unique=Column(
            "Unique part", fine, "Spearman's rho with the other attributes held constant"
        ),
    )
    conditional_weights = Declared(
        "How well the similarity judgments predict each attribute beyond the covariates.",
        "attribute rival r p q",
    )
    noise_ceiling = Declared(
        "The weight that a perfect account would reach, for the group's mean and for one person.",
        "lower upper participant_lower participant_upper n_participants n_pairs "
        "n_unjudged_pairs share_judged",
    )
    attribute_correlations = Declared("How alike the attributes are.", "attribute other r")
    layer_rsa = Declared(
        "Each layer's distances against each target's. `p` allows for the choice of layer, and `q` "
        "for the targets of that `kind` too.",
        f"layer target kind tau {TEST} reliability ceiling_low ceiling_high",
        reliability=Column("Reliability", coefficient, "tau between halves of the texts or seeds"),
        ceiling_low=Column("Ceiling from", coefficient, "the tau that a perfect model would reach"),
        ceiling_high=Column("to", coefficient),
    )
    layer_decoding = Declared(
        "How well each layer predicts the ratings of a concept that was left out. `p` allows for "
        "the choice of layer.",
        "layer attribute r p q chance",
        chance=Column("By chance", coefficient, "the best layer's median r with shuffled ratings"),
    )
    decoding_tests = Declared(
        "Prediction in the best layer: by itself, beyond the covariates, and beyond the distinct "
        "attributes.",
        "attribute scope rival layer r chance p q synonym_q",
        chance=Column("By chance", coefficient),
    )
    baseline_gains = Declared(
        "The upper half of the layers, pooled, against each word baseline and control.",
        f"baseline attribute r baseline_r gain {TEST}",
        r=Column("Model's r", coefficient),
        baseline_r=Column("Baseline's r", coefficient),
        gain=Column("Gain", coefficient, "the difference between the two, in Fisher's z"),
    )
    baselines = Declared(
        "Both analyses for the names' input embeddings and for a bag of words.",
        "baseline target kind tau p q r decoding_p decoding_q",
        r=Column("Held-out r", coefficient),
        decoding_q=Column("Its q", p_number),
    )
    concept_map = Declared(
        "Each layer's map of the concepts; people's has no layer.", "layer concept x y"
    )
    naming = Declared(
        "How well the intact model names each concept.",
        "concept n_train n auc named dev_auc",
        n_train=Column("Training texts", count),
        named=Column("Named", percent, "the share of its texts for which it is the likeliest name"),
        dev_auc=Column("Dev AUC", fine, "the AUC on the dev split, by which to choose a template"),
    )
    template_scores = Declared(
        "With `task.dev_only`, how well the model names each concept of the dev texts.",
        "concept n_train n dev_auc",
        n_train=Column("Training texts", count),
        n=Column("Dev texts", count),
        dev_auc=Column("Dev AUC", fine),
    )
    interventions = Declared(
        "Each attribute's intervention against the controls. `p` is the largest of three.",
        INTERVENTIONS,
        **INTERVENTION_COLUMNS,
    )
    conditional_interventions = Declared(
        "The primary method for what the covariates leave of each attribute.",
        INTERVENTIONS,
        **INTERVENTION_COLUMNS,
    )
    dissociation = Declared(
        "Each intervention scored on every attribute.", "method attribute outcome effect"
    )
    steering_doses = Declared("Steering at several doses.", "dose attribute effect ci_low ci_high")
    intervention_link = Declared(
        "The correlation of effect with weight, with redundancy and intact tracking held constant.",
        f"method r {TEST} ci_level {LINK}",
    )
    texts = Declared(
        "The number of texts in each split.",
        "split n n_empty n_cut",
        n=Column("Texts", count),
        n_empty=Column("Empty", count),
        n_cut=Column("Cut", count),
    )
    samples = Declared("The texts used for each concept.", "concept train dev test lesions")
    tuning = Declared("Each prompt's checkpoints.", "concept seed step dev_accuracy chosen")
    accuracy = Declared("The intact model on test texts.", f"concept seed {SCORES} dev_accuracy")
    agreement = Declared(
        "Accuracy beside the agreement of those who labelled the texts.",
        "concept kappa accuracy accuracy_sd",
        kappa=Column("Cohen's kappa", fine),
        accuracy_sd=Column("SD over seeds", percent),
    )
    agreement_correlation = Declared("Their correlation over concepts.", "r ci_low ci_high p n")
    attribute_rsa = Declared("Whether each attribute's top neurons beat chance.", FIT)
    unique_effects = Declared(
        "Their fit with the other attributes held constant. It is not tested.",
        "attribute n_neurons mean_top_rho chance",
    )
    stability = Declared(
        "The share of top neurons that two halves of the seeds or texts have in common.",
        "attribute n_neurons overlap chance",
        overlap=Column("Overlap of halves", percent),
    )
    top_neurons = Declared("The best matches.", "attribute rank neuron layer unit tau p q")
    top_neuron_values = Declared("Their values.", "attribute rank neuron concept activation")
    significant_neurons = Declared("Those that pass alone.", "attribute neuron layer unit tau p q")
    neuron_counts = Declared("Their number in each layer.", "attribute layer n_significant")
    representations = Declared("`attribute_rsa` for other activations.", f"representation {FIT}")
    representation_agreement = Declared("Their likeness to the main ones.", "representation tau p")
    lesion_baseline = Declared("The intact model on the lesions' texts.", f"concept seed {SCORES}")
    mask_scores = Declared(
        "Each mask's mean scores, total output and place in the model.",
        "n_neurons condition attribute mask accuracy auc answer_rate "
        "log_magnitude depth early_share",
    )
    attribute_effects = Declared("Each attribute's lesion against controls.", EFFECTS, **IN_POINTS)
    least_related = Declared("The same for the least related neurons.", EFFECTS, **IN_POINTS)
    concept_effects = Declared(
        "All lesions' cost to each concept.", f"concept {DROP} n_controls smallest_p", **IN_POINTS
    )
    concept_attribute_effects = Declared("Each one's cost.", "concept attribute n_neurons drop")
    weight_effect = Declared(
        "The correlation of drop with weight, with redundancy held constant.",
        f"n_neurons r ci_low ci_high ci_level p smallest_p p_any_size {LINK}",
    )
    dose_response = Declared(
        "Scores with a mask's neurons scaled by a dose.",
        "condition attribute mask n_neurons dose accuracy auc answer_rate",
    )
    hidden_words = Declared(
        "Scores with the concepts' own words hidden.",
        "concept n n_changed accuracy hidden_accuracy auc hidden_auc",
        n_changed=Column("Changed", count),
        hidden_accuracy=Column("Accuracy, hidden", percent),
        hidden_auc=Column("AUC, hidden", fine),
    )
    claims = Declared(
        "Li et al.'s claims under valid tests.",
        "claim paper valid_test survives",
        paper=Column("The paper"),
        valid_test=Column("A valid test"),
    )
    reproduction = Declared("Their numbers beside ours.", "quantity paper ours detail section")
    published_standard_scores = Declared("Their Fig. S3.", "concept *")
    published_neurons = Declared("Their Fig. S5.", "attribute neuron layer tau")
    published_neuron_counts = Declared("Their Fig. S6.", "attribute layer n_significant")
    published_weights = Declared("Their Fig. 4b.", f"attribute tau {TEST} significant")
    published_concept_accuracy = Declared(
        "Their Fig. 3a.", "concept condition n_neurons accuracy se"
    )
    published_concept_effects = Declared(
        "Their Fig. 3b.", f"concept n_neurons drop t {TEST} significant"
    )
    published_attribute_effects = Declared(
        "Their Fig. 4a.", f"attribute n_neurons drop t {TEST} significant"
    )
    published_dips = Declared(
        "Their Table S2.", "attribute n_neurons dip p", dip=Column("Dip", fine)
    )
    published_drops = Declared(
        "The dots of their Fig. 4c.", "concept attribute n_neurons drop weight"
    )
    published_concept_fits = Declared("Its lines.", "concept n_neurons r slope intercept")
    published_weight_effect = Declared("Their Fig. 4d.", "n_neurons r ci_low ci_high t p df")

    @property
    def level(self) -> str:
        return super().level if "interval_level" in self.facts else "95%"  # as format 1 had it

    @property
    def concepts(self) -> list[str]:
        return list(self.attribute_scores["concept"])

    @property
    def attributes(self) -> list[str]:
        return list(self.attribute_scores.columns.drop("concept"))

    @property
    def model(self) -> str | None:
        """None if no model was run. A folder goes by its last part, which tells of no machine."""
        if not self.facts.get("model"):
            return None
        name = self.facts["model"]["name"]
        return Path(name).name if Path(name).is_absolute() else name

    @property
    def source(self) -> str:
        """Who gave the ratings, as an adjective."""
        return "model-labelled" if self.settings.model_labelled else "human"

    @property
    def repeats(self) -> str:
        """What is split in two to see whether a result repeats."""
        return "texts" if self.settings.asks_names else "seeds"

    @property
    def rater(self) -> str:
        return "simulated rater" if self.settings.model_labelled else "participant"

    @cached_property
    def sizes(self) -> list[int]:
        """The sizes that were lesioned or, without lesions, those of the top sets."""
        if self.has(NeuronResults.attribute_effects):
            return sorted(map(int, self.attribute_effects["n_neurons"].unique()))
        return sorted(self.facts["sizes"])

    def main_size(self, name: str) -> int:
        return select_main_size(self[name], self.settings, self.facts["sizes"])

    def at_main_size(self, name: str) -> pd.DataFrame:
        """With the attributes in the ratings' order, so that all figures share it."""
        table = self[name]
        rows = table[table["n_neurons"] == self.main_size(name)]
        if "attribute" in rows:
            place = {attribute: number for number, attribute in enumerate(self.attributes)}
            rows = rows.sort_values("attribute", key=lambda names: names.map(place), kind="stable")
        return rows.reset_index(drop=True)

    def like(self, original: str) -> str:
        """In a replication, the end of a title that names its counterpart in the paper."""
        return f" (compare the paper's {original})" if self.settings.replicates else ""
