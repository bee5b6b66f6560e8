"""Hash tables. A table is made when its node is first lowered, and its handle is then a constant.

An anonymous table is made each time that its node runs.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from tailrace._core.kernels.state import lookup as kernels
from tailrace.dtypes import Array, PartialShape, as_dtype, dtype_code, dtype_name
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import State, composite_op, native_op
from tailrace.runtime.environment import Environment
from tailrace.runtime.state import handle_tensor


@native_op("_AnonymousTable", inputs=0, outputs="resource", state="reads")
def _anonymous_table(make: Callable[[], kernels.GraphTable]) -> kernels.MakeAnonymous:
    return kernels.MakeAnonymous(make)


def _define_table(*names: str, static: bool = False, inputs: int = 0, anonymous: bool = False) -> None:
    @composite_op(*names, inputs=inputs, outputs="resource")
    def table(
        build: Builder,
        *reserved: Value,
        key_dtype: str,
        value_dtype: str,
        value_shape: PartialShape = (),
        container: str = "",
        shared_name: str = "",
        use_node_name_sharing: bool = False,
        node_name: str,
        environment: Environment,
    ) -> Value:
        tables, name = environment.state.tables, shared_name or node_name
        make = partial(kernels.GraphTable, key_dtype, value_dtype, value_shape or (), static=static)
        if reserved:
            make = _dense_table(_keys(reserved), value_dtype, value_shape or ())
        stored_dtype = make.args[0]
        if anonymous and node_name not in tables.captured:
            return build("_AnonymousTable", make=make)
        key = (container, name, bool(shared_name or use_node_name_sharing))
        if key not in tables.named:
            tables.add(key, name, make())
        found = tables.named[key]
        if (found.key_dtype, found.value_dtype, found.static) != (
            as_dtype(stored_dtype),
            as_dtype(value_dtype),
            static,
        ):
            raise InvalidArgumentError(f"another node has made the table {name!r} of another kind, or other dtypes")
        return build.constant(handle_tensor(found))


def _keys(reserved: tuple[Value, ...]) -> Array:
    if not all(key.is_constant and key.size and len(key.shape) <= 1 for key in reserved):
        raise InvalidArgumentError("the empty key and the deleted key must be constant scalars or vectors")
    if len({(key.dtype, key.shape) for key in reserved}) > 1:
        raise InvalidArgumentError("the empty key and the deleted key must have one dtype and shape")
    return np.stack([key.array for key in reserved])


def _packed(key: Array) -> bytes:
    """As the kernels keep a vector: its bytes, and a string's length before it."""
    if key.dtype.hasobject:
        return b"".join(np.int64(len(item)).tobytes() + item for item in key.tolist())
    return key.tobytes()


def _dense_table(reserved: Array, value_dtype: str, value_shape: PartialShape) -> "partial[kernels.GraphTable]":
    key_dtype = dtype_name(reserved.dtype)
    if reserved.ndim == 1:
        return partial(kernels.GraphTable, key_dtype, value_dtype, value_shape, reserved=reserved)
    packed = np.array([_packed(key) for key in reserved], object)
    vectors = {"item_dtype": dtype_code(key_dtype), "key_length": reserved.shape[1]}
    return partial(kernels.GraphTable, "string", value_dtype, value_shape, reserved=packed, **vectors)


_define_table("HashTable", "HashTableV2", static=True)
_define_table("MutableHashTable", "MutableHashTableV2", "MutableHashTableOfTensors", "MutableHashTableOfTensorsV2")
_define_table("MutableDenseHashTable", inputs=1)
_define_table("MutableDenseHashTableV2", inputs=2)
_define_table("AnonymousHashTable", static=True, anonymous=True)
_define_table("AnonymousMutableHashTable", "AnonymousMutableHashTableOfTensors", anonymous=True)
_define_table("AnonymousMutableDenseHashTable", inputs=2, anonymous=True)


def _define(name: str, kernel: type[kernels.TableKernel], inputs: int, outputs: str, state: State) -> None:
    define = native_op(name, f"{name}V2", inputs=inputs, outputs=outputs, state=state)
    define(lambda environment: kernel(environment.state.resources))


_define("LookupTableFind", kernels.Find, 3, "Tout", "reads")
_define("LookupTableSize", kernels.Size, 1, "int64", "reads")
_define("LookupTableExport", kernels.Export, 1, "keys:Tkeys values:Tvalues", "reads")
_define("LookupTableInsert", kernels.Insert, 3, "", "writes")
_define("LookupTableRemove", kernels.Remove, 2, "", "writes")
_define("LookupTableImport", kernels.Import, 3, "", "writes")
_define("InitializeTable", kernels.Initialize, 3, "", "writes")
