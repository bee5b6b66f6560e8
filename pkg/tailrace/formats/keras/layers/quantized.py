"""Kernels and embeddings that Keras has quantised. Inputs are rounded as in Keras, and only int8 stays integer."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, expand, index, reshape, shape_of, squeeze
from tailrace.formats.keras.table import Call

_FLOAT8_LARGEST, _FLOAT8_LEAST_NORMAL = 448, 2**-6  # of e4m3
_EXPONENT_BITS = 0x7F800000


class Projection(NamedTuple):
    """How a layer multiplies its input with a kernel."""

    contract: Callable[[Tensor, Tensor], Tensor]
    kernel_shape: tuple[int | None, ...]
    bias_shape: tuple[int | None, ...] | None
    summed_input_axes: Sequence[int] = (-1,)
    summed_kernel_axes: Sequence[int] = (0,)
    new_axes: int | None = 1  # that follow the input's other axes in the result; None if it is laid out otherwise


def mode_of(call: Call) -> str | None:
    mode = call.spec.policy.quantization
    return mode and mode.partition("/")[0]


def _block_size(call: Call) -> int | None:
    """How many values of int4 share a scale, unless all of a channel do."""
    stated = call.spec.config.get("quantization_config")
    size = stated["config"].get("block_size") if stated else (call.spec.policy.quantization or "").partition("/")[2]
    return int(size) if size and int(size) > 0 else None


def _codes(call: Call, name: str, shape: Any, dtype: str = "int8") -> Tensor:
    return call.weight(name, shape, trainable=False, dtype=dtype)


def _scale(call: Call, name: str, shape: Any) -> Tensor:
    return call.weight(name, shape, trainable=False)


def _clip(x: Tensor, low: float, high: float) -> Tensor:
    graph = x.graph
    return graph.op("Minimum", graph.op("Maximum", x, graph.tensor(low, x.dtype)), graph.tensor(high, x.dtype))


def _interleaved(call: Call, fields: list[Tensor], length: int) -> Tensor:
    """The values that each byte of the last axis held, side by side."""
    leading = index(shape_of(fields[0]), slice(-1))
    width = len(fields) * -(-length // len(fields))
    shape = call.op("ConcatV2", leading, [width], 0, N=2)
    return index(reshape(call.op("Pack", *fields, axis=-1, N=len(fields)), shape), ..., slice(length))


def _from_int4(call: Call, packed: Tensor, length: int) -> Tensor:
    byte = cast(packed, "int32")
    fields = [call.op("FloorMod", byte + 8, 16) - 8, call.op("FloorDiv", byte, 16)]
    return cast(_interleaved(call, fields, length), call.dtype)


def _from_ternary(call: Call, packed: Tensor, length: int) -> Tensor:
    byte = cast(packed, "int32")
    fields = [call.op("FloorMod", call.op("FloorDiv", byte, 3**place), 3) - 1 for place in range(5)]
    return cast(_interleaved(call, fields, length), call.dtype)


def _through_float8(call: Call, x: Tensor, scale: Tensor) -> Tensor:
    """Rounded to three bits after the leading one."""
    scale = cast(scale, call.dtype)
    scaled = cast(_clip(x / scale, -_FLOAT8_LARGEST, _FLOAT8_LARGEST), "float32")
    exponent = call.op("BitwiseAnd", call.op("Bitcast", scaled, type="int32"), _EXPONENT_BITS)
    step = call.op("Maximum", call.op("Bitcast", exponent, type="float32"), _FLOAT8_LEAST_NORMAL) / 8
    return cast(call.op("Round", scaled / step) * step, call.dtype) * scale


def _input_quantizer(call: Call) -> dict[str, Any] | None:
    """The config of the layer's quantiser of activations, which int8 has by default."""
    stated = call.spec.config.get("quantization_config")
    default = {"class_name": "AbsMaxQuantizer", "config": {}} if mode_of(call) == "int8" else None
    quantizer: Any = stated["config"].get("activation_quantizer") if stated else default
    if quantizer is None:
        return None
    if quantizer["class_name"] != "AbsMaxQuantizer":
        raise ValueError(f"its quantizer {quantizer['class_name']!r} is not built in")
    return {"value_range": (-127, 127), "epsilon": 1e-7, **quantizer["config"]}


def _codes_and_scale(call: Call, x: Tensor, axes: Sequence[int], quantizer: dict[str, Any]) -> tuple[Tensor, Tensor]:
    low, high = quantizer["value_range"]
    largest = call.op("Max", call.op("Abs", x), list(axes), keep_dims=True)
    scale = high / (largest + quantizer["epsilon"])
    return _clip(call.op("Round", x * scale), low, high), scale


def rounded_input(call: Call, x: Tensor, axes: Sequence[int]) -> Tensor:
    """What is left of `x` after the layer's quantiser of activations."""
    quantizer = _input_quantizer(call)
    if quantizer is None:
        return x
    codes, scale = _codes_and_scale(call, x, axes, quantizer)
    return codes / scale


def _bias(call: Call, projection: Projection) -> Tensor | None:
    return None if projection.bias_shape is None else call.weight("bias", projection.bias_shape)


def _known(shape: Sequence[int | None]) -> list[int]:
    if None in shape:
        raise ValueError("the size of its input is not known")
    return [size for size in shape if size is not None]


def _int8(call: Call, x: Tensor, projection: Projection) -> tuple[Tensor, Tensor | None]:
    kernel = _codes(call, "kernel", projection.kernel_shape)
    bias = _bias(call, projection)
    kernel_scale = _scale(call, "kernel_scale", None)
    quantizer, axes = _input_quantizer(call), projection.summed_input_axes
    has_bytes = quantizer is not None and max(map(abs, quantizer["value_range"])) <= 127
    if quantizer is None or not has_bytes or projection.new_axes is None or call.dtype == "float16":  # sums overflow it
        return projection.contract(rounded_input(call, x, axes), cast(kernel, call.dtype)) / kernel_scale, bias
    codes, scale = _codes_and_scale(call, x, axes, quantizer)
    sums = projection.contract(cast(cast(codes, "int8"), "int32"), cast(kernel, "int32"))
    if projection.new_axes != len(axes):
        scale = squeeze(scale, *axes)
        for _ in range(projection.new_axes):
            scale = expand(scale, -1)
    return cast(sums, call.dtype) / (scale * kernel_scale), bias


def _int4(call: Call, x: Tensor, projection: Projection) -> tuple[Tensor, Tensor | None]:
    shape = _known(projection.kernel_shape)
    rows = prod(shape[axis] for axis in projection.summed_kernel_axes)
    columns = prod(shape) // rows
    kernel = _from_int4(call, _codes(call, "kernel", (rows, (columns + 1) // 2)), columns)
    bias = _bias(call, projection)
    if _block_size(call) is None:
        kernel /= _scale(call, "kernel_scale", (columns,))
    else:
        scale = _scale(call, "kernel_scale", (None, columns))
        zero = _codes(call, "kernel_zero", (None, columns))
        kernel = _ungrouped(call, kernel, scale, zero, _codes(call, "g_idx", (rows,), "float32"), 0)
    return projection.contract(rounded_input(call, x, projection.summed_input_axes), reshape(kernel, shape)), bias


def _ungrouped(call: Call, codes: Tensor, scale: Tensor, zero: Tensor, groups: Tensor, axis: int) -> Tensor:
    groups = cast(groups, "int32")
    zero = call.op("GatherV2", cast(zero, call.dtype), groups, axis)
    return (codes - zero) * call.op("GatherV2", scale, groups, axis)


def _float8(call: Call, x: Tensor, projection: Projection) -> tuple[Tensor, Tensor | None]:
    kernel = call.weight("kernel", projection.kernel_shape)
    bias = _bias(call, projection)
    scales = {}
    for name in ("inputs", "kernel", "outputs_grad"):
        scales[name] = call.weight(f"{name}_scale", (), dtype="float32")
        call.weight(f"{name}_amax_history", (None,), dtype="float32")
    if bias is not None and call.dtype == "float32":
        bias = cast(cast(bias, "bfloat16"), "float32")
    x, kernel = _through_float8(call, x, scales["inputs"]), _through_float8(call, kernel, scales["kernel"])
    return projection.contract(x, kernel), bias


def _ternary(call: Call, x: Tensor, projection: Projection) -> tuple[Tensor, Tensor | None]:
    (units,) = _known(projection.kernel_shape[1:])
    kernel = _from_ternary(call, _codes(call, "kernel", (projection.kernel_shape[0], -(-units // 5)), "uint8"), units)
    bias = _bias(call, projection)
    return projection.contract(x, kernel) * _scale(call, "kernel_scale", ()), bias


def _plain(call: Call, x: Tensor, projection: Projection) -> tuple[Tensor, Tensor | None]:
    return projection.contract(x, call.weight("kernel", projection.kernel_shape)), _bias(call, projection)


_PROJECTIONS = {None: _plain, "int8": _int8, "int4": _int4, "float8": _float8, "ternary": _ternary}


def project(call: Call, x: Tensor, projection: Projection) -> tuple[Tensor, Tensor | None]:
    """The product, and the bias that is yet to be added."""
    if mode_of(call) not in _PROJECTIONS:
        raise ValueError(f"its quantization {mode_of(call)!r} is not supported")
    return _PROJECTIONS[mode_of(call)](call, cast(x, call.dtype), projection)


def embeddings(call: Call, name: str, count: int, width: int, view: Callable[[Tensor], Tensor]) -> Tensor:
    """As floats. `view` picks rows of each stored array. That of `reverse_embeddings` must also transpose it."""

    def shaped(*sizes: int | None) -> tuple[int | None, ...]:
        return sizes[::-1] if name == "reverse_embeddings" else sizes

    mode = mode_of(call)
    if mode is None:
        return view(call.weight(name, shaped(count, width)))
    if mode == "int8":
        codes = cast(view(_codes(call, name, shaped(count, width))), call.dtype)
    elif mode == "int4":
        codes = _from_int4(call, view(_codes(call, name, shaped(count, (width + 1) // 2))), width)
    else:
        raise ValueError(f"its quantization {mode!r} is not supported")
    if mode == "int8" or _block_size(call) is None:
        return codes / expand(view(_scale(call, f"{name}_scale", (count,))), -1)
    scale = view(_scale(call, f"{name}_scale", shaped(count, None)))
    zero = view(_codes(call, f"{name}_zero", shaped(count, None)))
    return _ungrouped(call, codes, scale, zero, _codes(call, "g_idx", (width,), "float32"), -1)
