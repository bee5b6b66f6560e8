"""The REST API's bodies."""

from functools import partial
from typing import Any

from tailrace.dtypes import Array, TensorSpec, dtype_code, dtype_name
from tailrace.errors import InvalidArgumentError
from tailrace.formats.proto.messages import data_type_name
from tailrace.serving.codec import answer, feeds_of_request, parse_json, to_json
from tailrace.serving.examples import example_from_json, examples_work, read_classes, read_values
from tailrace.serving.servable import Servable, Work
from tailrace.serving.versions import VersionStatus


def decode(servable: Servable, method: str, body: bytes, most_bytes: int) -> Work:
    request = parse_json(body, "the request")
    if not isinstance(request, dict):
        raise InvalidArgumentError("the request must be a JSON object")
    name = request.get("signature_name", "")
    if not isinstance(name, str):
        raise InvalidArgumentError("'signature_name' must be a string")
    signature = servable.signature(name)
    inputs = signature._inputs
    if method == "predict":
        feeds, count = feeds_of_request(inputs, request, "the request", inputs.takes)
        return Work(signature, feeds, partial(answer, count=count))
    if not isinstance(request.get("examples"), list):
        raise InvalidArgumentError("the request must have a list of 'examples'")
    try:
        context, *examples = (
            example_from_json(each, inputs.features) for each in (request.get("context", {}), *request["examples"])
        )
    except RecursionError:
        raise InvalidArgumentError("a feature's values must not be lists") from None
    if method == "classify":
        return examples_work(signature, examples, context, most_bytes, read_classes, _classes)
    return examples_work(signature, examples, context, most_bytes, read_values, _values)


def _classes(found: tuple[list[list[str]], Array]) -> dict[str, Any]:
    labels, scores = found
    return {"results": [list(zip(*row)) for row in zip(labels, to_json("scores", scores))]}


def _values(values: Array) -> dict[str, Any]:
    return {"results": to_json("outputs", values)}


def status(versions: list[VersionStatus]) -> dict[str, Any]:
    return {
        "model_version_status": [
            {"version": str(version), "state": state, "status": {"error_code": code.name, "error_message": message}}
            for version, state, code, message in versions
        ]
    }


def _tensor_info(tensor: str, spec: TensorSpec) -> dict[str, Any]:
    dims = [{"size": str(-1 if size is None else size), "name": ""} for size in spec.shape or ()]
    return {
        "dtype": data_type_name(dtype_code(dtype_name(spec.dtype))),
        "tensor_shape": {"dim": dims, "unknown_rank": spec.shape is None},
        "name": tensor,
    }


def metadata(servable: Servable) -> dict[str, Any]:
    signatures = {
        name: {
            **{side: {key: _tensor_info(*port) for key, port in ports.items()} for side, ports in sides.items()},
            "method_name": servable.method_name(name),
            "defaults": {},
        }
        for name, sides in servable.ports.items()
    }
    return {
        "model_spec": {"name": servable.name, "signature_name": "", "version": str(servable.version)},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }
