import numpy as np
import pytest
from support.graphs import run_op

import tailrace

RANGE = (np.float32(-10), np.float32(15.5))  # a level is 0.1, and zero is level 100
LEVELS = np.uint8([[90, 100], [130, 200]]).reshape(1, 2, 2, 1)
VALUES = np.float32([-1, 0, 3, 10])
POOL = {"ksize": [1, 2, 2, 1], "strides": [1, 1, 1, 1], "padding": "SAME"}
ONES = np.full((2, 2, 1, 1), 110, np.uint8)
TWO = np.uint8([120])


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "expected"),
    [
        ("QuantizedRelu", [LEVELS, *RANGE], {}, [0, 0, 3, 10]),
        ("QuantizedRelu6", [LEVELS, *RANGE], {}, [0, 0, 3, 6]),
        ("QuantizedMaxPool", [LEVELS, *RANGE], POOL, [10, 10, 10, 10]),
        ("QuantizedAvgPool", [LEVELS, *RANGE], POOL, [3, 5, 6.5, 10]),
        ("QuantizedReshape", [LEVELS, np.int32([-1]), *RANGE], {}, VALUES),
        ("QuantizedResizeBilinear", [LEVELS, np.int32([1, 4]), *RANGE], {}, [-1, -0.5, 0, 0]),
        ("QuantizedConv2D", [LEVELS, ONES, *RANGE * 2], POOL, [12, 10, 13, 10]),
        ("QuantizedMatMul", [LEVELS[0, ..., 0], ONES[0, ..., 0], *RANGE * 2], {"transpose_a": True}, [2, 10]),
        ("QuantizedMul", [LEVELS, TWO, *RANGE * 2], {}, VALUES * 2),
        ("QuantizedAdd", [LEVELS, TWO, *RANGE * 2], {}, VALUES + 2),
        ("QuantizedBiasAdd", [LEVELS, TWO, *RANGE * 2], {}, VALUES + 2),
        ("QuantizedConcat", [np.int32(0), TWO, TWO, *np.float32([-10, 0, 15.5, 2.55])], {}, [2, 1.2]),
        ("QuantizedInstanceNorm", [LEVELS, *RANGE], {}, (VALUES - 3) / VALUES.std()),
        (
            "QuantizedBatchNormWithGlobalNormalization",
            [LEVELS, *RANGE, *[TWO, *RANGE] * 4],
            {"variance_epsilon": 2.0, "scale_after_normalization": True},
            VALUES,
        ),
    ],
)
def test_the_levels_stand_for_the_real_result(op, inputs, attrs, expected):
    y, low, high = run_op(op, *inputs, outputs=3, T="uint8", Tinput="uint8", **attrs)
    step = (float(high) - float(low)) / (2.0 ** (8 * y.itemsize) - 1)
    zero = 0 if y.itemsize == 4 else round(-float(low) / step)
    np.testing.assert_allclose((y.ravel().astype(float) - zero) * step, expected, atol=0.51 * step, rtol=1e-6)


def test_wide_levels_shrink_to_the_range_that_they_use():
    wide = (np.int32([-100, 0, 155]) * 2**16, np.float32(-(2**15)), np.float32(2**15))
    np.testing.assert_allclose(run_op("RequantizationRange", *wide, outputs=2), [-100, 155])
    assert run_op("QuantizeDownAndShrinkRange", *wide, out_type="uint8").tolist() == [0, 100, 255]
    assert run_op("Requantize", *wide, np.float32(0), np.float32(510), out_type="uint8").tolist() == [0, 0, 78]
    with pytest.raises(tailrace.InvalidArgumentError, match="above zero"):
        run_op("Requantize", *wide, np.float32(1), np.float32(2), out_type="uint8")
