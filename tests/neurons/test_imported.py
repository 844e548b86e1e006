from itertools import product

import pandas as pd
import pytest

from affectscope.errors import InputError
from affectscope.neurons.imported import read_accuracy, read_lesions

CONCEPTS = ["Joy", "fear"]


@pytest.fixture
def lesions():
    columns = ["condition", "attribute", "n_neurons", "emotion", "seed"]
    rows = product(["selective", "Random"], ["VALENCE", "size"], [10], ["joy", "fear", "awe"], [1])
    return pd.DataFrame([*rows, ("random", "", 5, "joy", 1)], columns=columns).assign(accuracy=0.7)


def saved(frame, folder):
    frame.to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


def test_lesions_keep_the_studys_concepts_attributes_and_sizes(lesions, tmp_path):
    table = read_lesions(saved(lesions, tmp_path), CONCEPTS, ["valence"])
    assert table["concept"].tolist() == CONCEPTS * 3
    assert table[["condition", "attribute", "n_neurons"]].drop_duplicates().to_numpy().tolist() == [
        ["selective", "valence", 10],
        ["control", "valence", 10],
        ["control", "size", 10],
    ]
    assert table["mask"].nunique() == 3


def test_a_mask_column_tells_controls_apart(lesions, tmp_path):
    lesions["mask"] = lesions["attribute"]
    lesions.loc[lesions["condition"] == "Random", "attribute"] = ""
    assert read_lesions(saved(lesions, tmp_path), CONCEPTS, ["valence"])["mask"].nunique() == 3
    with pytest.raises(InputError, match="add a column `mask`"):
        read_lesions(saved(lesions.drop(columns="mask"), tmp_path), CONCEPTS, ["valence"])


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("accuracy", 70, "row 2: accuracy must be a share from 0 to 1"),
        ("accuracy", "", "row 2: accuracy must be a share"),
        ("seed", 1.5, "seed must be a whole number"),
        ("condition", "sham", "condition must be selective, control or random"),
        ("emotion", "joy", "'fear' is in the ratings but not in"),
        ("attribute", "size", "'valence' is in the ratings but not in"),
    ],
)
def test_faults_are_named(lesions, tmp_path, column, value, message):
    with pytest.raises(InputError, match=message):
        read_lesions(saved(lesions.assign(**{column: value}), tmp_path), CONCEPTS, ["valence"])


def test_accuracy_is_read_once_for_each_concept_and_seed(tmp_path):
    table = pd.DataFrame({"concept": ["fear", "joy ", "awe"], "seed": 3, "accuracy": [0.6, 0.8, 1]})
    read = read_accuracy(saved(table, tmp_path), CONCEPTS)
    assert read.to_numpy().tolist() == [["fear", 3, 0.6], ["Joy", 3, 0.8]]
    with pytest.raises(InputError, match="row 5: this concept and seed came before"):
        read_accuracy(saved(pd.concat([table, table]), tmp_path), CONCEPTS)
