"""Inputs from pandas, Arrow and DLPack."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tailrace
from checkpoint_files import node

TABLES = pytest.mark.parametrize("table", [pd.DataFrame, pa.table])


def echo(**inputs):
    """Gives each input back. An input is its type and its sizes."""
    nodes = []
    for name, (dtype, *sizes) in inputs.items():
        shape = "shape {" + "".join(f"dim {{ size: {size} }}" for size in sizes) + "}"
        nodes += [node(name, "Placeholder", dtype=f"type: {dtype}", shape=shape), node(f"{name}_", "Identity", name)]
    model = tailrace.load({"g.pbtxt": "".join(nodes).encode()})
    return lambda x: {key[:-1]: value.tolist() for key, value in model.predict(x).items()}


@TABLES
def test_inputs_take_columns_by_name(table):
    model = echo(age=("DT_FLOAT", -1, 1), town=("DT_STRING", -1), ids=("DT_INT32", -1, 2))
    rows = table({"ids": [[1, 2], [3, 4]], "other": [0, 0], "town": ["Bern", "Zürich"], "age": [30, 40]})
    assert model(rows) == {"age": [[30], [40]], "town": [b"Bern", "Zürich".encode()], "ids": [[1, 2], [3, 4]]}


@TABLES
def test_a_sole_input_takes_all_columns(table):
    assert echo(x=("DT_FLOAT", -1, 2))(table({"a": [1, 2], "b": [0.5, 4]})) == {"x": [[1, 0.5], [2, 4]]}


@TABLES
@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"twon": ["a"], "count": [1]}, "'town'.*'twon'"),
        ({"town": ["a", None], "count": [1, 2]}, "'town'"),
        ({"town": ["a", "b"], "count": [1, None]}, "'count'"),
    ],
)
def test_a_bad_column_is_named(table, columns, cause):
    with pytest.raises(tailrace.InvalidArgumentError, match=cause):
        echo(town=("DT_STRING", -1), count=("DT_INT64", -1))(table(columns))


def ways_to_pass(column):
    """In a table, as a value of a dict, and alone."""
    table = pa.table if isinstance(column, pa.Array | pa.ChunkedArray) else pd.DataFrame
    return [table({"x": column}), {"x": column}, column]


@pytest.mark.parametrize(
    "column",
    [
        pa.array([10, None, 30]),
        pa.array([10, None, 30]).dictionary_encode(),
        pa.array([10, None, 30]).dictionary_encode(null_encoding="encode"),
        pa.array([0, 10, None, 30]).dictionary_encode()[1:],
        pa.chunked_array([pa.array([10, None]).dictionary_encode(), pa.array([30]).dictionary_encode()]),
        pa.RunEndEncodedArray.from_arrays([1, 2, 3], [10, None, 30]),
        pa.array([Decimal(10), None, Decimal(30)]),
        pd.Categorical([10, None, 30]),
        pd.array([10, None, 30], "UInt8"),
        pd.Series([10, None, 30], [7, 8, 9], "Int64"),
        pd.Series([10, None, 30], dtype="Float32"),
        pd.Series([10, None, 30], dtype="category"),
        pd.Series([10, None, 30], dtype="Sparse[float]"),
        pd.Series([10, pd.NA, 30]),
        pd.Series([10, None, 30]),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array([10, None, 30]).dictionary_encode())),
    ],
)
def test_a_missing_number(column):
    for x in ways_to_pass(column):
        np.testing.assert_array_equal(echo(x=("DT_FLOAT", -1))(x)["x"], [10, np.nan, 30])
        with pytest.raises(tailrace.InvalidArgumentError, match=r"'x'.* missing in row 1"):
            echo(x=("DT_INT64", -1))(x)


@pytest.mark.parametrize(
    ("column", "dtype"),
    [
        (pa.array(["a", None, "c"]), "DT_STRING"),
        (pa.array(["a", None, "c"], pa.string_view()), "DT_STRING"),
        (pa.array(["a", None, "c"]).dictionary_encode(), "DT_STRING"),
        (pd.Series(["a", None, "c"]), "DT_STRING"),
        (pd.Series(["a", pd.NA, "c"], dtype=object), "DT_STRING"),
        (pd.Series(["a", None, "c"], dtype="string"), "DT_STRING"),
        (pd.Categorical(["a", None, "c"]), "DT_STRING"),
        (pa.array([True, None, False]), "DT_BOOL"),
        (pd.Series([True, None, False]), "DT_BOOL"),
        (pd.Series([True, None, False], dtype="boolean"), "DT_BOOL"),
    ],
)
def test_missing_text_or_truth_is_located(column, dtype):
    table, *others = ways_to_pass(column)
    with pytest.raises(tailrace.InvalidArgumentError, match="column 'x', a value is missing in row 1"):
        echo(x=(dtype, -1, 1))(table)
    for x in others:
        with pytest.raises(tailrace.InvalidArgumentError, match=r"'x'.* missing in row 1"):
            echo(x=(dtype, -1))(x)


ROWS = [[1, 2], [3, None], None]


@pytest.mark.parametrize(
    "column",
    [
        pa.array(ROWS),
        pa.array([[0], *ROWS], pa.large_list(pa.int8()))[1:],
        pa.array(ROWS, pa.list_(pa.float32(), 2)),
        pa.chunked_array([ROWS[:1], ROWS[1:]]),
        pa.array(ROWS, pa.list_(pa.dictionary(pa.int8(), pa.int64()))),
        pd.Series(ROWS),
        pa.array(ROWS).to_pandas(),
    ],
)
def test_gaps_in_a_column_of_lists(column):
    for x in ways_to_pass(column):
        np.testing.assert_array_equal(echo(x=("DT_FLOAT", -1, 2))(x)["x"], [[1, 2], [3, np.nan], [np.nan, np.nan]])
        with pytest.raises(tailrace.InvalidArgumentError, match=r"'x'.* missing in row 1"):
            echo(x=("DT_INT32", -1, 2))(x)


@TABLES
def test_a_column_is_not_rounded_by_its_neighbour(table):
    rows = table({"a": [2**53 + 1], "b": [2.0]})
    for x in (rows, {"x": rows}):
        assert echo(x=("DT_INT64", -1, 2))(x) == {"x": [[2**53 + 1, 2]]}


@TABLES
@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ([datetime.date(2020, 1, 1)] * 2, "date"),
        (pd.to_datetime(["2020-01-01", None]), "dates"),
        (pd.to_datetime(["2020-01-01"] * 2, utc=True), "dates|Timestamp"),
        (pd.to_timedelta([1, 2]), "durations"),
        (["1", "2"], "strings are not numbers"),
        ([[1], [2, 3]], "differ in length"),
        ([{"a": 1}] * 2, "dict"),
    ],
)
def test_a_column_that_holds_no_numbers(table, column, cause):
    with pytest.raises(tailrace.InvalidArgumentError, match=f"column 'b', .*({cause})"):
        echo(x=("DT_FLOAT", -1, 2))(table({"a": [1.0, 2.0], "b": column}))


@pytest.mark.parametrize(
    "rows", [pd.DataFrame([[1, 2, 3]], columns=list("aab")), pa.table([[1], [2], [3]], names=list("aab"))]
)
def test_columns_of_one_name_are_refused_if_they_are_used(rows):
    for model in (echo(a=("DT_FLOAT", -1)), echo(x=("DT_FLOAT", -1, -1))):
        with pytest.raises(tailrace.InvalidArgumentError, match="2 columns have the name 'a'"):
            model(rows)
    assert echo(b=("DT_FLOAT", -1))(rows) == {"b": [3]}


@pytest.mark.parametrize("names", [[1, 0], [("a", 1), ("a", 2)], ["column_names", "columns"]])
def test_any_names_make_a_matrix(names):
    assert echo(x=("DT_INT32", -1, 2))(pd.DataFrame([[1, 2]], columns=pd.Index(names))) == {"x": [[1, 2]]}


@TABLES
def test_a_table_without_rows(table):
    rows = table({"town": ["a"], "ids": [[1, 2]]})[:0]
    assert echo(town=("DT_STRING", -1), ids=("DT_INT32", -1, 2))(rows) == {"town": [], "ids": []}


def test_polars():
    pl = pytest.importorskip("polars")
    rows = pl.DataFrame({"n": [2**53 + 1, None], "ids": [[2**53 + 1], [None]], "text": ["a\0", None]})
    rows = rows.with_columns(kind=pl.col("text").cast(pl.Categorical), wide=pl.col("n").cast(pl.Int128))
    for name, spec, first in [
        ("n", ("DT_INT64", -1), 2**53 + 1),
        ("wide", ("DT_INT64", -1), 2**53 + 1),
        ("ids", ("DT_INT64", -1, 1), [2**53 + 1]),
        ("text", ("DT_STRING", -1), b"a\0"),
        ("kind", ("DT_STRING", -1), b"a\0"),
    ]:
        assert echo(**{name: spec})(rows[:1]) == {name: [first]}
        with pytest.raises(tailrace.InvalidArgumentError, match=f"column '{name}', a value is missing in row 1"):
            echo(**{name: spec})(rows)
    np.testing.assert_array_equal(echo(x=("DT_DOUBLE", -1))(rows["n"])["x"], [2.0**53, np.nan])


def test_a_dlpack_tensor():
    class Tensor:
        array = np.float32([[1, 2], [3, 4]]).T

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    assert echo(x=("DT_FLOAT", 2, 2))(Tensor()) == {"x": [[1, 3], [2, 4]]}
