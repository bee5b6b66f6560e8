import numpy as np
import pytest
from support.graphs import run_op

from tailrace import InvalidArgumentError


@pytest.mark.parametrize(
    ("op", "inputs", "expected"),
    [
        ("InplaceUpdate", ([1, 2], [-1], [5]), [1, 5]),
        ("InplaceAdd", ([1, 2], [0, 0], [5, 5]), [11, 2]),
        ("InplaceSub", ([1, 2], [1], [5]), [1, -3]),
        ("ParallelConcat", ([[1, 2]], [[3, 4]]), [[1, 2], [3, 4]]),
        ("ScatterNdNonAliasingAdd", ([1, 2], [[1]], [5]), [1, 7]),
        ("HistogramFixedWidth", ([-9.0, 0.5, 1.0, 9.0], [0.0, 3.0], 3), [2, 1, 1]),
        ("ToBool", (0.0,), False),
        ("ToBool", ("",), False),
        ("ToBool", ([0],), True),
        ("DataFormatDimMap", ([-1, 1],), [1, 2]),
        ("DataFormatVecPermute", ([1, 2, 3, 4],), [1, 4, 2, 3]),
        ("IsotonicRegression", ([3.0, 1.0, 2.0],), [3, 1.5, 1.5]),
    ],
)
def test_small_ops(op, inputs, expected):
    assert run_op(op, *inputs).tolist() == expected


def test_approximate_top_k_is_exact():
    values, indices = run_op("ApproxTopK", [[3.0], [1.0], [2.0]], k=2, reduction_dimension=0, is_max_k=False, outputs=2)
    assert (values.tolist(), indices.tolist()) == ([[1], [2]], [[1], [2]])


def test_conv_keeps_its_batch_axes():
    x = np.arange(12, dtype=np.float32).reshape(2, 2, 3, 1)
    y = run_op("Conv", x, np.ones((2, 1, 1), np.float32), strides=[1, 1, 1], padding="VALID", batch_dims=2)
    np.testing.assert_array_equal(y, x[:, :, 1:] + x[:, :, :-1])


def test_a_histogram_refuses_nan():
    with pytest.raises(InvalidArgumentError, match="NaN"):
        run_op("HistogramFixedWidth", [np.nan], [0.0, 1.0], 2)
