"""Products of tensors, parts of matrices, and solutions."""

from collections.abc import Callable
from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import (
    Length,
    axes_of,
    cast,
    expand,
    index,
    reshape,
    size_of,
    squeeze,
    transpose,
    where,
)
from tailrace.formats.keras.layers.operations.layout import move_axes, roll, swap_axes
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import (
    dtype_named,
    floating,
    operand,
    product,
    promoted,
    sizes_of,
)
from tailrace.formats.keras.layers.operations.reductions import reduce
from tailrace.formats.keras.table import Call
from tailrace.ops.facts import broadcast_dims


@operation(tf="linalg.matmul matmul", ignores="a_is_sparse b_is_sparse grad_a grad_b")
def multiply_matrices(
    call: Call,
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    output_type: Any = None,
) -> Tensor:
    a, b = (operand(call, each, output_type and dtype_named(output_type)) for each in promoted(call, a, b))
    if "complex" in (a.dtype or ""):
        a, b = call.op("Conj", a) if transpose_a else a, call.op("Conj", b) if transpose_b else b
    elif a.rank == b.rank == 2:
        return call.op("MatMul", a, b, transpose_a=transpose_a or adjoint_a, transpose_b=transpose_b or adjoint_b)
    return call.op("BatchMatMulV2", a, b, adj_x=transpose_a or adjoint_a, adj_y=transpose_b or adjoint_b)


@operation("Matmul")
def matmul(call: Call, x1: Any, x2: Any) -> Tensor:
    a, b = promoted(call, x1, x2)
    if a.dtype == "int8":
        a, b = cast(a, "int32"), cast(b, "int32")
    if b.rank == 1:
        return squeeze(matmul(call, a, expand(b, 1)), -1)
    if a.rank == 1:
        return squeeze(multiply_matrices(call, expand(a, 0), b), -2)
    return multiply_matrices(call, a, b)


@operation(tf="linalg.matvec", ignores="a_is_sparse b_is_sparse")
def matrix_times_vector(call: Call, a: Any, b: Any, transpose_a: bool = False, adjoint_a: bool = False) -> Tensor:
    a, b = promoted(call, a, b)
    return squeeze(multiply_matrices(call, a, expand(b, -1), transpose_a, adjoint_a=adjoint_a), -1)


@operation("Tensordot", tf="tensordot linalg.tensordot", renames="b=x2")
def tensordot(call: Call, x1: Any, x2: Any, axes: Any = 2) -> Tensor:
    a, b = promoted(call, x1, x2)
    if isinstance(axes, int):
        axes = [list(range(-axes, 0)), list(range(axes))]
    summed_a, summed_b = axes_of(a, axes[0]), axes_of(b, axes[1])
    free_a = [axis for axis in range(a.rank) if axis not in summed_a]
    free_b = [axis for axis in range(b.rank) if axis not in summed_b]
    rows, columns = [size_of(a, axis) for axis in free_a], [size_of(b, axis) for axis in free_b]
    depth = product([size_of(b, axis) for axis in summed_b])
    a = reshape(transpose(a, free_a + summed_a), [product(rows), depth])
    b = reshape(transpose(b, summed_b + free_b), [depth, product(columns)])
    return reshape(call.op("MatMul", a, b), rows + columns)


@operation("Dot")
def dot(call: Call, x1: Any, x2: Any) -> Tensor:
    a, b = promoted(call, x1, x2)
    if not a.rank or not b.rank:
        return a * b
    return matmul(call, a, b) if b.rank <= 2 else tensordot(call, a, b, [-1, -2])


@operation("Inner")
def inner(call: Call, x1: Any, x2: Any) -> Tensor:
    a, b = promoted(call, x1, x2)
    return tensordot(call, a, b, [-1, -1]) if a.rank and b.rank else a * b


@operation("Outer")
def outer(call: Call, x1: Any, x2: Any) -> Tensor:
    a, b = promoted(call, x1, x2)
    return reshape(a, [-1, 1]) * reshape(b, [-1])


@operation("Vdot")
def flat_dot(call: Call, x1: Any, x2: Any) -> Tensor:
    a, b = promoted(call, x1, x2)
    return reduce("Sum", reshape(a, [-1]) * reshape(b, [-1]))


@operation("Einsum", tf="einsum", ignores="optimize")
def einsum(call: Call, *operands: Any, subscripts: str) -> Tensor:
    """Takes the operands two at a time, and keeps the labels that the rest need."""
    stated, arrow, wanted = subscripts.replace(" ", "").replace("...", ".").partition("->")
    if not arrow:
        wanted = "".join(sorted({label for label in stated if label == "." or stated.count(label) == 1} - {","}))
    terms, tensors = stated.split(","), promoted(call, *operands)

    def contract(count: int, result: str) -> Tensor:
        equation = f"{','.join(terms[:count])}->{result}".replace(".", "...")
        return call.op("Einsum", *tensors[:count], equation=equation, N=count)

    while len(terms) > 2:
        kept = "".join(sorted(set(terms[0] + terms[1]).intersection("".join([*terms[2:], wanted]))))
        tensors[:2] = [contract(2, kept)]
        terms[:2] = [kept]
    return contract(len(tensors), wanted)


@operation("Cross", tf="linalg.cross", renames="b=x2")
def cross(call: Call, x1: Any, x2: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None) -> Tensor:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = (move_axes(call, x, source, -1) for x, source in zip(promoted(call, x1, x2), (axisa, axisb)))
    if a.length(-1) != 3 or b.length(-1) != 3:
        raise ValueError("only vectors of 3 elements are supported")
    return move_axes(call, roll(call, a * roll(call, b, -1, -1) - roll(call, a, -1, -1) * b, -1, -1), -1, axisc)


@operation("CDist")
def distances(call: Call, x: Any, y: Any) -> Tensor:
    x, y = promoted(call, x, y)
    return call.op("Sqrt", reduce("Sum", call.op("SquaredDifference", expand(x, -2), expand(y, -3)), -1))


def offsets(call: Call, rows: Length, columns: Length) -> Tensor:
    """For each place of a matrix, how far above the diagonal it is."""
    return call.op("Range", 0, columns, 1) - expand(call.op("Range", 0, rows, 1), 1)


def _triangle(keeps: str) -> Callable[..., Tensor]:
    return lambda call, x, k=0: where(call.op(keeps, offsets(call, size_of(x, -2), size_of(x, -1)), k), x, 0)


operation("Tril")(_triangle("LessEqual"))
operation("Triu")(_triangle("GreaterEqual"))


@operation(tf="linalg.band_part")
def band(call: Call, x: Any, num_lower: Any, num_upper: Any) -> Tensor:
    return call.op("MatrixBandPart", operand(call, x), num_lower, num_upper)


def _main_diagonal(x: Tensor) -> Tensor:
    rows, columns = x.length(-2), x.length(-1)
    length = None if rows is None or columns is None else min(rows, columns)
    return x.graph.op("MatrixDiagPart", x).known_as([*x.facts.dims[:-2], length])


@operation("Diagonal", tf="linalg.diag_part", renames="k=offset", ignores="padding_value align")
def diagonal(call: Call, x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    if not call.is_keras_2:
        x = move_axes(call, x, [axis1, axis2], [-2, -1])
    return _main_diagonal(index(x, ..., slice(max(-offset, 0), None), slice(max(offset, 0), None)))


@operation("Trace", tf="linalg.trace")
def trace(call: Call, x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return reduce("Sum", diagonal(call, x, offset, axis1, axis2), -1)


@operation(tf="linalg.diag", ignores="align")
def from_diagonal(
    call: Call, x: Tensor, k: Any = 0, num_rows: int = -1, num_cols: int = -1, padding_value: Any = 0
) -> Tensor:
    if not isinstance(k, int):
        raise ValueError("only one diagonal is supported")
    length = x.length(-1)
    side = length + abs(k) if length is not None and num_rows == num_cols == -1 else None
    matrices = call.op("MatrixDiagV3", x, k, num_rows, num_cols, operand(call, padding_value, x.dtype))
    return matrices.known_as([*x.facts.dims[:-1], side, side])


operation("Diag")(lambda call, x, k=0: (from_diagonal if x.rank == 1 else diagonal)(call, x, k))
operation("Diagflat")(lambda call, x, k=0: from_diagonal(call, reshape(x, [-1]), k))


@operation("Det", tf="linalg.det")
def determinant(call: Call, x: Tensor) -> Tensor:
    return call.op("MatrixDeterminant", floating(call, x)).known_as(x.facts.dims[:-2])


@operation(tf="eye linalg.eye")
def identity(call: Call, rows: Any, num_columns: Any = None, batch_shape: Any = None, dtype: Any = "float32") -> Tensor:
    columns = rows if num_columns is None else num_columns
    ones = cast(call.op("Equal", offsets(call, rows, columns), 0), dtype_named(dtype))
    return ones if batch_shape is None else call.op("BroadcastTo", ones, [*batch_shape, rows, columns])


@operation("Inv", tf="linalg.inv")
def inverse(call: Call, x: Any, adjoint: bool = False) -> Tensor:
    return call.op("MatrixInverse", floating(call, x), adjoint=adjoint)


@operation("Cholesky", tf="linalg.cholesky")
def cholesky(call: Call, x: Tensor, upper: bool = False) -> Tensor:
    lower = call.op("Cholesky", x)
    return swap_axes(call, lower) if upper else lower


@operation("Logdet", tf="linalg.logdet")
def log_determinant(call: Call, x: Tensor) -> Tensor:
    return reduce("Sum", call.op("Log", _main_diagonal(cholesky(call, x))), -1) * 2


def _solved(call: Call, op: str, a: Any, b: Any, **attrs: bool) -> Tensor:
    a, b = promoted(call, a, b)
    if b.rank == a.rank - 1 and not call.is_keras_2:
        return squeeze(_solved(call, op, a, expand(b, -1), **attrs), -1)
    batch = broadcast_dims(a.facts.dims[:-2], b.facts.dims[:-2])
    return call.op(op, a, b, **attrs).known_as([*batch, *b.facts.dims[-2:]])


@operation("Solve", tf="linalg.solve", renames="rhs=b")
def solve(call: Call, a: Any, b: Any, adjoint: bool = False) -> Tensor:
    return _solved(call, "MatrixSolve", a, b, adjoint=adjoint)


@operation("SolveTriangular", tf="linalg.triangular_solve", renames="rhs=b")
def solve_triangular(call: Call, a: Any, b: Any, lower: bool | None = None, adjoint: bool = False) -> Tensor:
    lower = call.is_keras_2 if lower is None else lower
    return _solved(call, "MatrixTriangularSolve", a, b, lower=lower, adjoint=adjoint)


@operation("Kron")
def kronecker(call: Call, x1: Any, x2: Any) -> Tensor:
    a, b = promoted(call, x1, x2)
    rank = max(a.rank, b.rank)
    outer_sizes, inner_sizes = ([1] * (rank - x.rank) + sizes_of(x) for x in (a, b))
    a = reshape(a, [each for size in outer_sizes for each in (size, 1)])
    b = reshape(b, [each for size in inner_sizes for each in (1, size)])
    return reshape(a * b, [product(pair) for pair in zip(outer_sizes, inner_sizes)])


@operation("MatrixPower")
def matrix_power(call: Call, x: Tensor, n: int) -> Tensor:
    if n < 0:
        return matrix_power(call, inverse(call, x), -n)
    if n == 0:
        return identity(call, size_of(x, -1), None, sizes_of(x)[:-2], x.dtype)
    if n == 1:
        return x
    even = matrix_power(call, matmul(call, x, x), n // 2)
    return matmul(call, even, x) if n % 2 else even
