"""Write checkpoints and SavedModels in tests, without TensorFlow."""

import struct

import cramjam
import numpy as np
from google.protobuf import text_format

from tailrace import TensorSlice
from tailrace.dtypes import CODES, dtype_name
from tailrace.formats.checkpoint.parts import slice_key
from tailrace.formats.checkpoint.table import extend_crc, masked
from tailrace.formats.proto.messages import message_class
from tailrace.formats.tensors import value_field


def varints(*numbers):
    out = bytearray()
    for number in numbers:
        while number > 127:
            out.append(number & 127 | 128)
            number >>= 7
        out.append(number)
    return bytes(out)


def checksum(data):
    return struct.pack("<I", masked(extend_crc(0, data)))


def table(entries, snappy=False):
    """Three entries to a block."""
    out, index, items = bytearray(), [], sorted(entries.items())

    def block(pairs):
        data = b"".join(varints(0, len(key), len(value)) + key + value for key, value in pairs) + struct.pack(
            "<II", 0, 1
        )
        data = bytes(cramjam.snappy.compress_raw(data)) + b"\1" if snappy else data + b"\0"
        handle = varints(len(out), len(data) - 1)
        out.extend(data + checksum(data))
        return handle

    for start in range(0, len(items), 3):
        index.append((items[start : start + 3][-1][0], block(items[start : start + 3])))
    footer = (block([]) + block(index)).ljust(40, b"\0")
    return bytes(out) + footer + struct.pack("<Q", 0xDB4775248B80FB57)


def encoded(kind, **fields):
    return message_class(kind)(**fields).SerializeToString()


def _shape(array):
    return {"dim": [{"size": size} for size in array.shape]}


def _extents(part):
    return {"extent": [{"start": pair[0], "length": pair[1]} if pair else {} for pair in part.extents]}


def write_v2(prefix, variables, partitions=None, shards=1, snappy=False):
    """`partitions` has the texts of the stored slices of some variables. Tensors go to the shards in turn."""
    entries, data = {b"": encoded("BundleHeaderProto", num_shards=shards)}, [bytearray() for _ in range(shards)]

    def store(key, array):
        raw = summed = array.tobytes()
        if array.dtype.hasobject:
            sizes = np.array([len(item) for item in array.flat], "<u4")
            tail = checksum(sizes.tobytes()) + b"".join(array.flat)
            raw, summed = varints(*sizes.tolist()) + tail, sizes.tobytes() + tail
        shard, about = len(entries) % shards, {"dtype": CODES[dtype_name(array.dtype)], "shape": _shape(array)}
        place = {"shard_id": shard, "offset": len(data[shard]), "size": len(raw)}
        entries[key] = encoded("BundleEntryProto", crc32c=masked(extend_crc(0, summed)), **about, **place)
        data[shard] += raw

    for name, array in variables.items():
        parts = [TensorSlice(text) for text in (partitions or {}).get(name, ())]
        for part in parts:
            store(slice_key(name, part), array[part.bounds(array.shape)])
        if parts:
            about = {"dtype": CODES[dtype_name(array.dtype)], "shape": _shape(array)}
            entries[name.encode()] = encoded("BundleEntryProto", slices=map(_extents, parts), **about)
        else:
            store(name.encode(), array)
    prefix.parent.mkdir(exist_ok=True)
    prefix.with_name(f"{prefix.name}.index").write_bytes(table(entries, snappy))
    for shard, contents in enumerate(data):
        prefix.with_name(f"{prefix.name}.data-{shard:05}-of-{shards:05}").write_bytes(contents)


def write_v1(prefix, variables, partitions=None, shards=1, snappy=False):
    stored = [
        (name, array, TensorSlice(text))
        for name, array in variables.items()
        for text in (partitions or {}).get(name, [":".join("-" * array.ndim)])
    ]
    for shard in range(shards):
        entries, listed = {}, []
        for name, array, part in stored[shard::shards]:
            dtype, values = dtype_name(array.dtype), array[(*part.bounds(array.shape), ...)].ravel().tolist()
            listed.append({"name": name, "shape": _shape(array), "type": CODES[dtype], "slice": [_extents(part)]})
            entries[slice_key(name, part)] = encoded("SavedTensorSlices", data={"data": {value_field(dtype): values}})
        entries[b""] = encoded("SavedTensorSlices", meta={"tensor": listed})
        ending = f"-{shard:05}-of-{shards:05}" * (shards > 1)
        prefix.with_name(prefix.name + ending).write_bytes(table(entries, snappy))


def node(name, op, *inputs, **attrs):
    """In protobuf's text form, as are the attrs' values."""
    fields = [f'input: "{item}"' for item in inputs] + [
        f'attr {{ key: "{k}" value {{ {v} }} }}' for k, v in attrs.items()
    ]
    return f'node {{ name: "{name}" op: "{op}" {" ".join(fields)} }}\n'


def text_constant(name, *items, vector=True):
    shape, values = f"dim {{ size: {len(items)} }}" * vector, " ".join(f'string_val: "{item}"' for item in items)
    return node(
        name,
        "Const",
        dtype="type: DT_STRING",
        value=f"tensor {{ dtype: DT_STRING tensor_shape {{ {shape} }} {values} }}",
    )


def _port(side, key, tensor):
    return f'{side} {{ key: "{key}" value {{ name: "{tensor}:0" }} }}'


def write_saved_model(folder, extra_nodes="", extra_restores=()):
    """`score` looks words up in an asset and gathers their weights. `count` adds to a variable."""
    floats, words = {"dtype": "type: DT_FLOAT"}, {"dtype": "type: DT_STRING"}
    minus_one = "tensor { dtype: DT_INT64 int64_val: -1 }"
    nodes = [
        node("weights", "VarHandleOp", shared_name='s: "weights"', **floats),
        node("total", "VariableV2", **floats),
        node("table", "HashTableV2", key_dtype="type: DT_STRING", value_dtype="type: DT_INT64"),
        *(node(name, "Placeholder", **words) for name in ("prefix", "asset", "words", "path")),
        text_constant("names", "w", "t"),
        text_constant("specs", "", ""),
        node("stored", "RestoreV2", "prefix", "names", "specs", dtypes="list { type: [DT_FLOAT, DT_FLOAT] }"),
        node("set_weights", "AssignVariableOp", "weights", "stored"),
        node("set_total", "Assign", "total", "stored:1"),
        node("restore", "NoOp", "^set_weights", "^set_total", *(f"^{name}" for name in extra_restores)),
        node("init", "InitializeTableFromTextFileV2", "table", "asset", key_index="i: -2", value_index="i: -1"),
        node("default", "Const", dtype="type: DT_INT64", value=minus_one),
        node("ids", "LookupTableFindV2", "table", "words", "default"),
        node("score", "ResourceGather", "weights", "ids", **floats),
        node("step", "Placeholder", **floats),
        node("count", "AssignAdd", "total", "step", T="type: DT_FLOAT"),
        node("contents", "ReadFile", "path"),
        extra_nodes,
    ]
    signatures = {
        "serving_default": _port("inputs", "text", "words") + _port("outputs", "score", "score"),
        "count": _port("inputs", "step", "step") + _port("outputs", "total", "count"),
        "__saved_model_init_op": _port("outputs", "init", "init"),
    }
    text = f"""meta_graphs {{
        meta_info_def {{ tags: "serve" }} graph_def {{ {"".join(nodes)} }}
        saver_def {{ filename_tensor_name: "prefix:0" restore_op_name: "restore" }}
        asset_file_def {{ tensor_info {{ name: "asset:0" }} filename: "words.txt" }}
        {"".join(f'signature_def {{ key: "{key}" value {{ {ports} }} }}' for key, ports in signatures.items())}
    }}"""
    (folder / "assets").mkdir(parents=True)
    (folder / "assets" / "words.txt").write_bytes(b"cat\ndog\neel\n")
    (folder / "saved_model.pb").write_bytes(text_format.Parse(text, message_class("SavedModel")()).SerializeToString())
    write_v2(folder / "variables" / "variables", {"w": np.float32([1, 2, 3]), "t": np.array(10, np.float32)})
    return folder
