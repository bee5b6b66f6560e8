"""Feature crosses."""

from collections.abc import Sequence

from tailrace._core.kernels.sparse.crosses import Cross
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import dtype_code
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import native_op

Column = tuple[str, int, int, int]
_UINT64 = (1 << 64) - 1


def _columns(first: int, sparse: int, dense: int) -> list[Column]:
    """From `first` on, the inputs are all the indices, all the values, all the shapes, and the dense columns."""
    return [
        *(("sparse", i + sparse, i, i + 2 * sparse) for i in range(first, first + sparse)),
        *(("dense", i, i, i) for i in range(first + 3 * sparse, first + 3 * sparse + dense)),
    ]


def _sparse_outputs(dtype: str) -> str:
    return f"output_indices:int64 output_values:{dtype} output_shape:int64"


@native_op("SparseCross", inputs=(1, None), outputs=_sparse_outputs("out_type"))
def cross(
    *, sparse_types: Sequence[str], dense_types: Sequence[str], hashed_output: bool, num_buckets: int, hash_key: int
) -> Kernel:
    columns = _columns(0, len(sparse_types), len(dense_types))
    return Cross(columns, "keyed" if hashed_output else "joined", num_buckets, hash_key & _UINT64)


@native_op("SparseCrossV2", inputs=(2, None), outputs=_sparse_outputs("string"))
def cross_v2(*, sparse_types: Sequence[str], dense_types: Sequence[str]) -> Kernel:
    return Cross(_columns(0, len(sparse_types), len(dense_types)), "joined by input")


@native_op("SparseCrossHashed", inputs=(4, None), outputs=_sparse_outputs("int64"))
def cross_hashed(*, sparse_types: Sequence[str], dense_types: Sequence[str]) -> Kernel:
    return Cross(_columns(0, len(sparse_types), len(dense_types)), "salted")


@native_op(
    "RaggedCross", inputs=(1, None), outputs="output_values:out_values_type output_row_splits:out_row_splits_type"
)
def ragged_cross(
    *, input_order: str, hashed_output: bool, num_buckets: int, hash_key: int, out_row_splits_type: str
) -> Kernel:
    ragged, sparse, dense = map(input_order.count, "RSD")
    if ragged + sparse + dense != len(input_order):
        raise InvalidArgumentError(f"input_order must consist of R, S and D, but is {input_order!r}")
    others = _columns(2 * ragged, sparse, dense)
    kinds = {"R": [("ragged", i, i + ragged, i) for i in range(ragged)], "S": others[:sparse], "D": others[sparse:]}
    columns = [kinds[kind].pop(0) for kind in input_order]
    method = "keyed" if hashed_output else "joined"
    return Cross(columns, method, num_buckets, hash_key & _UINT64, dtype_code(out_row_splits_type))
