import numpy as np
import pytest

from affectscope.data.activations import read_activations
from affectscope.errors import InputError

VALUES = np.arange(36.0).reshape(3, 2, 6)
ARRAYS = {"activations": VALUES, "emotions": ["joy ", "NA", "007"], "seeds": [4, 2]}


@pytest.fixture
def read(tmp_path):
    def read(n_layers=None, **changes):
        arrays = {name: array for name, array in (ARRAYS | changes).items() if array is not None}
        np.savez(tmp_path / "a.npz", **arrays)
        return read_activations(tmp_path / "a.npz", n_layers)

    return read


@pytest.mark.parametrize(
    "way", [{"n_layers": 2}, {"layers": 2}, {"activations": VALUES.reshape(3, 2, 2, 3)}]
)
def test_neurons_are_labelled_by_layer_and_unit(read, way):
    activations = read(**way)
    one = activations.sel(concept="NA", seed=2, neuron=5)
    assert (one.item(), one["layer"].item(), one["unit"].item()) == (23, 1, 2)
    assert activations["concept"].to_numpy().tolist() == ["joy", "NA", "007"]
    assert activations.dtype == np.float32


def test_seeds_and_layers_are_optional(read):
    activations = read(activations=VALUES[:, 0], seeds=None)
    assert activations.shape == (3, 1, 6)
    assert not activations["layer"].any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"emotions": None}, "needs the arrays"),
        ({"emotions": ["joy", "fear"]}, "names 2 concepts"),
        ({"emotions": ["joy", "Joy", "awe"]}, "'joy' more than once"),
        ({"emotions": np.array(["a", "b", "c"], object)}, "list of strings"),
        ({"seeds": [1]}, "names 1 seeds"),
        ({"activations": VALUES + np.inf}, "infinite"),
        ({"activations": VALUES.ravel()}, r"float64 \(36,\)"),
        ({"layers": 4}, "divides 6"),
    ],
)
def test_faults_are_named(read, changes, message):
    with pytest.raises(InputError, match=message):
        read(**changes)
