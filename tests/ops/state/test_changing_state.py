import time

import numpy as np
import pytest
from support.graphs import Graph, run_op, strings

from tailrace import InvalidArgumentError


def after(initial, op, *operands, **attrs):
    """The value of a variable once the op has run on it."""
    g, dtype = Graph(), initial.dtype.name
    variable = g.VarHandleOp(dtype=dtype)
    change = g.node(op, variable, *operands, f"^{g.AssignVariableOp(variable, initial)}", **attrs)
    value = g.ReadVariableOp(variable, f"^{change}", dtype=dtype)
    return g.load().execute({}, [f"{value}:0"])[0].tolist()


def test_a_slice_is_assigned_with_broadcasting():
    assert after(np.int32([1, 2, 3]), "ResourceStridedSliceAssign", [1], [0], [1], 9, end_mask=1) == [1, 9, 9]


def test_bad_indices_are_ignored_on_request():
    arguments = np.int32([1, 2]), "ResourceScatterNdAdd", [[5], [0]], [3, 3]
    assert after(*arguments, bad_indices_policy="IGNORE") == [4, 2]
    with pytest.raises(InvalidArgumentError):
        after(*arguments)


def test_a_generator_carries_into_its_second_word():
    assert after(np.int64([-1, 0, 7]), "RngReadAndSkip", 1, np.uint64(1)) == [255, 1, 7]
    assert after(np.int64([0, 0, 7]), "StatefulUniform", np.int64(1), [2, 3]) == [6 * 256, 0, 7]
    with pytest.raises(InvalidArgumentError, match="ThreeFry"):
        after(np.int64([0, 7]), "RngSkip", np.int64(2), np.int64(1))


@pytest.mark.parametrize("make", [np.int64, lambda keys: strings(np.array(keys).astype(str).tolist())])
def test_a_table_of_vector_keys(make):
    g, keys = Graph(), make([[1, 23], [0, 5]])
    dtype = "string" if keys.dtype.hasobject else "int64"
    table = g.MutableDenseHashTableV2(make([0, 0]), make([0, 1]), key_dtype=dtype, value_dtype="int32")
    inserted = f"^{g.LookupTableInsertV2(table, keys, [4, 5])}"
    found = g.LookupTableFindV2(table, make([[0, 5], [12, 3], [1, 23]]), -1, inserted, Tout="int32")
    exported = g.LookupTableExportV2(table, inserted, Tkeys=dtype, Tvalues="int32")
    results = g.load().execute({}, [f"{found}:0", f"{exported}:0"])
    assert [result.tolist() for result in results] == [[5, -1, 4], keys.tolist()]


def test_the_early_parsers_of_sequences():
    example = b"\x12\x0e\n\x0c\n\x01a\x12\x07\n\x05\x1a\x03\n\x01\x07"  # the list "a" has one step, of 7
    attrs = {"Nfeature_list_dense": 1, "feature_list_dense_types": ["int64"], "feature_list_dense_shapes": [()]}
    assert run_op("ParseSingleSequenceExample", example, strings([]), "a", "", **attrs).tolist() == [7]
    unused = "context_sparse_keys context_dense_keys feature_list_sparse_keys feature_list_dense_missing_assumed_empty"
    attrs |= dict.fromkeys(unused.split(), ())
    parsed = run_op("ParseSequenceExample", [example], strings([]), feature_list_dense_keys=["a"], **attrs)
    assert parsed.tolist() == [[7]]


@pytest.mark.parametrize(
    ("op", "stateless", "dtype", "bounds"),
    [
        ("StatefulUniform", "StatelessRandomUniformV2", "float32", []),
        ("StatefulStandardNormal", "StatelessRandomNormalV2", "float32", []),
        ("StatefulStandardNormalV2", "StatelessRandomNormalV2", "float64", []),
        ("StatefulTruncatedNormal", "StatelessTruncatedNormalV2", "float32", []),
        ("StatefulUniformFullInt", "StatelessRandomUniformFullIntV2", "uint64", []),
        ("StatefulUniformInt", "StatelessRandomUniformIntV2", "int64", [np.int64(-5), np.int64(50)]),
    ],
)
def test_a_generator_draws_from_its_key_and_counter(op, stateless, dtype, bounds):
    g = Graph()
    variable = g.VarHandleOp(dtype="int64")
    algorithm = [] if op == "StatefulStandardNormal" else [np.int64(1)]
    ready = f"^{g.AssignVariableOp(variable, np.int64([3, 4, 7]))}"
    drawn = g.node(op, variable, *algorithm, [5], *bounds, ready, dtype=dtype)
    expected = run_op(stateless, [5], np.uint64([7]), np.uint64([3, 4]), 1, *bounds, dtype=dtype)
    assert g.load().execute({}, [f"{drawn}:0"])[0].tolist() == expected.tolist()


def test_disabling_copies_leaves_the_value():
    assert after(np.int32([1, 2]), "DisableCopyOnRead") == [1, 2]


def test_a_slice_of_a_reference_variable_is_assigned():
    g = Graph()
    variable = g.Assign(g.VariableV2(dtype="int32", shape=(3,)), [1, 2, 3])
    changed = g.StridedSliceAssign(variable, [0], [3], [2], [8, 9])
    assert g.load().execute({}, [f"{changed}:0"])[0].tolist() == [8, 2, 9]


def test_the_clock_and_unseeded_integers_are_read_in_each_call():
    g = Graph()
    fetches = [f"{g.Timestamp()}:0", f"{g.NonDeterministicInts([4], dtype='int64')}:0"]
    model = g.load()
    first = model.execute({}, fetches)[1]
    before = time.time()
    now, second = model.execute({}, fetches)
    assert before <= now <= time.time()
    assert (second.dtype, second.shape) == (np.int64, (4,))
    assert (first != second).all()
