"""Special functions, whose ops need the extra `scipy`."""

from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import floating, promoted
from tailrace.formats.keras.table import Call


def _define(op: str, tf: str, parameters: str = "x", keras: str = "") -> None:
    """`parameters` names the operands in order, as TensorFlow does."""

    @operation(keras, tf=tf)
    def apply(call: Call, *operands: Any, **named: Any) -> Tensor:
        rest = parameters.split()[len(operands) :]
        if sorted(named) != sorted(rest):
            raise ValueError(f"it must have the arguments {parameters!r}")
        values = promoted(call, *operands, *(named[name] for name in rest))
        return call.op(op, *(floating(call, value) for value in values))


for _kind in ("i0", "i0e", "i1", "i1e", "j0", "j1", "k0", "k0e", "k1", "k1e", "y0", "y1"):
    _define(f"Bessel{_kind.capitalize()}", f"bessel_{_kind} special.bessel_{_kind}", keras="I0" * (_kind == "i0"))
_define("Dawsn", "special.dawsn")
_define("Expint", "special.expint")
_define("Spence", "special.spence")
_define("FresnelCos", "special.fresnel_cos")
_define("FresnelSin", "special.fresnel_sin")
_define("Igamma", "igamma", "a x", "Gammainc")
_define("Igammac", "igammac", "a x")
_define("Polygamma", "polygamma", "a x")
_define("Zeta", "zeta", "x q")
_define("Betainc", "betainc", "a b x")
