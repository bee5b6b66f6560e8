"""Batches, ragged and sparse inputs, features, and Arrow's strings."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tailrace
from table_models import example, write_table_model
from tailrace import InvalidArgumentError, Ragged, Sparse


class OnlyStream:
    """A table of a library that tailrace does not know."""

    def __init__(self, columns):
        whole = pa.table(columns)
        self.table = pa.concat_tables([whole.slice(0, 1), whole.slice(1, 0), whole.slice(1)])

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__()


def arrow_backed(columns):
    return pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)


def converted(columns):
    return pa.table(columns).to_pandas()


TABLES = pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table, OnlyStream, arrow_backed, converted])
BATCHES = pytest.mark.parametrize("batch_size", [None, 1, 2, 50])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tailrace.load(write_table_model(tmp_path_factory.mktemp("model")))


def lists(results):
    return {key: array.tolist() for key, array in results.items()}


@TABLES
@BATCHES
def test_plain_columns(model, table, batch_size):
    rows = table({"age": [1.5, None, 3], "code": ["007", "", "é" * 20], "count": [1, 2, 3], "other": [True] * 3})
    results = model.predict(rows, batch_size=batch_size)
    np.testing.assert_array_equal(results["score"], [[4], [np.nan], [9]])
    assert results["echo"].tolist() == [b"007", b"", "é".encode() * 20]


def test_batches_bound_the_memory_of_a_call(tmp_path):
    small = tailrace.load(write_table_model(tmp_path), signature="number", limits=tailrace.Limits(max_bytes=1 << 18))
    ages = np.arange(200_000, dtype=np.float32)[:, None]
    with pytest.raises(tailrace.LimitError):
        small.predict(ages)
    out = {"scaled": np.empty_like(ages)}
    assert small.predict(ages, out, batch_size=999)["scaled"] is out["scaled"]
    np.testing.assert_array_equal(out["scaled"], 2 * ages)
    assert small.predict(ages[:0], batch_size=9)["scaled"].shape == (0, 1)
    with pytest.raises(tailrace.LimitError):
        small.predict(ages, batch_size=1, timeout=0.001)
    with pytest.raises(InvalidArgumentError, match=r"out\['scaled'\] must be"):
        small.predict(ages[:5], out, batch_size=2)


def test_what_batches_refuse(model):
    with pytest.raises(InvalidArgumentError, match="'total' needs one row for each"):
        model.signatures["total"]([[1], [2], [3]], batch_size=2)
    with pytest.raises(InvalidArgumentError, match="as many rows each"):
        model.predict({"age": [[1]], "code": ["a", "b"], "count": [[1]]}, batch_size=1)
    with pytest.raises(InvalidArgumentError, match="'seen' differ between batches"):
        model.signatures["padded"]({"age": [1, 2], "seen": [[1], [1, 2]]}, batch_size=1)
    for size in (0, -1, 1.5, True, "2"):
        with pytest.raises(InvalidArgumentError, match="batch_size must be"):
            model.predict({}, batch_size=size)


TAGS = [["a", "b"], [], ["a long tag of many bytes"]]
FLAT, SPLITS, JOINED = [tag for row in TAGS for tag in row], [0, 2, 2, 3], [b"ab", b"", TAGS[2][0].encode()]


@BATCHES
@pytest.mark.parametrize(
    "x",
    [
        TAGS,
        {"tags": TAGS},
        Ragged(FLAT, SPLITS),
        {"tags": Ragged(pa.array(FLAT), SPLITS)},
        {"tags": FLAT, "tags_1": SPLITS},
        {"tags": pd.Series(TAGS)},
        pl.Series(TAGS),
        pa.array([["skipped"], *TAGS], pa.large_list(pa.string_view()))[1:],
    ],
)
def test_a_ragged_input_in_each_form(model, x, batch_size):
    assert model.signatures["ragged"](x, batch_size=batch_size)["joined"].tolist() == JOINED
    assert list(model.signatures["ragged"].inputs) == ["tags", "tags_1"]


@TABLES
@BATCHES
def test_columns_of_lists(model, table, batch_size):
    rows = table({"tags": TAGS, "bag": [[1.0, 2.0], [], [4.0]]})
    assert model.signatures["ragged"](rows, batch_size=batch_size)["joined"].tolist() == JOINED
    assert model.signatures["sparse"](rows, batch_size=batch_size)["sums"].tolist() == [3, 0, 4]


@BATCHES
def test_a_sparse_value(model, batch_size):
    value = Sparse([[2, 0], [0, 5], [0, 1]], [4, 2, 1], [4, 9])
    assert model.signatures["sparse"](value, batch_size=batch_size)["sums"].tolist() == [3, 0, 4, 0]


@TABLES
@pytest.mark.parametrize(
    ("tags", "message"),
    [([["a"], None, ["b"]], "missing in row 1"), ([["a", "b"], [], ["c", None]], "missing in row 2"), (["a"], "list")],
)
def test_a_bad_list_is_named_by_its_row(model, table, tags, message):
    with pytest.raises(InvalidArgumentError, match=f"'tags'.*{message}"):
        model.signatures["ragged"](table({"tags": tags}))


FEATURES = {"age": [1.0, 2.0, 3.0], "city": ["Oslo", None, ""], "ids": [[1, 2], None, [7]], "tags": TAGS}
FEATURES["seen"] = [[], [5, 6], [7]]
EXAMPLES = [example(**{key: column[i] for key, column in FEATURES.items() if column[i] is not None}) for i in range(3)]


@pytest.mark.parametrize("table", [dict, *TABLES.args[1]])
@pytest.mark.parametrize(("name", "batch_size"), [("parse", None), ("parse", 2), ("padded", None), ("indirect", None)])
def test_features_give_what_their_examples_give(model, table, name, batch_size):
    signature = model.signatures[name]
    expected = lists(signature(EXAMPLES))
    assert expected.get("city", [b"Oslo", b"Rome", b""]) == [b"Oslo", b"Rome", b""]
    assert lists(signature(table(FEATURES), batch_size=batch_size)) == expected


@pytest.mark.parametrize(("name", "parses"), [("parse", False), ("indirect", True)])
def test_features_are_fed_directly_where_they_can_be(tmp_path, name, parses):
    steps = tailrace.load(write_table_model(tmp_path), signature=name).profile(FEATURES, runs=1).steps
    assert any(step.op == "ParseExampleV2" for step in steps) == parses


@TABLES
@pytest.mark.parametrize("column", ["examples", "any name"])
def test_a_column_of_examples_is_still_taken(model, table, column):
    assert model.signatures["parse"](table({column: EXAMPLES}))["ids"].tolist() == [3, 0, 7]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"city": ["a"]}, "'age' has no default"),
        ({"age": [[1.0], [1.0, 2.0]]}, "'age'.*2 values in row 1, and it takes 1"),
        ({"age": [1.0], "City": ["a"]}, "'City' must be named 'city'"),
        ({"age": [1.0, 2.0], "ids": [[1.0, 2.0], [2.5]]}, "'ids'.*2.5 in row 1"),
        ({"age": ["old"]}, "'age'.*strings are not numbers"),
    ],
)
def test_bad_features(model, columns, message):
    with pytest.raises(InvalidArgumentError, match=message):
        model.signatures["parse"](pa.table(columns))


WORDS = ["", "short", "exactly 12 b", "thirteen byte", "ü" * 40, "short"]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.binary(), pa.string_view(), "dictionary"])
def test_every_layout_of_strings(model, kind):
    column = pa.array(["x", *WORDS]).dictionary_encode() if kind == "dictionary" else pa.array(["x", *WORDS], kind)
    for x in (column[1:], pa.chunked_array([column[1:3], column[:0], column[3:]]), pl.from_arrow(column)[1:]):
        assert model.signatures["text"](x)["echo"].tolist() == [word.encode() for word in WORDS]


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table, OnlyStream, arrow_backed])
def test_arrow_strings_make_no_objects(model, table):
    rows = table({"age": [1.0] * 1000, "city": [f"{i:5000}" for i in range(1000)]})
    signature = model.signatures["regress"]
    signature(rows)
    tracemalloc.start()
    signature(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000
