"""Tensor lists, tensor arrays and optionals."""

from collections.abc import Callable, Sequence

from tailrace._core.kernels.control import sequences as kernels
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import PartialShape, dtype_code
from tailrace.ops.definition import native_op


def _typed(kernel: type[kernels.Typed]) -> Callable[..., Kernel]:
    return lambda element_dtype: kernel(dtype_code(element_dtype))


def _array_ops(action: str) -> tuple[str, str]:
    return f"TensorArray{action}V2", f"TensorArray{action}V3"


native_op("EmptyTensorList", inputs=2, outputs="variant")(_typed(kernels.EmptyList))
native_op("TensorListReserve", inputs=2, outputs="variant")(_typed(kernels.ListReserve))
native_op("TensorListFromTensor", inputs=2, outputs="variant")(_typed(kernels.ListFromTensor))
native_op("TensorListScatter", inputs=3, outputs="variant")(_typed(kernels.ListScatter))
native_op("TensorListScatterV2", inputs=4, outputs="variant")(_typed(kernels.ListScatter))
native_op("TensorListScatterIntoExistingList", inputs=3, outputs="variant")(kernels.ListScatterInto)
native_op("TensorListSplit", inputs=3, outputs="variant")(_typed(kernels.ListSplit))
native_op("TensorListPushBack", inputs=2, outputs="variant")(kernels.ListPush)
native_op("TensorListPopBack", inputs=2, outputs="output_handle:variant tensor:element_dtype")(_typed(kernels.ListPop))
native_op("TensorListGetItem", inputs=3, outputs="element_dtype")(_typed(kernels.ListGet))
native_op("TensorListGather", inputs=3, outputs="element_dtype")(_typed(kernels.ListGather))
native_op("TensorListConcatV2", inputs=3, outputs="tensor:element_dtype lengths:int64")(_typed(kernels.ListConcat))
native_op("TensorListConcatLists", inputs=2, outputs="variant")(_typed(kernels.ListJoin))
native_op("TensorListResize", inputs=2, outputs="variant")(kernels.ListResize)
native_op("TensorListLength", inputs=1, outputs="int32")(lambda: kernels.Length(of_array=False))


@native_op("TensorListSetItem", inputs=3, outputs="variant")
def list_set_item(*, resize_if_index_out_of_bounds: bool = False) -> Kernel:
    return kernels.ListSet(grows=resize_if_index_out_of_bounds)


@native_op("TensorListStack", inputs=2, outputs="element_dtype")
def list_stack(*, element_dtype: str, num_elements: int = -1) -> Kernel:
    return kernels.ListStack(dtype_code(element_dtype), number=num_elements)


@native_op("TensorListConcat", inputs=1, outputs="tensor:element_dtype lengths:int64")
def list_concat(*, element_dtype: str, element_shape: PartialShape = None) -> Kernel:
    return kernels.ListConcat(dtype_code(element_dtype), element_shape)


@native_op("TensorListElementShape", inputs=1, outputs="shape_type")
def list_element_shape(*, shape_type: str) -> Kernel:
    return kernels.ListElementShape(dtype_code(shape_type))


native_op(*_array_ops("Write"), inputs=4, outputs="float32", state="writes")(kernels.ArrayWrite)
native_op(*_array_ops("Scatter"), inputs=4, outputs="float32", state="writes")(kernels.ArrayScatter)
native_op(*_array_ops("Split"), inputs=4, outputs="float32", state="writes")(kernels.ArraySplit)
native_op(*_array_ops("Close"), inputs=1, outputs="", state="writes")(kernels.ArrayClose)
native_op(*_array_ops("Size"), inputs=2, outputs="int32", state="reads")(lambda: kernels.Length(of_array=True))


# A handle is a variant here, so that an array is freed with its last use and not with the call.
@native_op("TensorArrayV2", inputs=1, outputs="resource", state="reads")
@native_op("TensorArrayV3", inputs=1, outputs="handle:resource flow:float32", state="reads")
def new_array(
    *,
    dtype: str,
    element_shape: PartialShape = None,
    dynamic_size: bool = False,
    clear_after_read: bool = True,
    identical_element_shapes: bool = False,
) -> Kernel:
    return kernels.NewArray(dtype_code(dtype), element_shape, dynamic_size, clear_after_read, identical_element_shapes)


@native_op(*_array_ops("Read"), inputs=3, outputs="dtype", state="writes")
def array_read(*, dtype: str) -> Kernel:
    return kernels.ArrayRead(dtype_code(dtype))


@native_op(*_array_ops("Gather"), inputs=3, outputs="dtype", state="writes")
def array_gather(*, dtype: str, element_shape: PartialShape = None) -> Kernel:
    return kernels.ArrayGather(dtype_code(dtype), element_shape)


@native_op(*_array_ops("Concat"), inputs=2, outputs="value:dtype lengths:int64", state="writes")
def array_concat(*, dtype: str, element_shape_except0: PartialShape = None) -> Kernel:
    return kernels.ArrayConcat(dtype_code(dtype), element_shape_except0)


native_op("OptionalNone", inputs=0, outputs="variant")(kernels.NewOptional)
native_op("OptionalFromValue", inputs=(1, None), outputs="variant")(kernels.NewOptional)
native_op("OptionalHasValue", inputs=1, outputs="bool")(kernels.OptionalHasValue)


@native_op("OptionalGetValue", inputs=1, outputs="output_types")
def optional_value(*, output_types: Sequence[str]) -> Kernel:
    return kernels.OptionalValue([dtype_code(name) for name in output_types])
