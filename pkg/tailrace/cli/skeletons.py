"""The code to start from, for an op or a Keras layer that is missing."""

import textwrap
from collections.abc import Iterator, Sequence

from tailrace.dtypes import TensorSpec
from tailrace.formats.definitions import CustomLayer, StoredTensor
from tailrace.graph.ir import Node

_LONGEST_VALUE = 200  # a Lambda's config holds its compiled code


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 116, initial_indent="    # ", subsequent_indent="    #     ")


def _shortened(value: object) -> str:
    text = repr(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _about_layer(layer: CustomLayer) -> Iterator[str]:
    config = ", ".join(f"{key!r}: {_shortened(value)}" for key, value in layer.config.items())
    specs = [
        weight.spec if isinstance(weight, StoredTensor) else TensorSpec(weight.dtype, weight.shape)
        for weight in layer.weights.values()
    ]
    yield f"    # node.name == {layer.name!r}"
    yield from _comment(f"  node.attrs: {{{config}}}") if config else ()
    yield from _comment(f"  node.weights: {', '.join(map(str, specs))}") if specs else ()
    if layer.masked:
        yield f"    #   node.masks has a mask for the inputs {list(layer.masked)}"


def _unpacking(letter: str, count: int, source: str) -> str:
    names = "".join(f"{letter}{position}, " for position in range(count))
    return f"    ({names.removesuffix(' ')}) = node.{source}"


def skeleton(function: str, nodes: Sequence[Node]) -> str:
    """`nodes` are all those of one op."""
    first = nodes[0]
    lines = [f"@tailrace.register_op({first.label!r})", f"def {function}(node):"]
    if "layer" in first.attrs:
        layer = first.attrs["layer"]
        for each in {node.name: node.attrs["layer"] for node in nodes}.values():
            lines += _about_layer(each)
        lines.append(_unpacking("x", len(first.inputs) - len(layer.masked), "inputs"))
        if layer.weights:
            lines.append(_unpacking("w", len(layer.weights), "weights"))
    else:
        attrs = sorted(first.attrs["attrs"])
        lines.append(_unpacking("x", len(first.inputs), "inputs") + f"  # node.attrs has {attrs}" * bool(attrs))
    lines.append(f"    raise NotImplementedError  # return {max(len(first.outputs), 1)} array(s)")
    return "\n".join(lines)
