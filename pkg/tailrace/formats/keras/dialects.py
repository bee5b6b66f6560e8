"""Turns the config of any Keras into one architecture."""

import re
from typing import Any

import numpy as np

from tailrace.dtypes import numpy_dtype
from tailrace.formats.keras.architecture import Arguments, LayerSpec, Link, Policy, Version, Wiring, leaves
from tailrace.formats.keras.table import LAYERS

Json = dict[str, Any]
_MODELS = ("Model", "Functional", "Sequential")
_OWN_MODULES = re.compile(r"(tf_keras|keras|tensorflow\.python\.keras)(\.|$)")
# Earlier names of config keys, by class.
_RENAMED = {
    "CategoryEncoding": {"max_tokens": "num_tokens"},
    "Discretization": {"bins": "bin_boundaries"},
    "IntegerLookup": {"max_values": "max_tokens", "mask_value": "mask_token", "oov_value": "oov_token"},
    "InputLayer": {"batch_input_shape": "batch_shape"},
    "LeakyReLU": {"alpha": "negative_slope"},
}
_WITHOUT_HALF_PIXELS = re.compile(r"2\.[0-3]\.\d+$|tfjs")
_HOLDS_LAYERS = ("layer", "backward_layer", "cell", "cells", "layers", "activation")


def read_architecture(entry: Json, version: Version) -> LayerSpec:
    spec = _layer(entry, version)
    if spec.wiring is None:
        raise ValueError(
            f"its model is of the class {spec.kind!r}, whose layers are joined by Python code that the file does not "
            "hold: call model.export(folder) in Keras, and open that SavedModel"
        )
    return spec


def state_what_the_writer_implies(entry: Any, writer: str) -> None:
    """Bilinear upsampling has no half-pixel centres in TF.js, nor in Keras before it joined TensorFlow."""
    if not isinstance(entry, dict) or not _WITHOUT_HALF_PIXELS.match(writer):
        return
    config = entry.get("config")
    if isinstance(config, dict):
        if entry.get("class_name") == "UpSampling2D" and config.get("interpolation") == "bilinear":
            config["half_pixel_centers"] = False
        config = config.get("layers") or [config.get("layer")]
    for inner in config if isinstance(config, list) else ():
        state_what_the_writer_implies(inner, writer)


def _layer(entry: Json, version: Version) -> LayerSpec:
    try:
        return _read_layer(entry, version)
    except (AttributeError, LookupError, TypeError) as error:
        holders = (entry, entry.get("config")) if isinstance(entry, dict) else ()
        name = next((each["name"] for each in holders if isinstance(each, dict) and "name" in each), None)
        layer = "a layer" if name is None else f"the layer {name!r}"
        raise ValueError(f"the config of {layer} cannot be read ({type(error).__name__}: {error})") from error


def _read_layer(entry: Json, version: Version) -> LayerSpec:
    kind = entry["class_name"]
    stated = entry["config"]
    stated = {"layers": stated} if isinstance(stated, list) else dict(stated)  # an early Sequential is only its list
    own_name = stated.pop("name", None)
    name = entry.get("name") or own_name or kind.lower()
    if not isinstance(name, str) or not isinstance(kind, str):
        raise TypeError("its name and its class must be text")
    trainable = stated.pop("trainable", True) is not False
    calls = [_call(call) for call in entry.get("inbound_nodes") or ()]
    if kind in _MODELS or ("input_layers" in stated and "layers" in stated):
        wiring = _graph(stated, version) if "input_layers" in stated else _sequence(name, entry, stated, version)
        return LayerSpec(name, kind, {}, Policy(), trainable, calls, wiring)
    module = entry.get("module") or "keras"
    is_own = bool(_OWN_MODULES.match(module))
    # An .h5 file states no module. There, only a layer is `trainable`, though not every layer says so.
    may_be_op = version >= (3, 0) and "module" not in entry and "trainable" not in entry["config"]
    if module.startswith("keras.src.ops") or (may_be_op and f"ops.{kind}" in LAYERS):
        return LayerSpec(name, f"ops.{kind}", _plain(stated), calls=calls, stated=entry["config"])
    policy = _policy(stated.pop("dtype", None))
    renamed = _RENAMED.get(kind, {})
    config = {renamed.get(key, key): _setting(key, value, version) for key, value in stated.items()}
    return LayerSpec(name, kind, config, policy, trainable, calls, None, not is_own, _built_for(entry), entry["config"])


def _built_for(entry: Json) -> Any:
    noted = entry.get("build_config") or {}
    return _plain(noted.get("input_shape") or next(iter((noted.get("shapes_dict") or {}).values()), None))


def _setting(key: str, value: Any, version: Version) -> Any:
    if key not in _HOLDS_LAYERS:
        return _plain(value)
    if isinstance(value, list):
        return [_setting(key, item, version) for item in value]
    if isinstance(value, dict) and isinstance(value.get("config"), dict):
        return _layer(value, version)
    return value


def _policy(stated: Any) -> Policy:
    if isinstance(stated, dict):
        config = stated["config"]
        if "policy_map" in config:
            if config["policy_map"]:
                raise ValueError("a layer has a DTypePolicyMap in the place of its own policy, which is not supported")
            return _policy(config.get("default_policy"))
        stated = f"{config['mode']}_from_{config['source_name']}" if "mode" in config else config["name"]
    quantization, _, name = (stated or "float32").rpartition("_from_")
    compute = name.removeprefix("mixed_")
    return Policy(compute, compute if compute == name else "float32", quantization or None)


def _plain(value: Any) -> Any:
    """What JSON has no form for is a dict with a class name."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    config: Any = value.get("config")
    match value.get("class_name"):
        case "__keras_tensor__":
            return _link(config["keras_history"], _plain(config.get("shape")), config.get("dtype"))
        case "__tuple__":
            return _plain(value["items"] if "items" in value else value["config"]["value"])
        case "TensorShape":
            return value["items"]
        case "__numpy__" | "__tensor__":
            is_text = value["config"]["dtype"].startswith(("str", "bytes", "object"))
            return np.array(
                _plain(value["config"]["value"]), object if is_text else numpy_dtype(value["config"]["dtype"])
            )
        case "__bytes__":
            return value["config"]["value"].encode()
        case "__slice__":
            return slice(*(_plain(value["config"][part]) for part in ("start", "stop", "step")))
        case "__ellipsis__":
            return Ellipsis
    if config is None and value.keys() == {"start", "stop", "step"}:
        return slice(*(_plain(value[part]) for part in ("start", "stop", "step")))
    return {key: _plain(item) for key, item in value.items()}


def _link(history: list[Any], shape: Any = None, dtype: str | None = None) -> Link:
    layer, call, output = history[:3]
    if not isinstance(layer, str) or not all(type(number) is int and number >= 0 for number in (call, output)):
        raise TypeError(f"{history[:3]!r} is not a layer, a call and an output")
    return Link(layer, call, output, shape, dtype)


def _is_triple(value: Any) -> bool:
    return isinstance(value, list) and len(value) in (3, 4) and isinstance(value[0], str) and type(value[1]) is int


def _links(value: Any, found_kwargs: Json | None = None) -> Any:
    """With a Link for each `[layer, call, output]`. In a call of Keras 2, the keywords follow as a fourth item."""
    if _is_triple(value):
        if len(value) == 4 and found_kwargs is not None:
            found_kwargs.update(_links(value[3]))
        return _plain(value[2]) if value[0] == "_CONSTANT_VALUE" else _link(value)
    if isinstance(value, list):
        return [_links(item, found_kwargs) for item in value]
    if not isinstance(value, dict) or "class_name" in value:
        return _plain(value)
    return _plain({key: _links(item, found_kwargs) for key, item in value.items()})


def _call(stated: Any) -> Arguments:
    if isinstance(stated, dict) and "args" in stated:
        return Arguments(_plain(stated["args"]), _plain(stated.get("kwargs", {})))
    kwargs: Json = {}
    first = _links(stated, kwargs)
    if not _is_triple(stated) and isinstance(first, list) and len(first) == 1:
        (first,) = first
    return Arguments([first], kwargs)


def _graph(config: Json, version: Version) -> Wiring:
    layers = [_layer(entry, version) for entry in config["layers"]]
    wiring = Wiring(layers, _links(config["input_layers"]), _links(config["output_layers"]))
    names = _distinct_names(layers)
    for link in leaves([wiring.inputs, wiring.outputs]):
        if not isinstance(link, Link) or link.layer not in names:
            raise ValueError(f"the model's inputs and outputs must be its layers, and {_named(link)} is none")
    _count_calls_from_zero(wiring, version)
    return wiring


def _named(link: Any) -> str:
    return repr(link.layer if isinstance(link, Link) else link)


def _distinct_names(layers: list[LayerSpec]) -> set[str]:
    names: set[str] = set()
    for layer in layers:
        if layer.name in names:
            raise ValueError(f"two layers of one model are called {layer.name!r}")
        names.add(layer.name)
    return names


def _count_calls_from_zero(wiring: Wiring, version: Version) -> None:
    """Keras counts the making of a nested model as its first call, in some places."""
    inner = [leaf for layer in wiring.layers for call in layer.calls for leaf in leaves([call.args, dict(call.kwargs)])]
    links = [link for link in (*inner, *leaves(wiring.outputs)) if isinstance(link, Link)]
    nested = {layer.name: layer for layer in wiring.layers if layer.wiring is not None}
    if version < (3, 0):
        late = set(nested).difference(link.layer for link in links if link.call == 0)
        shifted = [link for link in links if link.layer in late]
    else:
        late = {name for name, layer in nested.items() if layer.kind != "Sequential"}
        shifted = [link for link in leaves(wiring.outputs) if link.layer in late and link.call]
    for link in shifted:
        link.call -= 1


def _sequence(name: str, entry: Json, config: Json, version: Version) -> Wiring:
    layers = [_layer(item, version) for item in config["layers"]]
    for position, (layer, item) in enumerate(zip(layers, config["layers"])):
        if "name" not in item and "name" not in item["config"]:  # a nested Sequential of early Keras
            layers[position] = layer._replace(name=f"{layer.name}_{position}")
    if not layers:
        raise ValueError(f"the model {name!r} has no layers")
    if layers[0].kind != "InputLayer":
        built = config.get("build_input_shape") or (entry.get("build_config") or {}).get("input_shape")
        layers.insert(0, _implied_input(layers[0], _plain(built)))
    elif version >= (3, 0) and layers[0].config.get("batch_shape"):
        # A Sequential that a call built has noted that batch's size, and still takes any other.
        layers[0].config["batch_shape"][0] = None
    # A layer that stands in the list twice is one layer with two calls.
    distinct = {layers[0].name: layers[0]}
    last = Link(layers[0].name, 0, 0)
    for layer in layers[1:]:
        earlier = distinct.get(layer.name, layer._replace(calls=[]))
        if earlier.kind != layer.kind or earlier.stated != layer.stated:
            raise ValueError(f"two layers of one model are called {layer.name!r}")
        distinct[layer.name] = earlier._replace(calls=[*earlier.calls, Arguments([last], {})])
        last = Link(layer.name, len(earlier.calls), 0)
    return Wiring(list(distinct.values()), Link(layers[0].name, 0, 0), last)


def _implied_input(first: LayerSpec, built: Any) -> LayerSpec:
    if first.wiring is not None:
        inner = first.wiring.layers[0]
        return inner._replace(name=f"{first.name}_input")
    shape = first.config.get("batch_input_shape") or built
    policy = Policy(first.policy.variable, first.policy.variable)
    return LayerSpec(f"{first.name}_input", "InputLayer", {"batch_shape": shape, "is_implied": True}, policy)
