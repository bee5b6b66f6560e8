"""Variables. Each op is made of a read and a write of the whole value, the only two that passes have to know.

A v1 variable is a handle too, whose dtype ends in "_ref". The ops that take its value read it themselves.
"""

from collections.abc import Callable

import numpy as np

from tailrace._core.kernels.state import variables as kernels
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import REFERENCES, Array, PartialShape, dtype_code
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, native_op, op
from tailrace.runtime.environment import Environment
from tailrace.runtime.state import handle_tensor

_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # the shared name by which TensorFlow asks for none


@composite_op("VarHandleOp", inputs=0, outputs="resource")
def handle(
    build: Builder,
    *,
    dtype: str,
    shape: PartialShape = None,
    container: str = "",
    shared_name: str = "",
    node_name: str,
    environment: Environment,
) -> Value:
    name = node_name if shared_name in ("", _ANONYMOUS) else shared_name
    return build.constant(handle_tensor(environment.state.variable(container, name, dtype_code(dtype), shape)))


@composite_op("Variable", "VariableV2", "TemporaryVariable", inputs=0, outputs="dtype")
def reference(
    build: Builder,
    *,
    dtype: str,
    shape: PartialShape = None,
    container: str = "",
    shared_name: str = "",
    node_name: str,
    environment: Environment,
) -> Value:
    variable = environment.state.variable(container, shared_name or node_name, dtype_code(dtype), shape or None)
    value = build.constant(handle_tensor(variable))
    value.dtype = f"{dtype}_ref"
    return value


@native_op("_ReadVariable", inputs=1, outputs="dtype", state="reads")
def read_kernel(*, dtype: str | None, environment: Environment) -> Kernel:
    return kernels.Read(environment.state.resources, dtype_code(dtype) if dtype else 0)


@native_op("_WriteVariable", inputs=2, outputs="", state="writes")
def write_kernel(*, keeps_shape: bool = False, environment: Environment) -> Kernel:
    return kernels.Write(environment.state.resources, keeps_shape=keeps_shape)


@native_op("VarIsInitializedOp", "IsVariableInitialized", inputs=1, outputs="bool", state="reads", references=1)
def is_initialized(*, environment: Environment) -> Kernel:
    return kernels.IsInitialized(environment.state.resources)


@native_op("DestroyResourceOp", inputs=1, outputs="", state="writes")
def destroy(*, environment: Environment) -> Kernel:
    return kernels.Destroy(environment.state.resources)


native_op("_SameShape", inputs=2)(kernels.SameShape)


@composite_op("ReadVariableOp", inputs=1, outputs="dtype")
def read(build: Builder, variable: Value, *, dtype: str | None = None) -> Value:
    return build("_ReadVariable", variable, dtype=dtype or REFERENCES.get(variable.dtype))


@composite_op("DisableCopyOnRead", inputs=1, outputs="")
def disable_copy_on_read(build: Builder, variable: Value) -> tuple[()]:
    """A read never copies here."""
    return ()


@composite_op("DestroyTemporaryVariable", inputs=1)
def last_value(build: Builder, value: Value) -> Value:
    return value


@composite_op("VariableShape", inputs=1, outputs="out_type")
def variable_shape(build: Builder, variable: Value, *, out_type: str = "int32") -> Value:
    return build("Shape", read(build, variable), out_type=out_type)


@composite_op("ResourceGather", inputs=2, outputs="dtype")
def gather(
    build: Builder,
    variable: Value,
    indices: Value,
    *,
    dtype: str,
    batch_dims: int = 0,
    validate_indices: bool = True,
) -> Value:
    axis = build.constant(np.array(batch_dims, np.int32))
    return build("GatherV2", read(build, variable, dtype=dtype), indices, axis, Tparams=dtype, batch_dims=batch_dims)


@composite_op("ResourceGatherNd", inputs=2, outputs="dtype")
def gather_nd(build: Builder, variable: Value, indices: Value, *, dtype: str) -> Value:
    return build("GatherNd", read(build, variable, dtype=dtype), indices, Tparams=dtype)


@composite_op("AssignVariableOp", inputs=2, outputs="")
def assign_resource(build: Builder, variable: Value, value: Value, *, validate_shape: bool = False) -> tuple[()]:
    build.add("_WriteVariable", variable, value, keeps_shape=validate_shape)
    return ()


@op("_AssignFrozen", state="reads")
def refuse_frozen(constant: Array) -> Array:
    """Only when it runs, as a graph may have it in a branch that serving never takes."""
    raise InvalidArgumentError(
        "it assigns to a variable that freezing made a constant, so the graph was frozen in training mode: "
        "build it for inference, as with `training=False`, and freeze it again"
    )


def _is_frozen(variable: Value) -> bool:
    return variable.dtype not in (None, "resource", *REFERENCES)


@composite_op("Assign", inputs=2, references=1)
def assign(build: Builder, variable: Value, value: Value, *, validate_shape: bool = True) -> Value:
    if _is_frozen(variable):
        return build("_AssignFrozen", variable, T=variable.dtype)
    assign_resource(build, variable, value, validate_shape=validate_shape)
    return variable


def _define_update(reference_op: str, resource_op: str, inputs: int, change: Callable[..., Value]) -> None:
    @composite_op(resource_op, inputs=inputs, outputs="")
    def update_resource(build: Builder, variable: Value, *operands: Value) -> tuple[()]:
        return assign_resource(
            build, variable, change(build, read(build, variable, dtype=operands[-1].dtype), *operands)
        )

    @composite_op(reference_op, inputs=inputs, references=1)
    def update_reference(build: Builder, variable: Value, *operands: Value) -> Value:
        if _is_frozen(variable):
            return build("_AssignFrozen", variable, T=variable.dtype)
        update_resource(build, variable, *operands)
        return variable


def _define_arithmetic(name: str, arithmetic: str) -> None:
    def change(build: Builder, old: Value, delta: Value) -> Value:
        return build(arithmetic, build("_SameShape", old, delta), delta)

    _define_update(f"Assign{name}", f"Assign{name}VariableOp", 2, change)


def _define_scatter(name: str) -> None:
    def change(build: Builder, *operands: Value) -> Value:
        return build("_ScatterRows", *operands, mode=name)

    _define_update(f"Scatter{name}", f"ResourceScatter{name}", 3, change)


def _define_scatter_nd(name: str, scatter: str) -> None:
    is_resource = name.startswith("Resource")

    @composite_op(name, inputs=3, outputs="" if is_resource else "T", references=0 if is_resource else 1)
    def scatter_nd(
        build: Builder, variable: Value, indices: Value, updates: Value, *, bad_indices_policy: str = ""
    ) -> tuple[Value, ...]:
        old = read(build, variable, dtype=updates.dtype)
        assign_resource(build, variable, build(scatter, old, indices, updates, bad_indices_policy=bad_indices_policy))
        return () if is_resource else (variable,)


def _define_slice_assignment(name: str) -> None:
    is_resource = name.startswith("Resource")

    @composite_op(name, inputs=5, outputs="" if is_resource else "T", references=0 if is_resource else 1)
    def assign_slice(
        build: Builder,
        variable: Value,
        *operands: Value,
        begin_mask: int = 0,
        end_mask: int = 0,
        ellipsis_mask: int = 0,
        new_axis_mask: int = 0,
        shrink_axis_mask: int = 0,
    ) -> tuple[Value, ...]:
        new = build(
            "TensorStridedSliceUpdate", read(build, variable, dtype=operands[-1].dtype), *operands,
            begin_mask=begin_mask, end_mask=end_mask, ellipsis_mask=ellipsis_mask, new_axis_mask=new_axis_mask,
            shrink_axis_mask=shrink_axis_mask,
        )  # fmt: skip
        assign_resource(build, variable, new)
        return () if is_resource else (variable,)


_COMBINERS = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Min": np.minimum, "Max": np.maximum}
_define_arithmetic("Add", "AddV2")
_define_arithmetic("Sub", "Sub")
for _name in ("Update", "Add", "Sub", "Min", "Max"):
    _define_scatter_nd(f"ScatterNd{_name}", f"TensorScatter{_name}")
    _define_scatter_nd(f"ResourceScatterNd{_name}", f"TensorScatter{_name}")
for _name in ("Update", "Div", *_COMBINERS):
    _define_scatter(_name)
_define_slice_assignment("StridedSliceAssign")
_define_slice_assignment("ResourceStridedSliceAssign")


@op("_ScatterRows")
def scatter_rows(old: Array, indices: Array, updates: Array, *, mode: str) -> Array:
    if old.ndim == 0 or (updates.ndim and updates.shape != indices.shape + old.shape[1:]):
        raise InvalidArgumentError("the updates must be a scalar, or have a row of the variable for each index")
    if ((indices < 0) | (indices >= len(old))).any():
        raise InvalidArgumentError(f"an index is not in [0, {len(old)})")
    from tailrace.ops.array.rows import combine_rows  # most models with variables only read them

    new = old.copy()
    if mode == "Update":
        new[indices] = updates
    elif mode != "Div":
        combine_rows(_COMBINERS[mode], new, indices, updates)
    elif old.dtype.kind not in "iu":
        combine_rows(np.divide, new, indices, updates)
    elif not updates.all():
        raise InvalidArgumentError("an integer is divided by zero")
    else:  # rounds towards zero
        unsigned = f"u{old.itemsize}"  # holds the magnitude of the least integer too
        signs, new = np.sign(new), np.abs(new)
        np.multiply.at(signs, indices, np.sign(updates))
        np.floor_divide.at(new.view(unsigned), indices, np.abs(updates).astype(unsigned))
        new *= signs
    return new


@composite_op("CountUpTo", "ResourceCountUpTo", inputs=1, references=1)
def count_up_to(build: Builder, variable: Value, *, limit: int, T: str) -> Value:
    count = read(build, variable, dtype=T)
    below = build("Less", count, build.constant(np.array(limit, T)))
    build.add("Assert", below, build.constant(np.array(b"the counter has reached its limit", object)))
    assign_resource(build, variable, build("AddV2", count, build.constant(np.ones((), T))))
    return count
