"""The parts and the magnitude of numbers that may be complex."""

import math
from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast
from tailrace.formats.keras.layers.operations.elementwise import compare
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import floating, operand, promoted
from tailrace.formats.keras.table import Call


def real_type(x: Tensor) -> str:
    return "float64" if x.dtype == "complex128" else "float32"


def _is_complex(x: Tensor) -> bool:
    return x.dtype in ("complex64", "complex128")


@operation("Abs Absolute", tf="abs")
def absolute(call: Call, x: Any) -> Tensor:
    x = operand(call, x)
    if _is_complex(x):
        return call.op("ComplexAbs", x, Tout=real_type(x))
    return x if x.dtype.startswith(("uint", "bool")) else call.op("Abs", x)


@operation("Real", tf="real")
def real(call: Call, x: Tensor) -> Tensor:
    return call.op("Real", x, Tout=real_type(x)) if _is_complex(x) else x


@operation("Imag", tf="imag")
def imaginary(call: Call, x: Tensor) -> Tensor:
    return call.op("Imag", x, Tout=real_type(x)) if _is_complex(x) else call.op("ZerosLike", x)


@operation("Angle", tf="angle")
def angle(call: Call, x: Tensor) -> Tensor:
    x = floating(call, x)
    if _is_complex(x):
        return call.op("Angle", x, Tout=real_type(x))
    return cast(compare("Less", x, 0), x.dtype or "float32") * math.pi


@operation("Conj Conjugate", tf="conj")
def conjugate(call: Call, x: Tensor) -> Tensor:
    return call.op("Conj", x) if _is_complex(x) else x


@operation(tf="dtypes.complex complex")
def make_complex(call: Call, real: Any, imag: Any) -> Tensor:
    real, imag = promoted(call, real, imag)
    return call.op("Complex", real, imag, Tout="complex128" if real.dtype == "float64" else "complex64")
