"""The public data sets: who made each, on what terms, and what its folder holds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DataSet:
    name: str
    description: str
    credit: str
    licence: str
    files: tuple[str, ...]
    """What the prepared folder holds."""

    @property
    def notice(self) -> str:
        return f"{self.name}: {self.description}\nCredit: {self.credit}\nLicence: {self.licence}"


REGIONS = ("RTPJ", "LTPJ", "RSTS", "PC", "DMPFC", "MMPFC", "VMPFC", "ToM")
"""Skerry and Saxe's brain regions, in the order of their figures."""

DATA_SETS = {
    data_set.name: data_set
    for data_set in (
        DataSet(
            "goemotions",
            "54,263 Reddit comments, labelled by human raters with 27 emotions or neutral.",
            "Dorottya Demszky, Dana Movshovitz-Attias, Jeongwoo Ko, Alan Cowen, Gaurav Nemade and "
            "Sujith Ravi (2020), GoEmotions: A Dataset of Fine-Grained Emotions, ACL.",
            "CC BY 4.0.",
            ("train.tsv", "dev.tsv", "test.tsv", "emotions.txt"),
        ),
        DataSet(
            "li2023",
            "Human ratings of 27 emotions, with RoBERTa's activations and lesion results.",
            "Ming Li, Yusheng Su, Hsiu-Yuan Huang, Jiali Cheng, Xin Hu, Xinmiao Zhang, Huadong "
            "Wang, Yujia Qin, Xiaozhi Wang, Kristen A. Lindquist, Zhiyuan Liu and Dan Zhang "
            "(2023), Language-Specific Representation of Emotion-Concept Knowledge Causally "
            "Supports Emotion Inference, arXiv:2302.09582, and their participants.",
            "None stated. Cite the paper, and ask the authors before you pass the files on.",
            (
                "ratings_affect.csv",
                "ratings_face.csv",
                "ratings_appraisal.csv",
                "appraisal_items.csv",
                "similarity_judgments.csv",
                "attribute_scores.csv",
                "attribute_rdms.csv",
                "feature_descriptions.csv",
                "emotion_agreements.csv",
                "accuracy_by_seed.csv",
                "activations.npz",
                "neuron_ranks.csv.gz",
                "lesion_accuracy.csv.gz",
            ),
        ),
        DataSet(
            "skerry2015",
            "200 emotion stories with appraisal ratings, readers' votes and group brain RDMs.",
            "Amy E. Skerry and Rebecca Saxe (2015), Neural Representations of Emotion Are "
            "Organized around Abstract Event Features, Current Biology 25(15), and their "
            "participants.",
            "None stated. Cite the paper, and ask the authors before you pass the files on.",
            (
                "stories.csv",
                "appraisals.csv",
                "appraisal_ratings.csv",
                "appraisal_questions.csv",
                "control_features.csv",
                "reader_choices.csv",
                *(f"neural_rdms/{region}.csv" for region in REGIONS),
            ),
        ),
        DataSet(
            "envent",
            "crowd-enVENT: 6,600 events, with emotions and appraisals from writers and readers.",
            "Enrica Troiano, Laura Oberländer and Roman Klinger (2023), Dimensional Modeling of "
            "Emotions in Text with Appraisal Theories, Computational Linguistics 49(1), and their "
            "crowd workers. Fetched from the copy by Tak et al. (2025).",
            "None stated for the corpus. Cite the paper, and ask the authors before you pass the "
            "files on.",
            ("generation.csv", "readers.csv"),
        ),
        DataSet(
            "emoji",
            "100,000 tweets, each labelled with the emoji that its author used.",
            "SemEval-2018 Task 2 (Francesco Barbieri and colleagues), as packaged in TweetEval "
            "(Barbieri, Camacho-Collados, Espinosa-Anke and Neves, 2020). DeepMoji's list of 64 "
            "emojis is by Bjarke Felbo and colleagues.",
            "TweetEval sets no restrictions of its own; the task's and Twitter's terms may apply. "
            "DeepMoji's list is under the MIT licence.",
            (
                "mapping.txt",
                "deepmoji_emoji_unicode.csv",
                *(f"{split}_text.txt" for split in ("train", "val", "test")),
                *(f"{split}_labels.txt" for split in ("train", "val", "test")),
            ),
        ),
    )
}
