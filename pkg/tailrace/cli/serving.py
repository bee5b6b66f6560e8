"""TF Serving's JSON: requests of `instances` or `inputs`, and answers of `predictions` or `outputs`."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from tailrace.cli.call import Call
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError


def _is_bytes(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"b64"}


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [from_json(item) for item in value] if any(isinstance(item, list | dict) for item in value) else value
    try:
        return base64.b64decode(value["b64"], validate=True) if _is_bytes(value) else value
    except (ValueError, TypeError) as error:
        raise InvalidArgumentError(f"a b64 value is not Base64: {error}") from None


def _by_name(call: Call, value: Any) -> dict[str, Any]:
    if isinstance(value, dict) and not _is_bytes(value):
        return {name: from_json(item) for name, item in value.items()}
    if len(call.inputs) != 1:
        raise InvalidArgumentError(f"the inputs must come in an object with the keys {[*call.inputs]}")
    return {next(iter(call.inputs)): from_json(value)}


def feeds_of_instances(call: Call, instances: Any) -> dict[str, Any]:
    if not isinstance(instances, list) or not instances:
        raise InvalidArgumentError("instances must be a list that is not empty")
    rows = [_by_name(call, instance) for instance in instances]
    for number, row in enumerate(rows):
        if row.keys() != rows[0].keys():
            raise InvalidArgumentError(f"instance {number} has the inputs {[*row]}, and the first has {[*rows[0]]}")
    return {name: [row[name] for row in rows] for name in rows[0]}


def feeds_of_request(call: Call, request: Any, origin: str) -> tuple[dict[str, Any], int | None]:
    """The feeds, and the number of instances if the request has that form."""
    if not isinstance(request, dict) or len(request.keys() & {"instances", "inputs"}) != 1:
        raise InvalidArgumentError(f'{origin} must be a JSON object with either "instances" or "inputs"')
    try:
        if "inputs" in request:
            return _by_name(call, request["inputs"]), None
        return feeds_of_instances(call, request["instances"]), len(request["instances"])
    except (InvalidArgumentError, RecursionError) as error:
        raise InvalidArgumentError(f"{origin}: {error}") from None


def _string(item: bytes, is_binary: bool) -> Any:
    text = item.decode(errors="replace")
    return {"b64": base64.b64encode(item).decode()} if is_binary or text.encode() != item else text


def _to_json(name: str, array: Array) -> Any:
    if array.dtype.hasobject:
        items = [_string(item, name.endswith("_bytes")) for item in array.flat]
        return np.array(items, object).reshape(array.shape).tolist()
    if array.dtype.kind == "c" or array.dtype.names:
        raise InvalidArgumentError(f"JSON cannot hold the output {name!r}: save it with -o FILE.npz")
    # Through its shortest text, so that a float32 does not gain nine digits.
    return (array if array.dtype.kind in "biu" else array.astype(str).astype(float)).tolist()


def predictions(results: Mapping[str, Array], count: int) -> list[Any]:
    for name, array in results.items():
        if array.shape[:1] != (count,):
            shape = list(array.shape)
            raise InvalidArgumentError(f'the output {name!r} is {shape}, not a row for each instance: use "inputs"')
    columns = [_to_json(name, array) for name, array in results.items()]
    return columns[0] if len(columns) == 1 else [dict(zip(results, row)) for row in zip(*columns)]


def answer(results: Mapping[str, Array], count: int | None) -> dict[str, Any]:
    if count is not None:
        return {"predictions": predictions(results, count)}
    columns = {name: _to_json(name, array) for name, array in results.items()}
    return {"outputs": next(iter(columns.values())) if len(columns) == 1 else columns}
