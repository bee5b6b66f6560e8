from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphs import run_op
from tailrace import TailraceError

LOWEST = np.finfo(np.float32).min


def reference(x, sizes, strides, padding, reduce):
    """Pools channels-last `x` window by window. `padding` is SAME, VALID or a pair for each axis."""
    windows = []
    for axis, (length, size, stride) in enumerate(zip(x.shape[1:], sizes, strides)):
        missing = max((-(-length // stride) - 1) * stride + size - length, 0)
        pads = {"SAME": (missing // 2, missing - missing // 2), "VALID": (0, 0)}
        before, after = pads[padding] if isinstance(padding, str) else padding[axis]
        windows.append([slice(max(at, 0), at + size) for at in range(-before, length + after - size + 1, stride)])
    pooled = [reduce(x[(slice(None), *box)], axis=tuple(range(1, x.ndim - 1))) for box in product(*windows)]
    return np.stack(pooled, axis=1).reshape(len(x), *map(len, windows), x.shape[-1])


def pool(op, x, sizes, strides, padding, **attrs):
    return run_op(op, x, ksize=[1, *sizes, 1], strides=[1, *strides, 1], padding=padding, **attrs)


@pytest.mark.parametrize("channels", [1, 2, 3, 8, 17, 24, 70])
def test_pools_match_the_reference(isa, rng, channels):
    x = rng.standard_normal((2, 5, 37, channels), np.float32)
    windows = [(2, 2, 2, 2), (2, 2, 1, 1), (3, 3, 1, 1), (3, 3, 2, 2), (1, 4, 2, 3), (5, 37, 1, 5), (2, 1, 3, 2)]
    for window, padding in product(windows, ["SAME", "VALID"]):
        geometry = window[:2], window[2:], padding
        assert_array_equal(pool("MaxPool", x, *geometry), reference(x, *geometry, np.max))
        assert_allclose(pool("AvgPool", x, *geometry), reference(x, *geometry, np.mean), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("op", "reduce"), [("MaxPool", np.max), ("AvgPool", np.mean)])
def test_three_axes_and_channels_first(isa, rng, op, reduce, dtype):
    x = rng.standard_normal((2, 4, 5, 21, 3)).astype(dtype)
    want = reference(x, (3, 2, 3), (2, 1, 2), "SAME", reduce)
    assert_allclose(pool(op + "3D", x, (3, 2, 3), (2, 1, 2), "SAME"), want, atol=1e-6)
    attrs = {"ksize": [1, 1, 3, 2, 3], "strides": [1, 1, 2, 1, 2], "padding": "SAME", "data_format": "NCDHW"}
    assert_allclose(run_op(op + "3D", np.moveaxis(x, -1, 1), **attrs), np.moveaxis(want, -1, 1), atol=1e-6)
    got = run_op(op, x[0], ksize=[1, 1, 2, 2], strides=[1, 1, 2, 1], padding="VALID", data_format="NCHW")
    assert_allclose(
        got, np.moveaxis(reference(np.moveaxis(x[0], 1, -1), (2, 2), (2, 1), "VALID", reduce), -1, 1), 0, 1e-6
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.int64])
def test_explicit_padding_and_window_inputs(rng, dtype):
    x = rng.integers(-100, 0, (1, 6, 7, 4)).astype(dtype)
    got = pool("MaxPool", x, (3, 2), (2, 1), "EXPLICIT", explicit_paddings=[0, 0, 2, 1, 0, 1, 0, 0])
    assert got.dtype == dtype
    assert_array_equal(got, reference(x, (3, 2), (2, 1), [(2, 1), (0, 1)], np.max))
    got = run_op("MaxPoolV2", x, [1, 3, 2, 1], [1, 2, 3, 1], padding="SAME")
    assert_array_equal(got, reference(x, (3, 2), (2, 3), "SAME", np.max))
    got = run_op("MaxPoolV2", x, [1, 1, 1, 2], [1, 1, 1, 2], padding="VALID")
    assert_array_equal(got, np.maximum(x[..., ::2], x[..., 1::2]))


def test_nan_and_minus_infinity_never_win(isa):
    x = np.float32([np.nan, 1, 2, np.nan, -np.inf, np.nan]).reshape(1, 1, 6, 1)
    assert pool("MaxPool", x, (1, 2), (1, 2), "VALID").ravel().tolist() == [1, 2, LOWEST]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extreme_windows_and_empty_tensors(dtype):
    x = np.arange(6, dtype=dtype).reshape(1, 2, 3, 1)
    assert_allclose(pool("AvgPool", x, (2**31 - 1,) * 2, (1, 1), "SAME"), np.full(x.shape, 2.5))
    assert pool("MaxPool", x, (3, 3), (1, 1), "VALID").shape == (1, 0, 1, 1)
    assert pool("AvgPool", x[:0], (2, 2), (1, 1), "VALID").shape == (0, 1, 2, 1)


def test_threads_change_nothing(rng):
    x = rng.standard_normal((3, 5, 41, 40, 24), np.float32)
    results = [pool("AvgPool3D", x, (2, 3, 3), (1, 2, 1), "SAME", threads=threads) for threads in (1, 3)]
    assert_array_equal(*results)


@pytest.mark.parametrize("with_batch", [False, True])
def test_argmax_points_at_the_first_maximum(rng, with_batch):
    x = rng.permutation(2 * 5 * 6 * 3).astype(np.float32).reshape(2, 5, 6, 3)
    geometry = (3, 2), (2, 2), "SAME"
    best, where = pool("MaxPoolWithArgmax", x, *geometry, outputs=2, include_batch_in_index=with_batch)
    assert_array_equal(best, reference(x, *geometry, np.max))
    assert_array_equal([(x if with_batch else x[i]).ravel()[where[i]] for i in range(2)], best)
    _, ties = pool("MaxPoolWithArgmax", x * 0, *geometry, outputs=2)
    assert_array_equal(ties[:1], reference(np.arange(90).reshape(1, 5, 6, 3), *geometry, np.min))


def test_dilation_ignores_padding():
    x, weights = np.int32([-5, -9, -1, -7]).reshape(1, 1, 4, 1), np.int32([10, 0]).reshape(1, 2, 1)
    got = run_op("Dilation2D", x, weights, strides=[1, 1, 1, 1], rates=[1, 1, 2, 1], padding="SAME")
    assert got.ravel().tolist() == [-9, 5, 1, 9]


def test_patches_are_rows_then_columns_then_channels():
    x = np.arange(1, 13).reshape(1, 2, 3, 2)
    got = run_op("ExtractImagePatches", x, ksizes=[1, 2, 2, 1], strides=[1, 2, 2, 1], rates=[1] * 4, padding="SAME")
    assert got.tolist() == [[[[1, 2, 3, 4, 7, 8, 9, 10], [5, 6, 0, 0, 11, 12, 0, 0]]]]


@pytest.mark.parametrize(
    ("shape", "attrs", "message"),
    [
        ((4, 4, 2), {}, "rank"),
        ((1, 4, 4, 2), {"ksize": [1, 9, 2, 1]}, "does not fit"),
        ((1, 4, 4, 2), {"ksize": [1, 0, 2, 1]}, "positive"),
        ((1, 4, 4, 2), {"ksize": [2, 2, 2, 1]}, "batch"),
        ((1, 4, 4, 2), {"ksize": [1, 2, 2, 2]}, "not both"),
        ((1, 4, 4, 3), {"ksize": [1, 1, 1, 2], "strides": [1, 1, 1, 2]}, "divide"),
        ((1, 4, 4, 2), {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 0, 0, 0, 0, 0]}, "less than"),
    ],
)
def test_refusals(shape, attrs, message):
    attrs = {"ksize": [1, 2, 2, 1], "strides": [1, 1, 1, 1], "padding": "VALID", **attrs}
    with pytest.raises(TailraceError, match=message):
        run_op("MaxPool", np.zeros(shape, np.float32), **attrs)
