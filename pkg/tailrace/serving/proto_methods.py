"""The gRPC API's messages."""

from collections.abc import Callable, Mapping
from functools import partial
from math import prod
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tailrace.dtypes import NAMES, Array, dtype_code, dtype_name
from tailrace.errors import InvalidArgumentError, LimitError, ModelFormatError
from tailrace.formats.definitions import read_tensor
from tailrace.formats.nodes import DEFAULT_SIGNATURE
from tailrace.formats.proto.messages import as_dict, serving_message_class
from tailrace.formats.tensors import constant_spec, decode_tensor, value_field
from tailrace.serving.examples import examples_work, read_classes, read_values
from tailrace.serving.servable import Servable, Work
from tailrace.serving.status import Code

REQUESTS = {
    "Predict": "PredictRequest",
    "Classify": "ExamplesRequest",
    "Regress": "ExamplesRequest",
    "MultiInference": "MultiInferenceRequest",
    "GetModelMetadata": "GetModelMetadataRequest",
    "GetModelStatus": "GetModelStatusRequest",
}
_SIGNATURES_URL = "type.googleapis.com/tensorflow.serving.SignatureDefMap"

# The calls that a request needs, and its response, which they fill in as they finish.
Prepared = tuple[list[Work], Any]


def parse(kind: str, data: bytes) -> Any:
    try:
        return serving_message_class(kind).FromString(data)
    except (DecodeError, ValueError) as error:
        raise InvalidArgumentError(f"the request is not a {kind}: {error}") from None


def model_spec_of(request: Any) -> Any:
    if not hasattr(request, "tasks"):
        return request.model_spec
    if len({task.model_spec.name for task in request.tasks}) != 1:
        raise InvalidArgumentError("a MultiInferenceRequest needs tasks, and all of them must name one model")
    return request.tasks[0].model_spec


def _describe(spec: Any, servable: Servable, signature: str | None) -> None:
    spec.name, spec.version.value = servable.name, servable.version
    if signature is not None:
        spec.signature_name = signature or DEFAULT_SIGNATURE


def _read_tensors(entries: Any, most_bytes: int) -> dict[str, Array]:
    """A tensor's last value stands for any that are left out, so a small message can state a large one."""
    arrays, total = {}, 0
    for name, tensor in as_dict(entries).items():
        place, dtype = f"the input {name!r}", NAMES.get(tensor.dtype, f"dtype {tensor.dtype}")
        shape = tuple(dim.size if dim.size >= 0 else None for dim in tensor.tensor_shape.dim)
        values = getattr(tensor, value_field(dtype))
        try:
            element, sizes = constant_spec(dtype, None if tensor.tensor_shape.unknown_rank else shape)
            total += prod(sizes) * element.itemsize
            if dtype == "string" and values:
                total += max(prod(sizes) - len(values), 0) * len(values[-1])
            if total > most_bytes:
                raise LimitError(f"the inputs have over {most_bytes:,} bytes")
            if len(values) > prod(sizes) * (2 if element.kind == "c" else 1):
                raise ValueError(f"it has {len(values)} values, and the shape {list(sizes)}")
            arrays[name] = read_tensor(
                decode_tensor(place, dtype, sizes, partial(getattr, tensor, "tensor_content"), values)
            )
        except ValueError as error:
            raise InvalidArgumentError(f"{place} is malformed: {error}") from None
        except ModelFormatError as error:
            raise InvalidArgumentError(str(error)) from None
    return arrays


def _write_tensor(tensor: Any, array: Array) -> None:
    """In the field of its dtype, where TensorFlow Serving's clients look."""
    dtype, flat = dtype_name(array.dtype), array.ravel()
    if array.dtype.names:
        raise InvalidArgumentError(f"an output is a {dtype}, which cannot be sent")
    tensor.dtype = dtype_code(dtype)
    tensor.tensor_shape.SetInParent()
    for size in array.shape:
        tensor.tensor_shape.dim.add(size=size)
    if array.dtype.kind == "c":
        flat = flat.view(flat.real.dtype)
    elif value_field(dtype) == "half_val":
        flat = flat.view(np.uint16)
    getattr(tensor, value_field(dtype)).extend(flat.tolist())


def _predict(servable: Servable, request: Any, most_bytes: int) -> Prepared:
    response = serving_message_class("PredictResponse")()
    name, wanted = request.model_spec.signature_name, list(request.output_filter)
    _describe(response.model_spec, servable, name)
    signature = servable.narrowed(servable.signature(name, Code.FAILED_PRECONDITION), wanted)

    def finish(results: Mapping[str, Array]) -> None:
        for key in wanted or results:
            _write_tensor(response.outputs.add(key=key).value, results[key])

    return [Work(signature, _read_tensors(request.inputs, most_bytes), finish)], response


def _write_classes(result: Any, found: tuple[list[list[str]], Array]) -> None:
    labels, scores = found
    for row in zip(labels, scores.tolist()):
        classes = result.classifications.add().classes
        for label, score in zip(*row):
            classes.add(label=label, score=score)


def _write_values(result: Any, values: Array) -> None:
    for value in values.tolist():
        result.regressions.add(value=value)


def _examples_work(servable: Servable, name: str, given: Any, most_bytes: int, result: Any) -> Work:
    """`result` is to be filled, and says by its type what is asked."""
    examples = getattr(given, given.WhichOneof("kind") or "example_list")
    read, write = (read_classes, _write_classes) if hasattr(result, "classifications") else (read_values, _write_values)
    finish = partial(write, result)
    return examples_work(servable.signature(name), list(examples.examples), examples.context, most_bytes, read, finish)


def _of_examples(kind: str, servable: Servable, request: Any, most_bytes: int) -> Prepared:
    response, name = serving_message_class(kind)(), request.model_spec.signature_name
    _describe(response.model_spec, servable, name)
    return [_examples_work(servable, name, request.input, most_bytes, response.result)], response


def _multi_inference(servable: Servable, request: Any, most_bytes: int) -> Prepared:
    response, works = serving_message_class("MultiInferenceResponse")(), list[Work]()
    fields = {"tensorflow/serving/classify": "classification_result", "tensorflow/serving/regress": "regression_result"}
    for task in request.tasks:
        if task.method_name not in fields:
            raise InvalidArgumentError(f"Unsupported signature method_name: {task.method_name}")
        result, name = response.results.add(), task.model_spec.signature_name
        _describe(result.model_spec, servable, name)
        if any(work.signature is servable.signature(name) for work in works):
            raise InvalidArgumentError(f"Duplicate evaluation of signature: {name}")
        works.append(
            _examples_work(servable, name, request.input, most_bytes, getattr(result, fields[task.method_name]))
        )
    return works, response


def _metadata(servable: Servable, request: Any, most_bytes: int) -> Prepared:
    if set(request.metadata_field) != {"signature_def"}:
        raise InvalidArgumentError(f"the metadata_field must be signature_def, not {list(request.metadata_field)}")
    signatures = serving_message_class("SignatureDefMap")()
    for name, sides in servable.ports.items():
        signature = signatures.signature_def.add(key=name).value
        signature.method_name = servable.method_name(name)
        for side, ports in sides.items():
            for key, (tensor, spec) in ports.items():
                info = getattr(signature, side).add(key=key).value
                info.name, info.dtype = tensor, dtype_code(dtype_name(spec.dtype))
                info.tensor_shape.unknown_rank = spec.shape is None
                for size in spec.shape or ():
                    info.tensor_shape.dim.add(size=-1 if size is None else size)
    response = serving_message_class("GetModelMetadataResponse")()
    _describe(response.model_spec, servable, None)
    packed = response.metadata.add(key="signature_def").value
    packed.type_url, packed.value = _SIGNATURES_URL, signatures.SerializeToString()
    return [], response


PREPARE: dict[str, Callable[[Servable, Any, int], Prepared]] = {
    "Predict": _predict,
    "Classify": partial(_of_examples, "ClassificationResponse"),
    "Regress": partial(_of_examples, "RegressionResponse"),
    "MultiInference": _multi_inference,
    "GetModelMetadata": _metadata,
}
