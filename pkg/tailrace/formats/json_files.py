"""JSON in a model's files."""

import json
from typing import Any

from tailrace.errors import LimitError
from tailrace.formats.files import ModelFiles
from tailrace.formats.foreign import refuse_unparsed


def parse_json(data: str | bytes) -> Any:
    """`json.dump(model.to_json(), file)` is a common slip, which leaves the JSON within a string."""
    value = json.loads(data)
    return json.loads(value) if isinstance(value, str) else value


def read_json(files: ModelFiles, name: str, max_bytes: int) -> Any:
    size = files.size(name)
    if size > max_bytes:
        raise LimitError(f"{files.describe(name)} has {size:,} bytes, and the limit for it is {max_bytes:,}")
    try:
        return parse_json(files.read(name))
    except (ValueError, RecursionError) as error:
        refuse_unparsed(files, name, f"is not valid JSON, or is cut short ({error})", is_json=True)
