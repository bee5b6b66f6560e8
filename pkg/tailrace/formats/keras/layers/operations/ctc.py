"""The CTC loss and decoders. Keras has the batch first and any class as the blank; the ops have the blank last."""

from typing import Any

import numpy as np

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, concat, expand, index, size_of, transpose
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import operand, vector
from tailrace.formats.keras.table import Call


def _time_major(call: Call, logits: Any) -> Tensor:
    x = operand(call, logits)
    return transpose(x if x.dtype == "float64" else cast(x, "float32"), [1, 0, 2])


def _blank_last(call: Call, x: Tensor, mask_index: int | None) -> tuple[Tensor, Tensor]:
    """The logits in the ops' order, and the class that was the blank."""
    blank = -1 if mask_index is None else mask_index
    if blank != -1:
        parts = (slice(None, blank), slice(blank + 1, None), slice(blank, blank + 1))
        x = concat([index(x, ..., part) for part in parts], -1)
    return x, operand(call, blank if blank >= 0 else size_of(x, -1) + blank, "int32")


@operation("CTCLoss")
def loss(call: Call, target: Any, output: Any, target_length: Any, output_length: Any, mask_index: int = 0) -> Tensor:
    logits, blank = _blank_last(call, _time_major(call, output), mask_index)
    labels, counts, lengths = (operand(call, each, "int32") for each in (target, target_length, output_length))
    indices = call.op("Where", call.op("Less", call.op("Range", 0, size_of(labels, 1), 1), expand(counts, 1)))
    labels = labels - cast(call.op("Greater", labels, blank), "int32")
    losses = call.op("CTCLoss", logits, indices, call.op("GatherNd", labels, indices), lengths, T=logits.dtype)
    return losses.known_as(logits.facts.dims[1:2])


@operation("CTCDecode")
def decode(
    call: Call,
    inputs: Any,
    sequence_lengths: Any,
    strategy: str = "greedy",
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
    mask_index: int | None = 0,
) -> list[Tensor]:
    logits, lengths = _time_major(call, inputs), operand(call, sequence_lengths, "int32")
    steps, batch, _ = logits.facts.dims
    shape = cast(vector(call, [size_of(logits, 1), size_of(logits, 0)]), "int64")
    blank = None
    attrs: dict[str, Any]
    if strategy == "beam_search":
        logits, blank = _blank_last(call, logits, mask_index)
        op, attrs = "CTCBeamSearchDecoder", {"beam_width": beam_width, "top_paths": top_paths, "merge_repeated": False}
    elif strategy == "greedy":
        op, top_paths = "CTCGreedyDecoder", 1
        attrs = {"merge_repeated": merge_repeated, "blank_index": -1 if mask_index is None else mask_index}
    else:
        raise ValueError(f"the strategy {strategy!r} is not supported")
    results = call.graph.outputs(op, logits, lengths, T=logits.dtype, **attrs)
    paths = [
        call.op("SparseToDense", indices, shape, values, call.graph.tensor(np.array(-1), "int64"))
        for indices, values in zip(results[:top_paths], results[top_paths:])
    ]
    labels = cast(call.op("Pack", *paths), "int32").known_as([top_paths, batch, steps])
    if blank is not None:
        labels = labels + cast(call.op("GreaterEqual", labels, blank), "int32")
    return [labels, results[-1].known_as([batch, top_paths])]
