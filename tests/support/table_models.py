"""A SavedModel for rows: plain columns, a ragged and a sparse input, and tf.Examples."""

import struct

import google_crc32c
from google.protobuf import text_format

from checkpoint_files import node, text_constant
from tailrace.formats.checkpoint.table import masked
from tailrace.formats.proto.messages import message_class

_FIELDS = {"FLOAT": "float_val", "INT32": "int_val", "INT64": "int64_val"}


def _shape(*sizes):
    return "".join(f"dim {{ size: {size} }}" for size in sizes)


def _feed(name, dtype, *sizes):
    return node(name, "Placeholder", dtype=f"type: DT_{dtype}", shape=f"shape {{ {_shape(*sizes)} }}")


def _constant(name, dtype, value):
    values = value if isinstance(value, list) else [value]
    shape = _shape(len(values)) if isinstance(value, list) else ""
    fields = " ".join(f"{_FIELDS[dtype]}: {each}" for each in values)
    tensor = f"tensor {{ dtype: DT_{dtype} tensor_shape {{ {shape} }} {fields} }}"
    return node(name, "Const", dtype=f"type: DT_{dtype}", value=tensor)


def _floats(name, op, *inputs, **attrs):
    return node(name, op, *inputs, T="type: DT_FLOAT", **attrs)


def _to_float(name, source):
    return node(name, "Cast", source, DstT="type: DT_FLOAT")


def _parser(name, source):
    """Its outputs are the three parts of `ids`; `age`, `city` and `seen`; and the two parts of `tags`."""
    return node(
        name, "ParseExampleV2", source, "none", "sparse_keys", "dense_keys", "ragged_keys", "no_age", "no_city", "pad",
        num_sparse="i: 1", sparse_types="list { type: DT_INT64 }",
        Tdense="list { type: [DT_FLOAT, DT_STRING, DT_INT64] }",
        dense_shapes=f"list {{ shape {{ {_shape(1)} }} shape {{ }} shape {{ {_shape(-1)} }} }}",
        ragged_value_types="list { type: DT_STRING }", ragged_split_types="list { type: DT_INT64 }",
    )  # fmt: skip


def _nodes(weight):
    yield from (_constant("weight", "FLOAT", weight), _constant("one", "INT32", 1), _constant("zero", "INT64", 0))
    yield from (_feed("age", "FLOAT", -1, 1), _feed("code", "STRING", -1), _feed("count", "INT32", -1, 1))
    yield from (_floats("scaled", "Mul", "age", "weight"), _to_float("counted", "count"))
    yield _floats("score", "AddV2", "scaled", "counted")
    yield _floats("pair", "ConcatV2", "age", "counted", "one", N="i: 2")
    yield node("echo", "Identity", "code", T="type: DT_STRING")
    yield _floats("total", "Sum", "age", "one_axis")
    yield _constant("one_axis", "INT32", [0])
    yield from (_feed("tags", "STRING", -1), _feed("tags_1", "INT64", -1), text_constant("dash", "-", vector=False))
    yield from (_feed("bag", "INT64", -1, 2), _feed("bag_1", "FLOAT", -1), _feed("bag_2", "INT64", 2))
    yield _floats("sums", "SparseReduceSum", "bag", "bag_1", "bag_2", "one")
    yield from (_feed("examples", "STRING", -1), text_constant("none"), text_constant("sparse_keys", "ids"))
    yield from (text_constant("dense_keys", "age", "city", "seen"), text_constant("ragged_keys", "tags"))
    yield from (_constant("no_age", "FLOAT", []), text_constant("no_city", "Rome", vector=False))
    yield from (_constant("pad", "INT64", -1), _parser("parsed", "examples"))
    yield from (node("copied", "StringJoin", "examples", N="i: 1"), _parser("indirect", "copied"))
    yield _constant("unknown", "INT64", -1)
    for name, values, splits in (("rows", "tags", "tags_1"), ("parsed_rows", "parsed:6", "parsed:7")):
        attrs = {"T": "type: DT_STRING", "row_partition_types": 'list { s: "ROW_SPLITS" }'}
        yield node(name, "RaggedTensorToTensor", "unknown", values, "empty", splits, **attrs)
        yield node(f"{name}_joined", "ReduceJoin", name, "one")
    yield text_constant("empty", "", vector=False)
    yield node("id_sums", "SparseReduceSum", "parsed:0", "parsed:1", "parsed:2", "one", T="type: DT_INT64")
    yield from (_floats("value", "Mul", "parsed:3", "weight"), _floats("negated", "Neg", "value"))
    yield _floats("scores", "ConcatV2", "value", "negated", "one", N="i: 2")
    yield node("classes", "AsString", "scores", T="type: DT_FLOAT", precision="i: 0")


SIGNATURES = {
    "serving_default": (["age", "code", "count"], {"score": "score", "pair": "pair", "echo": "echo"}),
    "text": (["code"], {"echo": "echo"}),
    "number": (["age"], {"scaled": "scaled"}),
    "total": (["age"], {"total": "total"}),
    "ragged": (["tags", "tags_1"], {"joined": "rows_joined"}),
    "sparse": (["bag", "bag_1", "bag_2"], {"sums": "sums"}),
    "parse": (["examples"], {"age": "parsed:3", "city": "parsed:4", "ids": "id_sums", "tags": "parsed_rows_joined"}),
    "padded": (["examples"], {"seen": "parsed:5"}),
    "indirect": (["examples"], {"age": "indirect:3", "city": "indirect:4", "seen": "indirect:5"}),
    "classify": (["examples"], {"classes": "classes", "scores": "scores"}),
    "regress": (["examples"], {"outputs": "value"}),
}


def write_table_model(folder, weight=2):
    signatures = []
    for name, (inputs, outputs) in SIGNATURES.items():
        ports = [f'inputs {{ key: "{key}" value {{ name: "{key}:0" }} }}' for key in inputs]
        ports += [f'outputs {{ key: "{key}" value {{ name: "{tensor}" }} }}' for key, tensor in outputs.items()]
        method = f'method_name: "tensorflow/serving/{name if name in ("classify", "regress") else "predict"}"'
        signatures.append(f'signature_def {{ key: "{name}" value {{ {" ".join(ports)} {method} }} }}')
    graph = f"graph_def {{ {''.join(_nodes(weight))} }}"
    text = f'meta_graphs {{ meta_info_def {{ tags: "serve" }} {graph} {"".join(signatures)} }}'
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "saved_model.pb").write_bytes(text_format.Parse(text, message_class("SavedModel")()).SerializeToString())
    return folder


def example(**features):
    message = message_class("Example")()
    for name, given in features.items():
        values = given if isinstance(given, list) else [given]
        feature = message.features.feature.add(key=name).value
        for value in values:
            field = {str: "bytes_list", float: "float_list", int: "int64_list"}[type(value)]
            getattr(feature, field).value.append(value.encode() if isinstance(value, str) else value)
    return message.SerializeToString()


def tfrecord(records):
    def checked(data):
        return data + struct.pack("<I", masked(google_crc32c.value(data)))

    return b"".join(checked(struct.pack("<Q", len(record))) + checked(record) for record in records)
