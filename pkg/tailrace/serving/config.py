"""TensorFlow Serving's files of settings, which are protobuf's text form."""

from pathlib import Path
from typing import Any

from google.protobuf import text_format

from tailrace.errors import InvalidArgumentError
from tailrace.formats.proto.messages import as_dict, serving_message_class
from tailrace.serving.settings import Batching, Versions


def _read(kind: str, path: str) -> Any:
    try:
        return text_format.Parse(Path(path).read_text("utf-8-sig"), serving_message_class(kind)())
    except (text_format.Error, UnicodeError, RecursionError) as error:
        raise InvalidArgumentError(f"{path} cannot be read as a {kind}: {error}") from None


def read_models(path: str) -> dict[str, Versions]:
    models = {}
    for model in _read("ModelServerConfig", path).model_config_list.config:
        if model.name in models or not model.base_path:
            raise InvalidArgumentError(f"{path}: the model {model.name!r} must come once, with a base_path")
        if model.model_platform not in ("", "tensorflow"):
            raise InvalidArgumentError(f"{path}: the platform {model.model_platform!r} is not supported")
        policy = model.model_version_policy
        latest = None if policy.HasField("all") else policy.latest.num_versions or 1
        only = list(policy.specific.versions) if policy.HasField("specific") else None
        models[model.name] = Versions(model.base_path, latest, only, as_dict(model.version_labels))
    if not models:
        raise InvalidArgumentError(f"{path} lists no model")
    return models


def read_batching(path: str) -> Batching:
    """Batches are never padded, and a large request runs whole, so the other fields change nothing."""
    parameters = _read("BatchingParameters", path)

    def number(name: str, default: Any) -> Any:
        return getattr(parameters, name).value if parameters.HasField(name) else default

    return Batching(
        max_rows=number("max_execution_batch_size", number("max_batch_size", Batching().max_rows)),
        wait_seconds=number("batch_timeout_micros", 0) / 1e6,
        max_batches=number("max_enqueued_batches", None),
        threads=number("num_batch_threads", None),
    )
