"""Classify and Regress: tf.Examples in, and labels with scores or one number for each out."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.feeds.features import Feature
from tailrace.formats.proto.messages import message_class
from tailrace.serving.codec import from_json
from tailrace.serving.servable import Work
from tailrace.signature import Signature

# Takes the results and the number of Examples.
Reader = Callable[[Mapping[str, Array], int], Any]


def example_from_json(value: Any, features: Mapping[str, Feature]) -> bytes:
    """Whole numbers are floats where the model wants those, since JavaScript writes 2.0 as 2."""
    if not isinstance(value, dict):
        raise InvalidArgumentError("an example must be a JSON object")
    example = message_class("Example")()
    for name, given in value.items():
        items = from_json(given if isinstance(given, list) else [given])
        kinds = set(map(type, items))
        wants_floats = float in kinds or (name in features and features[name].dtype.kind == "f")
        try:
            feature = example.features.feature.add(key=name).value
            if kinds and kinds <= {str, bytes}:
                feature.bytes_list.value.extend(item.encode() if isinstance(item, str) else item for item in items)
            elif not kinds <= {bool, int, float}:
                raise ValueError("its values must be all numbers or all strings")
            elif wants_floats:
                feature.float_list.value.extend(map(float, items))
            else:
                feature.int64_list.value.extend(map(int, items))
        except (ValueError, OverflowError) as error:
            raise InvalidArgumentError(f"the feature {name!r} is not valid: {error}") from None
    return bytes(example.SerializeToString())


def examples_work(
    signature: Signature, examples: list[bytes], context: bytes, most_bytes: int, read: Reader, finish: Any
) -> Work:
    """One message after another is their union, in which the later one's features count."""
    if not examples:
        raise InvalidArgumentError("Input is empty.")
    if len(context) * len(examples) > most_bytes:
        raise InvalidArgumentError(f"the examples have over {most_bytes:,} bytes, once each has the context")
    specs = list(signature.inputs.items())
    if len(specs) != 1 or not specs[0][1].dtype.hasobject:
        raise InvalidArgumentError(f"the signature {signature.name!r} does not take one input of serialised examples")
    feeds = {specs[0][0]: np.array([context + example for example in examples], object)}
    return Work(signature, feeds, partial(_finish, read, len(examples), finish))


def _finish(read: Reader, count: int, finish: Any, results: Mapping[str, Array]) -> Any:
    return finish(read(results, count))


def read_classes(results: Mapping[str, Array], count: int) -> tuple[list[list[str]], Array]:
    """Labels and scores, with a row for each Example. A signature may lack either."""
    found = {name: results[name] for name in ("classes", "scores") if name in results}
    if not found:
        raise InvalidArgumentError(f"to classify, a signature needs the output classes or scores, not {list(results)}")
    shape = next(iter(found.values())).shape
    for name, array in found.items():
        if array.shape != shape or len(shape) != 2 or shape[0] != count or array.dtype.hasobject != (name == "classes"):
            raise InvalidArgumentError(
                f"classes must be strings and scores numbers, each [{count}, classes], "
                f"but {name} is {array.dtype}{list(array.shape)}"
            )
    classes = found.get("classes", np.full(shape, b"", object))
    labels = [[label.decode(errors="replace") for label in row] for row in classes.tolist()]
    return labels, found.get("scores", np.zeros(shape)).astype(np.float32)


def read_values(results: Mapping[str, Array], count: int) -> Array:
    values = results.get("outputs")
    if values is None or values.shape not in ((count,), (count, 1)) or values.dtype.hasobject:
        raise InvalidArgumentError("to regress, a signature needs the output 'outputs', with a number for each example")
    return values.reshape(count).astype(np.float32)
