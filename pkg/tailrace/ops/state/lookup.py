"""Hash tables. A table is made when its node is first lowered, and its handle is then a constant."""

from typing import Any

import numpy as np

from tailrace._core.kernels.state import lookup as kernels
from tailrace.dtypes import PartialShape, as_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import State, composite_op, native_op
from tailrace.runtime.environment import Environment
from tailrace.runtime.state import handle_tensor


def _define_table(*names: str, static: bool = False, inputs: int = 0) -> None:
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
        state, name = environment.state, shared_name or node_name
        key = (container, name, bool(shared_name or use_node_name_sharing))
        if key not in state.tables.named:
            made = kernels.GraphTable(
                key_dtype, value_dtype, value_shape or (), static=static, reserved=_keys(reserved)
            )
            state.tables.add(key, name, made)
        found = state.tables.named[key]
        if (found.key_dtype, found.value_dtype, found.static) != (as_dtype(key_dtype), as_dtype(value_dtype), static):
            raise InvalidArgumentError(f"another node has made the table {name!r} of another kind, or other dtypes")
        return build.constant(handle_tensor(found))


def _keys(reserved: tuple[Value, ...]) -> Any:
    if not all(value.is_constant and value.size == 1 for value in reserved):
        raise InvalidArgumentError("the empty key and the deleted key must be constant scalars")
    return np.concatenate([value.array.ravel() for value in reserved]) if reserved else None


_define_table("HashTable", "HashTableV2", "AnonymousHashTable", static=True)
_define_table("MutableHashTable", "MutableHashTableV2", "AnonymousMutableHashTable")
_define_table("MutableHashTableOfTensors", "MutableHashTableOfTensorsV2", "AnonymousMutableHashTableOfTensors")
_define_table("MutableDenseHashTable", inputs=1)
_define_table("MutableDenseHashTableV2", "AnonymousMutableDenseHashTable", inputs=2)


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
