import numpy as np
import pytest
from support.graphs import run_op

import tailrace

LIMITS = {"Tout": "int8", "quantization_min_val": -127, "quantization_max_val": 127}


def test_halves_round_up_and_levels_are_clipped():
    levels = run_op("UniformQuantize", np.float32([0.25, 0.75, -0.25, -99]), np.float32(0.5), np.int32(1), **LIMITS)
    assert levels.dtype == np.int8 and levels.tolist() == [2, 3, 1, -127]


def test_each_slice_has_its_own_scale():
    x, parameters = np.float32([[1, 2], [4, -8]]), (np.float32([0.5, 4]), np.int32([3, -1]))
    levels = run_op("UniformQuantize", x, *parameters, quantization_axis=0, **LIMITS)
    assert levels.tolist() == [[5, 7], [0, -3]]
    np.testing.assert_array_equal(run_op("UniformDequantize", levels, *parameters, quantization_axis=0), x)
    with pytest.raises(tailrace.InvalidArgumentError, match="must have shape"):
        run_op("UniformDequantize", levels, *parameters)
