"""No value changes on its way into a tensor."""

import datetime
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import tailrace
from graphs import Graph
from tailrace import InvalidArgumentError
from tailrace.dtypes import TensorSpec, numpy_dtype
from tailrace.feeds.conversion import Converter

NAN = np.nan
BIG = 2**53 + 1


def fed(value, dtype, shape=None):
    graph = Graph()
    graph.Identity(graph.placeholder("x", dtype, shape), name="y")
    (result,) = graph.load().execute({"x": value}, ["y"])
    assert result.dtype == numpy_dtype(dtype)
    return result


def masked(items, dtype=None):
    """The second item is hidden."""
    return np.ma.array(items, dtype, mask=[False, True])


GAPS = [
    [1, None],
    (True, None),
    [1, np.ma.masked],
    [Decimal(1), None],
    [Decimal(1), Decimal("nan")],
    [1, NAN],
    np.array([1, None]),
    masked([1, BIG]),
    masked([1.0, 1e300]),
    masked([True, False]),
    masked([1, "hidden"], object),
]


@pytest.mark.parametrize("value", GAPS)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "complex64"])
def test_a_missing_float_is_nan(value, dtype):
    np.testing.assert_array_equal(fed(value, dtype).astype(complex), [1, NAN])


@pytest.mark.parametrize("value", GAPS)
@pytest.mark.parametrize("dtype", ["int32", "uint64", "bool"])
def test_other_numbers_cannot_be_missing(value, dtype):
    with pytest.raises(InvalidArgumentError, match=r"'x'.* missing in row 1"):
        fed(value, dtype)


@pytest.mark.parametrize("value", [["a", None], [b"a", NAN], np.array(["a", None]), masked(["a", "b"])])
def test_text_cannot_be_missing(value):
    with pytest.raises(InvalidArgumentError, match=r"'x'.* missing in row 1"):
        fed(value, "string")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([[1, 2], masked([3, 4])], [[1, 2], [3, NAN]]),
        ([[1, 2], None], [[1, 2], [NAN, NAN]]),
        (np.ma.array([[1, 3], [2, 4]], mask=[[0, 1], [0, 0]]).T, [[1, 2], [NAN, 4]]),
    ],
)
def test_gaps_in_rows(value, expected):
    np.testing.assert_array_equal(fed(value, "float32"), expected)
    with pytest.raises(InvalidArgumentError, match="missing in row 1"):
        fed(value, "int64")


def test_a_masked_array_is_not_written_to():
    value = masked([1, 2], np.float32)
    fed(value, "float32")
    assert value.data.tolist() == [1, 2]


def test_a_mask_that_hides_nothing():
    assert fed(np.ma.array([BIG, 2]), "int64").tolist() == [BIG, 2]


def test_none_alone_is_only_a_missing_scalar():
    assert np.isnan(fed(None, "float32", ()))
    with pytest.raises(InvalidArgumentError, match="no value"):
        fed(None, "float32")


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        ([2**63 + 1, 1], "uint64", [2**63 + 1, 1]),
        ([[BIG], [2.0]], "int64", [[BIG], [2]]),
        ([np.uint64(BIG), np.int8(-1)], "int64", [BIG, -1]),
        ([np.int64([BIG]), np.float32([2])], "int64", [[BIG], [2]]),
        ([np.uint64([BIG]), np.int64([-1])], "int64", [[BIG], [-1]]),
        (np.array([BIG, 2.0], object), "int64", [BIG, 2]),
        ([Decimal(BIG), Fraction(4, 2)], "int64", [BIG, 2]),
        (Decimal(BIG), "int64", BIG),
        ([Decimal("0.1"), 2**70], "float64", [0.1, 2.0**70]),
        ([range(2), (2, 3)], "int32", [[0, 1], [2, 3]]),
        ([[], []], "string", [[], []]),
        ([b"a\0", "b\0"], "string", [b"a\0", b"b\0"]),
        (b"a\0", "string", b"a\0"),
    ],
)
def test_values_arrive_exactly(value, dtype, expected):
    assert fed(value, dtype).tolist() == expected


@pytest.mark.parametrize(
    ("value", "dtype", "cause"),
    [
        ([1, 2**63 + 1], "int64", f"cannot hold {2**63 + 1} in row 1"),
        ([2**63 + 1, -1], "uint64", "cannot hold -1 in row 1"),
        ([BIG, 0.5], "int64", "cannot hold 0.5 in row 1"),
        ([Decimal("1.00000000000000000001")], "int32", "cannot hold"),
        ([Decimal("1e999999999")], "int32", "cannot hold"),
        ([Decimal("1e400")], "float64", "cannot hold"),
        ([Decimal(2)], "bool", "cannot hold 2"),
        ([10**400], "float64", "too large"),
        (np.int64([BIG]), "float64", "cannot hold"),
        (np.int64([BIG]), "complex128", "cannot hold"),
        (np.array([1], "datetime64[ns]"), "int64", "dates"),
        ([np.timedelta64(1, "ns"), 1], "int64", "durations"),
        ([datetime.date(2020, 1, 1)], "float32", "date are not numbers"),
        (["1", 2], "float32", "strings are not numbers"),
        ([1, 2], "string", "not text"),
        ([[1], [2, 3]], "int32", "differ in length"),
        ([[1], 2], "int32", "differ in length"),
    ],
)
def test_a_change_is_refused(value, dtype, cause):
    with pytest.raises(InvalidArgumentError, match=f"'x'.*{cause}"):
        fed(value, dtype)


def test_a_list_that_holds_itself():
    loop = []
    loop += [loop, loop]
    with pytest.raises(InvalidArgumentError, match="holds itself"):
        fed(loop, "float32")


def test_without_a_dtype_values_keep_their_own():
    convert = Converter("it", None)
    assert convert([2**63 + 1, 1]).tolist() == [2**63 + 1, 1]
    np.testing.assert_array_equal(convert(masked([1.0, 2.0])), [1, NAN])
    with pytest.raises(InvalidArgumentError, match="missing in row 1"):
        convert(masked([1, 2]))


@pytest.mark.parametrize("array", [np.float32([1]), np.array([b"a"], object)])
def test_an_array_that_fits_is_not_copied(array):
    assert Converter("it", TensorSpec(array.dtype, (None,)))(array) is array


def test_refused_memory_is_a_limit():
    with pytest.raises(tailrace.LimitError, match="'x'"):
        fed(np.broadcast_to(np.int8(1), (2**58,)), "float32")


def test_a_table_keeps_large_keys_apart_and_refuses_hidden_ones():
    table = tailrace.HashTable("int64", "int32")
    table.insert([BIG, 2.0], [1, 2])
    assert table.find([BIG, BIG - 1], -1).tolist() == [1, -1]
    with pytest.raises(InvalidArgumentError, match=r"the keys.* row 1"):
        table.find(masked([BIG, 2]), -1)


def test_the_result_of_a_registered_op():
    graph = Graph()
    graph.Gappy(graph.placeholder("x"), name="y", T="float32")
    model = graph.load(ops={"Gappy": lambda node: masked(node.inputs[0])})
    np.testing.assert_array_equal(model.execute({"x": [1, 2]}, ["y"])[0], [1, NAN])


def test_no_library_of_tables_is_imported():
    script = """
import sys, tailrace
tailrace.HashTable("int64", "float32").insert([1, 2], [1, None])
assert not {"pandas", "pyarrow", "polars"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "string"])
def test_lists_read_as_tuples_do(dtype):
    """Lists have a quick way of their own."""
    pool = [
        0,
        -1,
        2**24 + 1,
        2**31,
        -(2**31),
        BIG,
        2**63,
        0.1,
        2.0,
        1e39,
        NAN,
        np.inf,
        True,
        None,
        "é",
        b"\xff",
        [],
        [1],
    ]

    def outcome(value):
        try:
            array = fed(value, dtype)
        except InvalidArgumentError as error:
            return str(error).rpartition(": ")[2]
        return array.shape, repr(array.tolist())

    for first in pool:
        for second in pool:
            assert outcome([[first, second]]) == outcome(((first, second),))
    assert outcome([[1, 2], [3]]) == "its lists differ in length"
