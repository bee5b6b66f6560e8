"""Matrix products and Einsum. A fusion packs a constant float32 factor. NumPy serves only unwidened 16-bit floats."""

import re
from functools import cache

import numpy as np

from tailrace._core.kernels.math.matmul import Contraction, MatMul
from tailrace.dtypes import Array, dtype_code, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.math import facts
from tailrace.ops.numeric import NUMBER, compute

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"


def _adjoint(x: Array, wanted: bool) -> Array:
    return np.conj(x.swapaxes(-1, -2)) if wanted else x


@op(
    "MatMul",
    kernel=lambda *, transpose_a, transpose_b: MatMul(transpose_a, transpose_b, False, False),
    facts=facts.matmul,
)
def matmul(a: Array, b: Array, *, transpose_a: bool = False, transpose_b: bool = False) -> Array:
    return compute(np.matmul, NUMBER, a.T if transpose_a else a, b.T if transpose_b else b)


@op("BatchMatMul", kernel=lambda *, adj_x, adj_y: MatMul(adj_x, adj_y, True, False), facts=facts.batch_matmul)
@op("BatchMatMulV2", kernel=lambda *, adj_x, adj_y: MatMul(adj_x, adj_y, True, True), facts=facts.batch_matmul)
def batch_matmul(x: Array, y: Array, *, adj_x: bool = False, adj_y: bool = False) -> Array:
    return compute(lambda x, y: _adjoint(x, adj_x) @ _adjoint(y, adj_y), NUMBER, x, y)


@op(
    "BatchMatMulV3",
    outputs="Tout",
    kernel=lambda *, adj_x, adj_y, Tout: MatMul(adj_x, adj_y, True, True, dtype_code(Tout)),
    facts=facts.batch_matmul,
)
def batch_matmul_v3(x: Array, y: Array, *, Tout: str, adj_x: bool = False, adj_y: bool = False) -> Array:
    return batch_matmul(x.astype(numpy_dtype(Tout)), y.astype(numpy_dtype(Tout)), adj_x=adj_x, adj_y=adj_y)


@cache
def parse_equation(equation: str) -> tuple[tuple[str, ...], str]:
    """The inputs' labels and the output's, with "." for an ellipsis."""
    if not re.fullmatch(f"{_TERM}(?:,{_TERM})?->{_TERM}", equation):
        raise InvalidArgumentError(f"{equation!r} is no equation of one or two inputs and an output")
    inputs, output = equation.replace("...", ".").split("->")
    return tuple(inputs.split(",")), output


def _contraction(*, equation: str) -> Contraction:
    terms, out = parse_equation(equation)
    names = sorted(set("".join(terms)) - {"."})
    if unknown := set(out).difference(names, "."):
        raise InvalidArgumentError(f"no input has the output's label {min(unknown)!r}")
    *inputs, output = ([-1 if name == "." else names.index(name) for name in term] for term in (*terms, out))
    return Contraction(inputs, output, len(names), len(set(out)) < len(out), not set(out).issuperset(names))


@op("Einsum", kernel=_contraction, facts=facts.einsum)
def einsum(first: Array, second: Array | None = None, *, equation: str) -> Array:
    operands = [first] if second is None else [first, second]
    return compute(lambda *arrays: np.einsum(equation, *arrays, optimize=True), NUMBER, *operands)
