import numpy as np
import pytest

from graphs import Graph
from tailrace import InvalidArgumentError

TYPES = {"key_dtype": "int64", "value_dtype": "float32"}
n = np.int64


@pytest.mark.parametrize(
    ("op", "reserved", "value_shape"),
    [
        ("MutableHashTable", [], ()),
        ("MutableHashTableOfTensors", [], (2,)),
        ("MutableHashTableOfTensorsV2", [], (2,)),
        ("MutableDenseHashTable", [n(-1)], ()),
    ],
)
def test_the_last_insert_of_a_key_counts(op, reserved, value_shape):
    g, version = Graph(), "V2" if op.endswith("V2") else ""
    values = np.arange(1, 7, dtype="f").reshape(3, 2) if value_shape else np.float32([1, 2, 3])
    default = np.full(value_shape, -1, "f")
    table = g.node(op, *reserved, value_shape=value_shape, **TYPES)
    filled = "^" + g.node(f"LookupTableInsert{version}", table, n([7, 4, 7]), values)
    found = g.node(f"LookupTableFind{version}", table, n([4, 5, 7]), default, filled, Tout="float32")
    size = g.node(f"LookupTableSize{version}", table, filled)
    too_few = g.const(0, "^" + g.node(f"LookupTableInsert{version}", table, n([1, 2]), values))
    np.testing.assert_array_equal(g.load().execute({}, found), [values[1], default, values[2]])
    assert g.load().execute({}, size) == 2
    with pytest.raises(InvalidArgumentError, match="shape"):
        g.load().execute({}, too_few)


@pytest.mark.parametrize("version", ["", "V2"])
def test_export_after_a_removal(version):
    g = Graph()
    table = g.node(f"MutableHashTable{version}", **TYPES)
    filled = "^" + g.node(f"LookupTableInsert{version}", table, n([7, 4, 9]), [1.0, 2.0, 3.0])
    removed = "^" + g.node(f"LookupTableRemove{version}", table, n([4, 5]), filled)
    export = g.node(f"LookupTableExport{version}", table, removed, Tkeys="int64", Tvalues="float32")
    assert sorted(zip(*g.load().execute({}, [export, f"{export}:1"]))) == [(7, 1), (9, 3)]


def test_a_dense_table_refuses_its_empty_key():
    g = Graph()
    table = g.MutableDenseHashTable(n(-1), **TYPES)
    size = g.LookupTableSize(table, "^" + g.LookupTableInsert(table, n([-1]), [1.0]))
    with pytest.raises(InvalidArgumentError, match="empty"):
        g.load().execute({}, size)
