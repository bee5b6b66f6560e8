"""The table of ops that models use as layers: `keras.ops` in Keras 3, and `tf.*` in Keras 2.

    @operation("Transpose", tf="transpose", renames="perm=axes")
    def transpose(call, x, axes=None): ...

An op's function takes operands and options alike, by position or by name. Any operand may be a constant.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tailrace.formats.keras.table import Call, Function, layer

# What TensorFlow 1 called these options.
_EARLIER_NAMES = "keep_dims=keepdims reduction_indices=axis dim=axis dimension=axis squeeze_dims=axis"


class Operation(NamedTuple):
    function: Callable[..., Any]
    renames: Mapping[str, str]  # an empty name is that of an option which changes no result

    def apply(self, call: Call, args: Sequence[Any], stated: Mapping[str, Any]) -> Any:
        parameters = inspect.signature(self.function).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        options = {}
        for key, value in stated.items():
            name = self.renames.get(key, key)
            if key == "name" or not name or (value is None and key not in parameters):
                continue
            if name not in parameters and not takes_any:
                raise ValueError(f"it has the argument {key!r}, which is not supported")
            if value is not None or name not in options:
                options[name] = value
        return self.function(call, *args, **options)


TF_FUNCTIONS: dict[str, Operation] = {}


def find_tf_function(name: str) -> Operation | None:
    """The table has `compat.v1.` only where that function differs, and never `math.`."""
    return TF_FUNCTIONS.get(name) or TF_FUNCTIONS.get(name.removeprefix("compat.v1.").removeprefix("math."))


def operation(keras: str = "", *, tf: str = "", renames: str = "", ignores: str = "") -> Callable[[Function], Function]:
    """`keras` lists classes of `keras.ops`, and `tf` functions. `renames` has `theirs=ours` for arguments."""
    pairs = (pair.split("=") for pair in f"{_EARLIER_NAMES} {renames}".split())
    names = dict(pairs) | dict.fromkeys(ignores.split(), "")

    def define(function: Function) -> Function:
        entry = Operation(function, names)
        for name in tf.split():
            assert name not in TF_FUNCTIONS, f"tf.{name} is defined twice"
            TF_FUNCTIONS[name] = entry

        def as_layer(call: Call, *args: Any, **kwargs: Any) -> Any:
            return entry.apply(call, args, {**call.spec.config, **kwargs})

        layer(*(f"ops.{kind}" for kind in keras.split()), verbatim=True)(as_layer)
        return function

    return define
