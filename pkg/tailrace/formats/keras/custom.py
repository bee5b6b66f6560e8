"""Layers that are not built in. Each call of one is a node, for the function that the host gives for its class."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tailrace.formats.builder import NodeBuilder, Tensor
from tailrace.formats.definitions import CUSTOM_LAYER, CustomLayer
from tailrace.formats.keras.architecture import Arguments, LayerSpec, leaves
from tailrace.formats.keras.owners import Owner

TF_FUNCTION_LAYERS = ("TFOpLambda", "SlicingOpLambda")
_SEQUENCE_LAYERS = ("LSTM", "GRU", "SimpleRNN", "CuDNNLSTM", "CuDNNGRU")
_CELLS = ("StackedRNNCells", *(f"{kind}Cell" for kind in (*_SEQUENCE_LAYERS, "ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D")))


def class_name(spec: LayerSpec) -> str:
    """Without the package that Keras's registry puts before it, as in "Addons>Maxout"."""
    if spec.kind in TF_FUNCTION_LAYERS:
        return f"tf.{spec.config['function']}"
    return spec.kind.removeprefix("ops.").rpartition(">")[2]


def has_custom_cell(spec: LayerSpec) -> bool:
    """Only a cell's code knows its states, so the whole recurrent layer is then the host's."""
    cells = [
        cell for cell in leaves([spec.config.get("cell"), spec.config.get("cells")]) if isinstance(cell, LayerSpec)
    ]
    return any(cell.is_custom or cell.kind not in _CELLS or has_custom_cell(cell) for cell in cells)


def add_node(graph: NodeBuilder, layer: CustomLayer, inputs: Sequence[Tensor], outputs: int = 1) -> list[Tensor]:
    graph.custom_classes.add(layer.kind)
    name = graph.node(CUSTOM_LAYER, inputs, {"layer": layer})
    return [graph.output_of(name, position) for position in range(outputs)]


def call_layer(
    graph: NodeBuilder, owner: Owner, arguments: Arguments, masks: Mapping[Tensor, Tensor], outputs: int
) -> list[Tensor]:
    """Tensors among the arguments are the node's inputs. The other arguments join the config."""
    spec, kwargs = owner.spec, dict(arguments.kwargs)
    stated_masks = list(leaves(kwargs.pop("mask", None)))
    inputs = [leaf for leaf in leaves([list(arguments.args), list(kwargs.values())]) if isinstance(leaf, Tensor)]
    found = [masks.get(tensor) for tensor in inputs]
    for position, mask in enumerate(stated_masks[: len(inputs)]):
        if isinstance(mask, Tensor):
            found[position] = mask
    config = {"name": spec.name, **spec.config, **(spec.stated or {})}
    config |= {key: value for key, value in spec.config.items() if type(value) is bool}  # as Bidirectional sets them
    plain = {
        key: value
        for key, value in (*enumerate(arguments.args), *kwargs.items())
        if not any(isinstance(leaf, Tensor) for leaf in leaves(value)) and (key != "training" or value)
    }
    if plain:
        config["call_arguments"] = plain
    owner.takes_any = True
    masked = tuple(position for position, mask in enumerate(found) if mask is not None)
    layer = CustomLayer(class_name(spec), owner.title, config, spec.policy.compute, owner.custom_weights, masked)
    return add_node(graph, layer, [*inputs, *(mask for mask in found if mask is not None)], outputs)


def required_rank(spec: LayerSpec) -> int | None:
    """Of the input of a built-in layer that takes only one rank."""
    if spec.kind == "Bidirectional":
        return required_rank(spec.config["layer"])
    if spec.kind in _SEQUENCE_LAYERS:
        return 3
    if spec.kind == "RepeatVector":
        return 2
    if spec.kind == "Permute":
        return len(spec.config["dims"]) + 1
    if space := re.search(r"([123])D(Transpose)?$", spec.kind):
        return int(space[1]) + (3 if "LSTM" in spec.kind else 2)
    return None


def works_on_rows(spec: LayerSpec) -> bool:
    """Whether the layer treats all axes before the last alike, and keeps the shape."""
    kinds = ("BatchNormalization", "LayerNormalization", "RMSNormalization", "UnitNormalization")
    return spec.kind in kinds and spec.config.get("axis", -1) in (-1, [-1])


def likely_rank(spec: LayerSpec, earlier: int | None) -> int | None:
    """Of a layer's input, where the last rank that was known on the way to it is `earlier`."""
    axis = spec.config.get("axis")
    if spec.kind.endswith("Normalization") and isinstance(axis, list) and min(axis) > 0:
        is_channels_first = axis == [1] and (earlier or 0) > 3
        return earlier if is_channels_first else int(max(axis)) + 1  # Keras 2 writes the last axis by its number
    return earlier


def assume_float(value: Any) -> Any:
    """An op gives its constants the dtype of its tensors. If this one is wrong, the run fails."""
    if isinstance(value, Tensor) and value.dtype is None:
        return Tensor(value.graph, value.ref, "float32", value.facts, value.scope)
    return value


def advice_for_namesake(spec: LayerSpec) -> str:
    if spec.kind.startswith("ops.") or spec.kind in (*TF_FUNCTION_LAYERS, "TensorFlowOpLayer", "InputLayer"):
        return ""
    return f". If {class_name(spec)} is a class of your own, define it with register_op or ops= before loading"


def is_shape(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(size is None or type(size) is int for size in value)
