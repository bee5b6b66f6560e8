"""Read a MetaGraph, from a SavedModel or from a .meta file: a graph, with how to restore, start and call it."""

import posixpath
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from google.protobuf.message import DecodeError

from tailrace.dtypes import CODES, Array, TensorSpec, numpy_dtype
from tailrace.errors import InvalidArgumentError, ModelFormatError
from tailrace.formats.definitions import GraphDef, ModelDef, ModelSource, Port, SignatureDef, StartupRun
from tailrace.formats.files import beside
from tailrace.formats.foreign import refuse_unparsed
from tailrace.formats.graph_def import constants_of
from tailrace.formats.implied import VARIABLE_OPS, serving_signature
from tailrace.formats.nodes import DEFAULT_SIGNATURE, node_name, type_name
from tailrace.formats.proto.graph import convert_graph, convert_shape
from tailrace.formats.proto.messages import as_dict, message_class, read_graph_message
from tailrace.formats.restoring import saved_variables, with_saver

if TYPE_CHECKING:
    from tailrace.formats.checkpoint.reader import Checkpoint
    from tailrace.formats.objects.graph import ObjectGraph

_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "table_initializer")


def read(request: ModelSource) -> ModelDef:
    files, origin, is_meta = request.files, request.files.describe(request.name), request.name.lower().endswith(".meta")
    message, contents = read_graph_message("MetaGraphDef" if is_meta else "SavedModel", files, request.name)
    meta = message if is_meta else _tagged(message.meta_graphs, request)
    if not meta.graph_def.node:
        refuse_unparsed(files, request.name, "is not a TensorFlow model: it has no nodes")
    graph = convert_graph(meta.graph_def, contents, origin, meta.meta_info_def.stripped_op_list.op)
    checkpoint = _checkpoint(request, meta, is_meta)
    listed_assets = list(_assets(request, meta))
    assets, startup = dict(listed_assets), []
    if checkpoint is not None and not meta.saver_def.restore_op_name:
        graph, restore = with_saver(graph, saved_variables(meta, graph, origin), checkpoint.prefix)
        startup.append(restore)
    elif checkpoint is not None:
        feeds = {meta.saver_def.filename_tensor_name: _text(checkpoint.prefix), **assets}
        startup.append(StartupRun((node_name(meta.saver_def.restore_op_name),), feeds))
    if targets := _init_ops(meta, is_meta):
        startup.append(StartupRun(targets, assets))
    signatures = {
        name: SignatureDef(_ports(signature.inputs), _ports(signature.outputs))
        for name, signature in sorted(as_dict(meta.signature_def).items())
        if not name.startswith("__saved_model_")
    }
    metadata = {
        "format": "meta-graph" if is_meta else "saved-model",
        "producer": f"TensorFlow {meta.meta_info_def.tensorflow_version or 'of an unknown version'}",
        "tags": sorted(meta.meta_info_def.tags),
    }
    return ModelDef(
        origin=origin,
        graph=graph,
        signatures=signatures or ({DEFAULT_SIGNATURE: _serving_part(meta.graph_def, graph)} if is_meta else {}),
        metadata=metadata,
        weights={} if checkpoint else constants_of(meta.graph_def, graph, origin),
        startup=startup,
        checkpoint=checkpoint,
        objects=None if is_meta else cache(partial(_objects, meta, graph, [path for _, path in listed_assets], origin)),
        main_signature="default" if _is_hub_module(request) else None,
        method_names={entry.key: entry.value.method_name for entry in meta.signature_def},
    )


def _objects(meta: Any, graph: GraphDef, assets: list[Array], origin: str) -> "ObjectGraph":
    from tailrace.formats.objects import v1, v2

    if meta.packed_object_graph or meta.HasField("object_graph_def"):
        return v2.read_objects(meta, graph, assets, origin)
    return v1.read_objects(meta, graph, origin)


def _is_hub_module(request: ModelSource) -> bool:
    marker = beside(request.name, "tfhub_module.pb")
    if not request.files.exists(marker):
        return False
    request.files.size(marker)  # it is part of the model
    return True


def _text(path: str) -> Array:
    return np.array(path.encode(errors="surrogateescape"), object)


def _tagged(graphs: Any, request: ModelSource) -> Any:
    if not graphs:
        refuse_unparsed(request.files, request.name, "is not a SavedModel: it has no graph")
    tags = request.tags
    if tags is None:
        if len(graphs) == 1:
            return graphs[0]
        tags = frozenset() if _is_hub_module(request) else frozenset(["serve"])
    for meta in graphs:
        if set(meta.meta_info_def.tags) == tags:
            return meta
    offered = " or ".join(str(sorted(meta.meta_info_def.tags)) for meta in graphs)
    origin = request.files.describe(request.name)
    raise InvalidArgumentError(f"{origin} has no graph with the tags {sorted(tags)}: pass tags={offered}")


def _checkpoint(request: ModelSource, meta: Any, is_meta: bool) -> "Checkpoint | None":
    from tailrace.formats.checkpoint.locate import find, locate
    from tailrace.formats.checkpoint.reader import Checkpoint

    files = request.files
    has_saver = bool(meta.saver_def.restore_op_name)
    if not has_saver and not any(node.op in VARIABLE_OPS for node in meta.graph_def.node):
        if request.checkpoint is not None:
            raise InvalidArgumentError(f"{files.describe(request.name)} has no saver, so it takes no `checkpoint`")
        return None
    if request.checkpoint is not None:
        return Checkpoint(locate(request.checkpoint))
    prefix = request.name[: -len(".meta")] if is_meta else beside(request.name, "variables/variables")
    has_folder = is_meta or beside(request.name, "variables") + "/" in files.list(posixpath.dirname(request.name))
    if location := find(files, prefix) if has_folder or files.exists(f"{prefix}.index") else None:
        return Checkpoint(location)
    needs_one = has_saver or _is_hub_module(request)  # without a saver, the init op may set the variables
    if needs_one and any(node.op in VARIABLE_OPS for node in meta.graph_def.node):
        advice = ", or pass its place as `checkpoint`" * is_meta
        raise ModelFormatError(f"{files.describe(prefix)}.index is missing: the model needs its checkpoint{advice}")
    return None


def _assets(request: ModelSource, meta: Any) -> Iterator[tuple[str, Array]]:
    assets, collected = list(meta.asset_file_def), as_dict(meta.collection_def).get("saved_model_assets")
    try:
        for packed in collected.any_list.value if collected and not assets else ():
            assets.append(message_class("AssetFileDef").FromString(packed.value))
    except DecodeError as error:
        raise ModelFormatError(f"{request.files.describe(request.name)} has a malformed list of assets") from error
    for asset in assets:
        name = beside(request.name, f"assets/{asset.filename}")
        if request.files.exists(name):
            request.files.size(name)  # it is part of the model, even if only a later call reads it
        yield asset.tensor_info.name, _text(request.files.path_for_graph(name))


def _init_ops(meta: Any, is_meta: bool) -> tuple[str, ...]:
    signatures, collections = as_dict(meta.signature_def), as_dict(meta.collection_def)
    if _INIT_SIGNATURE in signatures:
        return tuple(node_name(entry.value.name) for entry in signatures[_INIT_SIGNATURE].outputs)
    for name in _INIT_COLLECTIONS[-1:] if is_meta else _INIT_COLLECTIONS:
        if name in collections:
            return tuple(map(node_name, collections[name].node_list.value))
    return ()


def _ports(entries: Any) -> Mapping[str, Port]:
    """A sparse or ragged tensor becomes one port for each of its components."""
    return dict(port for key, info in sorted(as_dict(entries).items()) for port in _components(key, info))


def _components(key: str, info: Any) -> Iterator[tuple[str, Port]]:
    if info.HasField("coo_sparse"):
        for part in ("indices", "values", "dense_shape"):
            yield f"{key}/{part}", Port(getattr(info.coo_sparse, f"{part}_tensor_name"))
    elif info.HasField("composite_tensor"):
        for position, component in enumerate(info.composite_tensor.components):
            yield from _components(f"{key}/{position}", component)
    else:
        dtype, shape = (
            type_name(info.dtype),
            convert_shape(info.tensor_shape) if info.HasField("tensor_shape") else None,
        )
        yield (
            key,
            Port(info.name, TensorSpec(numpy_dtype(dtype), shape)) if dtype in CODES else Port(info.name, None, dtype),
        )


def _serving_part(message: Any, graph: GraphDef) -> SignatureDef:
    ops, inputs = {node.name: node.op for node in message.node}, {node.name: node.input for node in message.node}
    return serving_signature(graph, ops, inputs)
