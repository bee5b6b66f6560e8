"""TF Serving's JSON: requests of `instances` or `inputs`, and answers of `predictions` or `outputs`."""

import base64
import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError

if TYPE_CHECKING:
    from tailrace.feeds.inputs import Inputs

Takes = Callable[[str], bool]


def parse_json(text: str | bytes, origin: str, one_line: bool = False) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"column {error.pos + 1}" if one_line else f"line {error.lineno}, column {error.colno}"
        advice = ""
        if error.msg == "Extra data" and not one_line and isinstance(text, str):
            advice = "; JSON Lines need a name that ends in .jsonl"
        raise InvalidArgumentError(f"{origin} is not valid JSON: {error.msg} at {place}{advice}") from None
    except (ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"{origin} is not JSON that can be read: {error}") from None


def _is_bytes(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"b64"}


def is_named(value: Any) -> bool:
    return isinstance(value, dict) and not _is_bytes(value)


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return value if {list, dict}.isdisjoint(map(type, value)) else [from_json(item) for item in value]
    if not _is_bytes(value):
        return value
    try:
        text = "".join(str.split(value["b64"]))
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except (ValueError, TypeError) as error:
        raise InvalidArgumentError(f"a b64 value is not Base64: {error}") from None


def _by_name(inputs: "Inputs", value: Any) -> dict[str, Any]:
    if is_named(value):
        return dict(value)
    names = list(inputs.named())
    if len(names) != 1:
        raise InvalidArgumentError(f"the inputs must come in an object with the keys {names}")
    return {names[0]: value}


def without_extras(values: dict[str, Any], takes: Takes) -> dict[str, Any]:
    """If all are extra they stay, for a message that gives the nearest names."""
    return {name: value for name, value in values.items() if takes(name)} or values


def feeds_of_instances(inputs: "Inputs", instances: Any) -> dict[str, Any]:
    """A feature may be left out, and a flat value feeds an input of shape [?, 1]."""
    if not isinstance(instances, list) or not instances:
        raise InvalidArgumentError("instances must be a list that is not empty")
    rows = [_by_name(inputs, instance) for instance in instances]
    names = dict.fromkeys(rows[0])
    for number, row in enumerate(rows):
        if row.keys() != names.keys():
            if not (row.keys() ^ rows[0].keys()) <= inputs.features.keys():
                raise InvalidArgumentError(f"instance {number} has the inputs {[*row]}, and the first has {[*rows[0]]}")
            names.update(dict.fromkeys(row))
    feeds = {}
    for name in names:
        column = feeds[name] = [from_json(row.get(name)) for row in rows]
        if name in inputs.columns_of_one and not isinstance(column[0], list):
            feeds[name] = [[value] for value in column]
    return feeds


def feeds_of_request(inputs: "Inputs", request: Any, origin: str, takes: Takes) -> tuple[dict[str, Any], int | None]:
    """The feeds, and the number of instances if the request has that form."""
    if not isinstance(request, dict) or len(request.keys() & {"instances", "inputs"}) != 1:
        raise InvalidArgumentError(f'{origin} must be a JSON object with either "instances" or "inputs"')
    try:
        if "instances" in request:
            return feeds_of_instances(inputs, request["instances"]), len(request["instances"])
        columns = without_extras(_by_name(inputs, request["inputs"]), takes)
        return {name: from_json(column) for name, column in columns.items()}, None
    except (InvalidArgumentError, RecursionError) as error:
        raise InvalidArgumentError(f"{origin}: {error}") from None


def string_to_json(item: bytes, is_binary: bool = False) -> Any:
    text = item.decode(errors="replace")
    return {"b64": base64.b64encode(item).decode()} if is_binary or text.encode() != item else text


def to_json(name: str, array: Array) -> Any:
    if array.dtype.hasobject:
        items = [string_to_json(item, name.endswith("_bytes")) for item in array.flat]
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
    columns = [to_json(name, array) for name, array in results.items()]
    return columns[0] if len(columns) == 1 else [dict(zip(results, row)) for row in zip(*columns)]


def answer(results: Mapping[str, Array], count: int | None) -> dict[str, Any]:
    if count is not None:
        return {"predictions": predictions(results, count)}
    columns = {name: to_json(name, array) for name, array in results.items()}
    return {"outputs": next(iter(columns.values())) if len(columns) == 1 else columns}
