"""Matrix products and Einsum. A fusion packs a constant factor."""

import re
from functools import cache

import numpy as np

from tailrace._core.kernels.math.matmul import Contraction, MatMul
from tailrace.dtypes import Array, numpy_dtype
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
    kernel=lambda *, adj_x, adj_y: MatMul(adj_x, adj_y, True, True),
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


def _shared_end(first: str, second: str) -> str:
    """The longest end of `first` that `second` holds in one piece."""
    return next(first[start:] for start in range(len(first) + 1) if first[start:] in second)


def contraction(equation: str, broadcasts: bool = False) -> Contraction | None:
    """The kernel of an equation that is a batch of matrix products over strided operands."""
    terms, out = parse_equation(equation)
    if len(terms) != 2 or "." in equation or any(len(set(term)) < len(term) for term in (*terms, out)) or not out:
        return None
    first = int(out[-1] in terms[0])
    a, b = terms[first], terms[1 - first]
    summed = "".join(label for label in a if label not in out)
    if summed not in a or summed not in b or set(b) - {*out, *summed} or set(out) - {*a, *b} or out[-1] in a:
        return None
    columns = _shared_end(re.split(f"[{a}.]", out)[-1], b)
    rows = max((_shared_end(run, a) for run in re.split(f"[{b}.]", out)), key=len)
    batch = "".join(label for label in out if label not in rows + columns)
    order = batch + rows + columns + summed
    roles = "b" * len(batch) + "m" * len(rows) + "n" * len(columns) + "k" * len(summed)
    return Contraction([[order.index(label) for label in term] for term in (a, b, out)], roles, first, broadcasts)


@op("Einsum", kernel=lambda *, equation: contraction(equation), facts=facts.einsum)
def einsum(first: Array, second: Array | None = None, *, equation: str) -> Array:
    operands = [first] if second is None else [first, second]
    sizes: dict[str, int] = {}
    for term, operand in zip(parse_equation(equation)[0], operands):
        head, _, tail = term.partition(".")
        for label, size in (*zip(head, operand.shape), *zip(tail[::-1], operand.shape[::-1])):
            if sizes.setdefault(label, size) != size:
                raise InvalidArgumentError(f"the label {label!r} has the sizes {sizes[label]} and {size}")
    return compute(lambda *arrays: np.einsum(equation, *arrays, optimize=True), NUMBER, *operands)
