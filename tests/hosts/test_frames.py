"""Inputs from pandas, Arrow and DLPack."""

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


def test_a_dlpack_tensor():
    class Tensor:
        array = np.float32([[1, 2], [3, 4]]).T

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    assert echo(x=("DT_FLOAT", 2, 2))(Tensor()) == {"x": [[1, 3], [2, 4]]}
