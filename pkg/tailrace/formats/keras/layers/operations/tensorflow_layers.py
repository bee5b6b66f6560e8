"""The layers in which Keras 2 wraps a function of TensorFlow, a tensor's attribute, or a single node."""

from typing import Any

import numpy as np

from tailrace.formats.builder import Tensor
from tailrace.formats.keras.architecture import leaves
from tailrace.formats.keras.layers.operations.names import find_tf_function
from tailrace.formats.keras.table import Call, layer
from tailrace.formats.nodes import is_annotation
from tailrace.formats.tfjs.values import as_attr

_SAVED_WITHOUT_OPERANDS = ("einsum", "__operators__.eq", "__operators__.ne")


@layer("TFOpLambda", "SlicingOpLambda", verbatim=True)
def tf_function(call: Call, *args: Any, **kwargs: Any) -> Any:
    name = call.spec.config["function"]
    if name in _SAVED_WITHOUT_OPERANDS and len(args) == 1 and "other" not in kwargs:
        raise ValueError(f"Keras 2 has saved its call of tf.{name} without all the operands: export a SavedModel")
    found = find_tf_function(name)
    if found is None:
        raise ValueError(f"it calls {'tf.' + name!r}, which is not built in")
    return found.apply(call, args, kwargs)


@layer("ClassMethod", "InstanceMethod", "InstanceProperty", verbatim=True)
def member(call: Call, *args: Any, **kwargs: Any) -> Tensor:
    """Keras 2 makes these for ragged and sparse tensors only."""
    name = call.spec.config.get("method_name") or call.spec.config["attr_name"]
    raise ValueError(f"it uses {name!r} of a ragged or sparse tensor, which is not supported")


@layer("TensorFlowOpLayer", casts=False)
def single_node(call: Call, inputs: Any, *, node_def: dict[str, Any], constants: Any = None) -> Any:
    stated = node_def.get("attr", {})
    attrs = {key: as_attr(attr, call.title) for key, attr in stated.items() if attr and not is_annotation(key)}
    operands = list(leaves(inputs))
    for position, value in sorted((constants or {}).items(), key=lambda item: int(item[0])):
        operands.insert(int(position), _constant(call, value, attrs))
    outputs = call.graph.outputs(node_def["op"], *operands, **attrs)
    return outputs[0] if len(outputs) == 1 else outputs


def _constant(call: Call, value: Any, attrs: dict[str, Any]) -> Tensor:
    """The file has lost its dtype. It is `T` for floats, and for ints where the op has no other type."""
    dtype = attrs.get("T", "")
    is_only_type = not any(key != "T" and key.startswith(("T", "Index")) for key in attrs)
    kind = np.asarray(value).dtype.kind
    is_typed = (kind == "f" and "float" in dtype) or (kind == "i" and "int" in dtype and is_only_type)
    return call.graph.tensor(value, dtype if is_typed and np.size(value) else None)
