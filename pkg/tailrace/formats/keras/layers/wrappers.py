"""Layers that run another one: in both directions, or on each step."""

from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, concat, merge_leading, split_leading
from tailrace.formats.keras.architecture import LayerSpec, leaves, map_leaves
from tailrace.formats.keras.layers.recurrent.sequences import passed_mask, split_arguments
from tailrace.formats.keras.table import Call, Masked, layer


def _with_config(spec: LayerSpec, **changes: Any) -> LayerSpec:
    return spec._replace(config={**spec.config, **changes})


def _merged(forward: Tensor, backward: Tensor, mode: str | None) -> list[Tensor]:
    match mode:
        case None:
            return [forward, backward]
        case "concat":
            return [concat([forward, backward], -1)]
        case "sum":
            return [forward + backward]
        case "ave":
            return [(forward + backward) / 2]
        case "mul":
            return [forward * backward]
    raise ValueError(f"its merge_mode {mode!r} is not known")


@layer("Bidirectional")
def bidirectional(
    call: Call,
    sequences: Any,
    initial_state: Any = None,
    mask: Any = None,
    training: bool | None = None,
    constants: Any = None,
    *,
    layer: LayerSpec,
    backward_layer: LayerSpec | None = None,
    merge_mode: str | None = "concat",
) -> list[Tensor | Masked]:
    x, states, mask = split_arguments(sequences, initial_state, mask)
    has_steps = bool(layer.config.get("return_sequences"))

    def run(attribute: str, spec: LayerSpec, own_states: list[Tensor]) -> list[Tensor]:
        part = call.part(attribute, spec=_with_config(spec, zero_output_for_mask=has_steps))
        results = part.apply(x, initial_state=own_states, mask=mask, training=training, constants=constants)
        return [cast(result, call.dtype) for result in leaves(results)]

    backward_layer = backward_layer or _with_config(layer, go_backwards=not layer.config.get("go_backwards"))
    half = len(states) // 2
    forward, *forward_states = run("forward_layer", layer, states[:half])
    backward, *backward_states = run("backward_layer", backward_layer, states[half:])
    if has_steps:
        backward = call.op("ReverseV2", backward, [0 if layer.config.get("time_major") else 1])
    passed = passed_mask(call, mask) if has_steps else None
    outputs = [Masked(output, passed) for output in _merged(forward, backward, merge_mode)]
    return [*outputs, *forward_states, *backward_states]


def _is_stateful(spec: LayerSpec) -> bool:
    inner = (
        spec.wiring.layers if spec.wiring else [each for each in spec.config.values() if isinstance(each, LayerSpec)]
    )
    return bool(spec.config.get("stateful")) or any(map(_is_stateful, inner))


@layer("TimeDistributed", casts=False)
def time_distributed(
    call: Call, inputs: Any, training: bool | None = None, mask: Any = None, *, layer: LayerSpec
) -> list[Masked]:
    """All steps go through the layer as one batch."""
    if _is_stateful(layer):
        raise ValueError("a stateful layer within it is not supported")
    first = next(leaves(inputs))
    inner_mask = map_leaves(lambda each: None if each is None else merge_leading(each), mask)
    if all(each is None for each in leaves(inner_mask)):
        inner_mask = None
    results = call.part("layer", spec=layer).apply(
        map_leaves(merge_leading, inputs), mask=inner_mask, training=training
    )
    mask = next(leaves(mask))

    def mask_of(result: Tensor) -> Tensor | None:
        """Keras 2 asks the inner layer, and otherwise keeps one value for each step."""
        if not call.is_keras_2:
            return passed_mask(call, mask)
        if (own := call.mask_of(result)) is not None:
            return split_leading(own, first)
        return mask if mask is None or mask.rank == 2 else call.op("Any", mask, list(range(2, mask.rank)))

    return [Masked(split_leading(result, first), mask_of(result)) for result in leaves(results)]
