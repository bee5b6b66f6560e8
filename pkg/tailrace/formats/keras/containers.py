"""Finds a Keras model's config, version, weights and assets in each kind of file."""

import json
import re
from functools import partial
from typing import Any, NamedTuple

from tailrace.errors import InvalidArgumentError, LimitError, ModelFormatError
from tailrace.formats.definitions import ModelSource, WeightsFile
from tailrace.formats.files import MemoryFiles, ModelFiles, beside
from tailrace.formats.json_files import parse_json, read_json
from tailrace.formats.keras import binding, hdf5
from tailrace.formats.keras.architecture import Version
from tailrace.formats.keras.binding import MisfitError, Pairs, Stored
from tailrace.formats.keras.dialects import state_what_the_writer_implies
from tailrace.formats.keras.owners import Owner
from tailrace.formats.keras.weights import Binder, binder_of, read_weights_file
from tailrace.formats.recognition import KERAS_JSON, MOST_CONFIG_BYTES, format_of
from tailrace.formats.search import own_weights
from tailrace.formats.tfjs.values import expect, field, items
from tailrace.formats.tfjs.weights import read_weights

Json = dict[str, Any]
_LATEST = (3, 16)


class Contents(NamedTuple):
    format: str
    config: Json
    writer: str  # Keras's version, as the file states it
    bind: Binder
    assets: ModelFiles = MemoryFiles({})
    asset_folder: str = "assets"

    @property
    def version(self) -> Version:
        return _version(self.writer)


def _version(writer: str) -> Version:
    """TF.js states its own version, and writes as Keras 2.2 did."""
    if found := re.match(r"([0-9]{1,4})\.([0-9]{1,4})", writer):
        return int(found[1]), int(found[2])
    return _LATEST if writer == "3" else (2, 2)


def read_contents(source: ModelSource) -> Contents:
    contents = _read(source)
    state_what_the_writer_implies(contents.config, contents.writer)
    return contents


def _read(source: ModelSource) -> Contents:
    files, name = source.files, source.name
    if format_of(files, name) is not KERAS_JSON:
        return _h5(source)
    stated = read_json(files, name, min(source.limits.max_bytes, MOST_CONFIG_BYTES))
    if "class_name" in stated or "model_config" in stated:
        return _architecture(source, stated)
    return _tfjs(source, stated)


def _writer(source: ModelSource, stated: Any, config: Json) -> str:
    """Keras 3's architecture JSON states no version. Unlike tf_keras, it has `module` but no `batch_input_shape`."""
    writer = str(stated or ("3" if "module" in config and '"batch_input_shape"' not in json.dumps(config) else "2"))
    if _version(writer) < (2, 0):
        raise ModelFormatError(
            f"{source.files.describe(source.name)} was written by Keras {writer!r}: "
            "load it in Keras 2.2, and save it again"
        )
    return writer


def _h5(source: ModelSource) -> Contents:
    with hdf5.opened(source.files, source.name) as file:
        text = file.text("model_config")
        if text is None:
            raise ModelFormatError(
                f"{file.origin} holds no architecture, so at most weights: open the JSON of model.to_json() with "
                "checkpoint= this file, or save the whole model with model.save()"
            )
        if len(text) > MOST_CONFIG_BYTES:
            raise LimitError(f"{file.origin} has a config of more than {MOST_CONFIG_BYTES:,} bytes")
        try:
            config = expect(parse_json(text), dict, "it")
        except (ValueError, RecursionError) as error:
            raise ModelFormatError(f"{file.origin}: its model_config is not valid ({error}): save it again") from None
        writer = _writer(source, file.text("keras_version"), config)
        if source.checkpoint is None:
            bind = binder_of(file, hdf5.Budget(source.limits.max_bytes), _version(writer) < (3, 0))
            return Contents("keras-h5", config, writer, partial(_naming_misfits, bind, source, file.origin))
    return Contents("keras-h5", config, writer, _weights_apart(source, source.checkpoint, writer))


def _architecture(source: ModelSource, stated: Json) -> Contents:
    """Alone, or as the config of a .keras file."""
    files, name = source.files, source.name
    config = field(stated, "model_config", dict) or stated
    version = stated.get("keras_version")
    own = own_weights(files, name)
    is_packed = own is not None or (name.endswith("config.json") and files.exists(beside(name, "metadata.json")))
    if is_packed and files.exists(beside(name, "metadata.json")):
        metadata = read_json(files, beside(name, "metadata.json"), MOST_CONFIG_BYTES)
        version = metadata.get("keras_version", version) if isinstance(metadata, dict) else version
    writer = _writer(source, version, config)
    weights = source.checkpoint or (None if own is None else WeightsFile(files, own))
    bind = partial(_without_weights, source) if weights is None else _weights_apart(source, weights, writer)
    return Contents("keras" if is_packed else "keras-json", config, writer, bind, files, beside(name, "assets"))


def _tfjs(source: ModelSource, model: Json) -> Contents:
    origin = source.files.describe(source.name)
    if source.checkpoint is not None:
        raise InvalidArgumentError(f"{origin} is a TF.js layers model, which takes no `checkpoint`")
    topology = field(model, "modelTopology", dict)
    config = field(topology, "model_config", dict) or topology
    if "class_name" not in config:
        raise ModelFormatError(f"{origin} is a TF.js layers model without layers in its modelTopology: save it again")
    listed = read_weights(source.files, source.name, items(model, "weightsManifest", dict))
    bind = partial(binding.by_name, weights=[Stored(name, each.tensor) for name, each in listed.items()])
    writer = _writer(source, topology.get("keras_version"), config)
    return Contents("tfjs-layers-model", config, writer, partial(_naming_misfits, bind, source, origin))


def _weights_apart(source: ModelSource, weights: WeightsFile, writer: str) -> Binder:
    bind = read_weights_file(*weights, source.limits.max_bytes, _version(writer) < (3, 0))
    if weights.files is not source.files:
        weights.files.release()
    return partial(_naming_misfits, bind, source, weights.files.describe(weights.name))


def _naming_misfits(bind: Binder, source: ModelSource, weights: str, model: Owner) -> Pairs:
    origin = source.files.describe(source.name)
    try:
        yield from bind(model)
    except MisfitError as error:
        if weights == origin:
            raise ModelFormatError(f"{origin}: {error}: save the model again") from None
        raise ModelFormatError(
            f"the weights in {weights} do not fit {origin}: {error}: use the weights that were saved from this model"
        ) from None


def _without_weights(source: ModelSource, model: Owner) -> Pairs:
    for owner in model.walk():
        if owner.slots:
            raise ModelFormatError(
                f"{source.files.describe(source.name)} holds only an architecture, and the layer {owner.title!r} "
                "needs weights: pass their .h5 file as `checkpoint`"
            )
    return iter(())
