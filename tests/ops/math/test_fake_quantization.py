"""With two or three bits, so that the levels can be read off."""

import math

import pytest
from numpy.testing import assert_allclose

from graphs import run_op
from tailrace import InvalidArgumentError

X = [-9.0, -1.4, -0.6, 0.4, 0.5, 1.5, 2.5, 9.0]


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({"min": -1.0, "max": 2.0}, [-1, -1, -1, 0, 1, 2, 2, 2]),
        ({"min": -0.4, "max": 2.6}, [0, 0, 0, 0, 1, 2, 3, 3]),  # the range moves until zero is a level
        ({"min": -2.0, "max": 2.0, "narrow_range": True}, [-2, -2, 0, 0, 0, 2, 2, 2]),
    ],
)
def test_range_in_attrs(attrs, expected):
    assert_allclose(run_op("FakeQuantWithMinMaxArgs", X, num_bits=2, **attrs), expected, atol=1e-6)


def test_range_for_each_channel():
    x = [[-3.0, -3.0], [0.7, 0.7], [5.2, 5.2]]
    result = run_op("FakeQuantWithMinMaxVarsPerChannel", x, [-1.0, 0.0], [2.0, 6.0], num_bits=2)
    assert_allclose(result, [[-1, 0], [1, 0], [2, 6]], atol=1e-6)


@pytest.mark.parametrize(
    ("op", "operands", "attrs"),
    [
        ("QuantizeAndDequantize", [], {"input_min": -4.0, "input_max": 3.0, "num_bits": 3}),
        ("QuantizeAndDequantizeV3", [-4.0, 3.0, 3], {}),
        ("QuantizeAndDequantizeV4", [-4.0, 3.0], {"num_bits": 3}),
    ],
)
def test_quantize_and_dequantize(op, operands, attrs):
    assert run_op(op, X, *operands, range_given=True, **attrs).tolist() == [-4, -1, -1, 0, 0, 2, 2, 3]
    assert run_op(op, X, *operands, range_given=False, **attrs).tolist() == [-9, 0, 0, 0, 0, 0, 3, 9]


def test_a_nan_does_not_count_towards_the_range():
    assert_allclose(run_op("QuantizeAndDequantizeV4", [1.0, math.nan, 6.0], 0.0, 0.0, num_bits=3), [0, math.nan, 6])


def test_halves_up_along_an_axis():
    attrs = {"num_bits": 2, "signed_input": False, "round_mode": "HALF_UP", "axis": 0}
    result = run_op("QuantizeAndDequantizeV4", [[0.5, 2.5, 3.0], [1.0, 2.5, 6.0]], [0.0, 0.0], [0.0, 0.0], **attrs)
    assert result.tolist() == [[1, 3, 3], [2, 2, 6]]


@pytest.mark.parametrize(
    ("op", "operands", "attrs"),
    [
        ("FakeQuantWithMinMaxArgs", [], {"min": 1.0, "max": 1.0}),
        ("FakeQuantWithMinMaxArgs", [], {"num_bits": 17}),
        ("FakeQuantWithMinMaxVarsPerChannel", [[0.0], [1.0]], {}),
        ("QuantizeAndDequantize", [], {"range_given": True, "input_min": 1.0}),
        ("QuantizeAndDequantizeV3", [0.0, 1.0, 0], {}),
        ("QuantizeAndDequantizeV4", [0.0, 1.0], {"axis": 1}),
    ],
)
def test_refusals(op, operands, attrs):
    with pytest.raises(InvalidArgumentError):
        run_op(op, X, *operands, **attrs)
