"""The ops that the passes make of products with constant weights in 8 bits."""

import numpy as np

from tailrace._core.kernels.nn.int8 import Int8Layer, Int8Product, Int8Weights
from tailrace.dtypes import Array
from tailrace.formats.definitions import read_tensor
from tailrace.ops.definition import native_op
from tailrace.ops.nn.layers import INT8_LAYER, INT8_PRODUCT, Layer
from tailrace.runtime.environment import Environment
from tailrace.runtime.store import Store


def matrix_of(layer: Layer) -> Array:
    """A product's weights, with a column for each output."""
    array = read_tensor(layer.weights)
    return array.transpose(layer.axes or range(array.ndim)).reshape(layer.inputs, layer.outputs)


def _pack(layer: Layer, store: Store, dtype: type) -> Int8Weights:
    """The weights stay where they were, since the form may round them."""

    def fill(form: Int8Weights) -> None:
        form.fill(matrix_of(layer).astype(dtype, copy=False))

    recipe = (INT8_LAYER, layer.weights, layer.axes, layer.inputs, layer.outputs)
    return store.packed(recipe, Int8Weights(layer.inputs, layer.outputs), fill)


@native_op(INT8_LAYER, inputs=(1, 2), outputs="float32")
def int8_layer(*, layer: Layer, environment: Environment) -> Int8Layer:
    return Int8Layer(layer, _pack(layer, environment.store, np.float32), True)


@native_op(INT8_PRODUCT, inputs=1, outputs="int32")
def int8_product(*, layer: Layer, environment: Environment) -> Int8Product:
    """Asking for AMX affects the whole process, so it is left to hosts that have asked for int8."""
    return Int8Product(layer, _pack(layer, environment.store, np.int8), environment.precision == "int8")
