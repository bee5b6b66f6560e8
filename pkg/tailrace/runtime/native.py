"""An op whose function is C's."""

from collections.abc import Sequence
from typing import Any, NoReturn

from tailrace.errors import InvalidArgumentError, TailraceError


class NativeOp:
    """For `register_op` and `ops=`: an `int function(TrCall *)` as tailrace_op.h describes it, run without the GIL.

    `function` is a ctypes or cffi function pointer, a capsule, or an object with an `address`, such as a Numba `cfunc`.
    `data` reaches it as `call->data`: one of those, an array, or an integer. Both are kept alive.
    `outputs` are the names of its outputs in order, where a graph uses them by name and does not state them.
    """

    __slots__ = ("address", "data", "data_address", "function", "outputs")

    def __init__(self, function: Any, data: Any = None, *, outputs: Sequence[str] | None = None) -> None:
        self.function, self.data = function, data
        self.address = 0 if hasattr(function, "__array_interface__") else _address(function) or 0
        if not self.address:
            kinds = "a ctypes or cffi function pointer, a capsule or an object with an `address`"
            raise InvalidArgumentError(f"a NativeOp needs {kinds}, but got a {type(function).__name__} or NULL")
        self.data_address = data or 0 if data is None or type(data) is int else _address(data)
        if self.data_address is None or not 0 <= self.data_address < 2**64:
            raise InvalidArgumentError(f"a NativeOp's data must be a pointer, an array or an address, not {data!r:.80}")
        if isinstance(outputs, str) or not all(isinstance(name, str) for name in outputs or ()):
            raise InvalidArgumentError("a NativeOp's outputs must be a list of names")
        self.outputs = None if outputs is None else tuple(outputs)

    def __reduce__(self) -> NoReturn:
        raise TailraceError("a NativeOp cannot be pickled: call register_op in each process, in the place of ops=")

    def __repr__(self) -> str:
        return f"<tailrace.NativeOp at {self.address:#x}>"


def _address(value: Any) -> int | None:
    import ctypes

    if type(value).__name__ == "PyCapsule":
        from tailrace._core.runtime.native_ops import capsule_address

        return int(capsule_address(value))
    if type(value).__module__ == "_cffi_backend":
        from cffi import FFI

        return int(FFI().cast("uintptr_t", value))
    if isinstance(value, ctypes._CFuncPtr | ctypes._Pointer | ctypes.c_void_p | ctypes.c_char_p):  # type: ignore[attr-defined]
        return ctypes.cast(value, ctypes.c_void_p).value or 0
    if isinstance(value, ctypes.Structure | ctypes.Array | ctypes._SimpleCData):
        return ctypes.addressof(value)
    if hasattr(value, "__array_interface__"):
        return int(value.ctypes.data) if value.flags.c_contiguous else None
    address = getattr(value, "address", None)
    return address if isinstance(address, int) else None
