import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectscope.page import wording
from affectscope.page.style import LONGEST_LABEL, labels, text_width


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (wording.coefficient(0.473), ".47"),
        (wording.coefficient(-0.004), ".00"),
        (wording.coefficient(-0.25), "\N{MINUS SIGN}.25"),
        (wording.coefficient(0.999), "1.00"),
        (wording.coefficient(10.5), "10.50"),
        (wording.percent(0.8324), "83.2%"),
        (wording.percent(math.nan), wording.MISSING),
        (wording.points(0.029), "2.9"),
        (wording.p_value(0.0004), "p < .001"),
        (wording.p_value(0.05, "q"), "q = .050"),
        (wording.p_value(0.0504), "p = .0504"),
        (wording.p_value(math.nan), "p not available"),
        (wording.plural(1, "seed"), "1 seed"),
        (wording.plural(4000, "neuron"), "4,000 neurons"),
        (wording.listing("abc"), "a, b and c"),
        (wording.listing("abcde", most=3), "a, b and 3 others"),
        (wording.listing([]), ""),
    ],
)
def test_numbers_and_lists_read_as_in_a_journal(text, expected):
    assert text == expected


@given(st.floats(-1, 1))
def test_a_printed_coefficient_is_the_value_rounded(value):
    assert float(wording.coefficient(value, 3).replace(wording.MINUS, "-")) == round(value, 3)


def test_shortened_labels_fit_and_stay_distinct():
    names = [f"{'x' * 30} {middle} {'y' * 30}" for middle in "ab"] + ["喜" * 40, "joy"]
    short = labels(names)
    assert len(set(short)) == 4
    assert short[-1] == "joy"
    assert max(map(text_width, short)) <= LONGEST_LABEL + len(" (1)")
