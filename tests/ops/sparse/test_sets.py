import numpy as np
import pytest
from support.graphs import Graph, run_op, strings

from tailrace import InvalidArgumentError

SPARSE = np.int64([[0, 0], [0, 2], [2, 1]]), np.int32([7, 7, -1]), np.int64([3, 3])
NO_WEIGHTS = np.int64([])


def lists(arrays):
    return [array.tolist() for array in arrays]


@pytest.mark.parametrize(
    ("operation", "python"), [("a-b", set.difference), ("intersection", set.intersection), ("union", set.union)]
)
def test_set_operations_agree_with_pythons(operation, python):
    a, b = np.random.default_rng(0).integers(0, 6, (2, 2, 3, 4))
    indices, values, _ = run_op("DenseToDenseSetOperation", a, b, set_operation=operation, outputs=3)
    for place in np.ndindex(2, 3):
        assert values[(indices[:, :2] == place).all(1)].tolist() == sorted(python(set(a[place]), set(b[place])))


def test_sparse_sets():
    assert run_op("SetSize", *SPARSE).tolist() == [1, 0, 1]
    result = run_op("DenseToSparseSetOperation", [[7], [1], [2]], *SPARSE, set_operation="b-a", outputs=3)
    assert lists(result) == [[[2, 0]], [-1], [3, 1]]
    result = run_op("SparseToSparseSetOperation", *SPARSE, *SPARSE, set_operation="a-b", outputs=3)
    assert lists(result) == [[], [], [3, 0]]
    with pytest.raises(InvalidArgumentError, match="out of order"):
        run_op("SetSize", SPARSE[0][::-1], *SPARSE[1:])


def test_counts():
    attrs = {"binary_output": False, "outputs": 3, "output_type": "int64"}
    assert lists(run_op("DenseCountSparseOutput", [3, 1, 3], NO_WEIGHTS, **attrs)) == [[[1], [3]], [1, 2], [4]]
    result = run_op("RaggedCountSparseOutput", np.int64([0, 0, 2]), [1, 5], np.int64([4, 4]), maxlength=3, **attrs)
    assert lists(result) == [[[1, 1]], [4], [2, 3]]
    with pytest.raises(InvalidArgumentError, match="negative"):
        run_op("SparseCountSparseOutput", *SPARSE, NO_WEIGHTS, **attrs)


@pytest.mark.parametrize(("op", "values"), [("Maximum", [7, 9, 0]), ("Minimum", [0, 7, -1])])
def test_an_absent_entry_counts_as_zero(op, values):
    assert run_op(f"SparseSparse{op}", *SPARSE, np.int64([[0, 2]]), [9], SPARSE[2], outputs=2)[1].tolist() == values


@pytest.mark.parametrize("form", ["string", "variant"])
@pytest.mark.parametrize("op", ["SerializeSparse", "SerializeManySparse"])
def test_serialised_tensors_come_back(op, form):
    g, sparse = Graph(), (SPARSE[0], strings(["a", "", "c" * 200]), SPARSE[2])
    node = g.DeserializeSparse(g.node(op, *sparse, out_type=form), dtype="string", Tserialized=form)
    assert lists(g.load().execute({}, [f"{node}:{i}" for i in range(3)])) == lists(sparse)
