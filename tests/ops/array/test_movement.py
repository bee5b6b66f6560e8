"""Joining, slicing, reordering and padding, against NumPy."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from graphs import Graph, run_op, strings
from tailrace import InvalidArgumentError


def numbered(shape, dtype="float32"):
    values = np.arange(1, math.prod(shape) + 1).reshape(shape)
    return strings(values.astype(str)) if dtype == "string" else values.astype(dtype)


def same(actual, expected):
    assert_array_equal(actual, expected, strict=True)


@pytest.fixture(params=["uint8", "int16", "float32", "int64", "string"])
def dtype(request):
    return request.param


def test_transpose_of_planes(isa):
    for shape in itertools.product([2, 3, 4, 7, 8, 17, 67, 1500], [2, 3, 4, 9, 16, 131]):
        x = numbered((2, *shape))
        turned = run_op("Transpose", x, [0, 2, 1], threads=2)
        same(turned, x.transpose(0, 2, 1))
        same(run_op("Transpose", turned, [0, 2, 1]), x)


def test_transpose_in_every_order(dtype):
    x = numbered((3, 18, 2, 5), dtype)
    for order in itertools.permutations(range(4)):
        same(run_op("Transpose", x, order), x.transpose(order))


def test_conjugate_transpose():
    x = numbered((2, 3), "complex64") * np.complex64(1 + 2j)
    same(run_op("ConjugateTranspose", x, [1, 0]), x.T.conj())


def test_runs_of_every_length_are_joined_and_split(isa):
    sizes = [*range(70), 127, 512, 513]
    whole = numbered((41, sum(sizes)), "uint8")
    parts = run_op("SplitV", whole, [*sizes[:-1], -1], 1, outputs=len(sizes), num_split=len(sizes), threads=2)
    for actual, expected in zip(parts, np.split(whole, np.cumsum(sizes), 1)):
        same(actual, expected)
    same(run_op("ConcatV2", *parts, -1, threads=2), whole)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_pack_unpack_split_and_concat(dtype, axis):
    x = numbered((4, 4, 4), dtype)
    parts = run_op("Unpack", x, outputs=4, num=4, axis=axis)
    same(np.stack(parts, axis), x)
    same(run_op("Pack", *parts, axis=axis), x)
    halves = run_op("Split", axis, x, outputs=2, num_split=2)
    same(halves[1], np.split(x, 2, axis)[1])
    same(run_op("Concat", axis, *halves), x)


def encode_slice(index):
    def mask(test):
        return sum(bool(test(item)) << i for i, item in enumerate(index))

    ranges = [item if isinstance(item, slice) else slice(item if isinstance(item, int) else 0, 0) for item in index]
    bounds = np.int32([[item.start or 0, item.stop or 0, item.step or 1] for item in ranges]).T
    return list(bounds), {
        "begin_mask": mask(lambda item: isinstance(item, slice) and item.start is None),
        "end_mask": mask(lambda item: isinstance(item, slice) and item.stop is None),
        "ellipsis_mask": mask(lambda item: item is ...),
        "new_axis_mask": mask(lambda item: item is None),
        "shrink_axis_mask": mask(lambda item: isinstance(item, int)),
    }


@pytest.mark.parametrize(
    "index",
    [
        np.s_[1,],
        np.s_[..., -1],
        np.s_[None, 1:, ..., None, ::-2],
        np.s_[::-1, 9:-9:-3, 1:4],
        np.s_[2:1, 0],
        np.s_[:, 1:3],
    ],
)
def test_strided_slice_and_its_update(dtype, index):
    x = numbered((3, 4, 5), dtype)
    bounds, masks = encode_slice(index)
    same(run_op("StridedSlice", x, *bounds, **masks), x[index])
    value, expected = numbered(x[index].shape[-1:], dtype), x.copy()
    expected[index] = value
    same(run_op("TensorStridedSliceUpdate", x, *bounds, value, **masks), expected)


def test_an_update_does_not_overwrite_its_own_value():
    graph = Graph()
    x = graph.Tile(graph.placeholder("x"), [2])
    bounds, masks = encode_slice(np.s_[::-1,])
    update = graph.TensorStridedSliceUpdate(x, *bounds, x, **masks)
    same(graph.load().execute({"x": np.float32([1, 2])}, update), np.float32([2, 1, 2, 1]))


@pytest.mark.parametrize("paddings", [[(0, 0), (1, 2), (2, 1), (0, 0)], [(0, 0), (0, 0), (0, 0), (0, 2)], [(1, 1)] * 4])
@pytest.mark.parametrize("shape", [(2, 3, 4, 3), (2, 30, 70, 9)])
def test_pad(isa, shape, paddings):
    x = numbered(shape)
    same(run_op("Pad", x, paddings, threads=2), np.pad(x, paddings))
    same(run_op("PadV2", x, paddings, -1.5), np.pad(x, paddings, constant_values=-1.5))
    for mode in ("reflect", "symmetric"):
        same(run_op("MirrorPad", x, paddings, mode=mode.upper()), np.pad(x, paddings, mode))


def test_repeats_and_reversals(dtype):
    x = numbered((3, 4, 1), dtype)
    same(run_op("Slice", x, [1, 1, 0], [-1, 2, 1]), x[1:, 1:3])
    same(run_op("Tile", x, [2, 3, 9]), np.tile(x, [2, 3, 9]))
    same(run_op("BroadcastTo", x, [2, 3, 4, 21]), np.broadcast_to(x, (2, 3, 4, 21)))
    same(run_op("ReverseV2", x, [-2]), x[:, ::-1])
    same(run_op("Reverse", x, [True, False, True]), x[::-1])
    same(run_op("Roll", x, [1, -7, 1], [0, 1, 0]), np.roll(x, (2, -7), (0, 1)))
    expected = np.stack([x[0], x[1, [2, 1, 0, 3]], x[2, ::-1]])
    same(run_op("ReverseSequence", x, [0, 3, 4], seq_dim=1), expected)


def test_space_and_batch(dtype):
    x, paddings = numbered((2, 5, 4, 3), dtype), [(0, 1), (4, 1)]
    padded = np.pad(x, [(0, 0), *paddings, (0, 0)], constant_values=b"" if dtype == "string" else 0)
    expected = padded.reshape(2, 3, 2, 3, 3, 3).transpose(2, 4, 0, 1, 3, 5).reshape(12, 3, 3, 3)
    same(run_op("SpaceToBatchND", x, [2, 3], paddings), expected)
    same(run_op("BatchToSpaceND", expected, [2, 3], paddings), x)


@pytest.mark.parametrize(("data_format", "order"), [("NHWC", (0, 1, 2, 3)), ("NCHW", (0, 3, 1, 2))])
@pytest.mark.parametrize("channels", [1, 3])
def test_space_and_depth(isa, data_format, order, channels):
    space = numbered((2, 6, 40, channels))
    depth = space.reshape(2, 3, 2, 20, 2, channels).swapaxes(2, 3).reshape(2, 3, 20, -1)
    space, depth = space.transpose(order), depth.transpose(order)
    same(run_op("SpaceToDepth", space, block_size=2, data_format=data_format), depth)
    same(run_op("DepthToSpace", depth, block_size=2, data_format=data_format), space)


X = numbered((2, 3))


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("ConcatV2", [X, X.T, 0], {}, "axis 1 has size 3"),
        ("ConcatV2", [X, X.astype(np.int64), 0], {}, "dtypes differ"),
        ("Pack", [X, X.T], {}, "differs in shape"),
        ("Unpack", [X], {"num": 3}, "num is 3"),
        ("SplitV", [X, np.int64([2**63 - 1, 2**63 - 1, 4]), 0], {"num_split": 3}, "what is left"),
        ("Slice", [X, [0, 2], [1, 2]], {}, r"size\[1\]"),
        ("StridedSlice", [X, [2], [3], [1]], {"shrink_axis_mask": 1}, "out of range"),
        ("StridedSlice", [X, [0], [1], [0]], {}, "zero"),
        ("TensorStridedSliceUpdate", [X, [0], [1], [1], X], {}, "broadcast"),
        ("Transpose", [X, [1, 1]], {}, "twice"),
        ("InvertPermutation", [[1, 1]], {}, "twice"),
        ("Pad", [X, [[0, -1], [0, 0]]], {}, "negative"),
        ("MirrorPad", [X, [[2, 0], [0, 0]]], {"mode": "REFLECT"}, "too wide"),
        ("BroadcastTo", [X, [2, 6]], {}, "does not broadcast"),
        ("ReverseSequence", [X, [1, 4]], {"seq_dim": 1}, "not in"),
        ("BatchToSpaceND", [X, [2], [[4, 4]]], {}, "negative"),
        ("DepthToSpace", [X[None, None]], {"block_size": 2}, "multiple"),
    ],
)
def test_refusals(op, inputs, attrs, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run_op(op, *inputs, **attrs)
