"""Ops that decode and encode records."""

import base64
import json
import zlib

import numpy as np
from bench.sweep.data import field, floats, ints, sentences, strings, words
from bench.sweep.nodes import op

LINES = sentences(2000)


def entry(name, value):
    return field(1, field(1, name) + field(2, value))


def reals(row):
    return field(2, field(1, row.tobytes()))


def features(row, tags):
    return entry(b"x", reals(row)) + entry(b"tags", field(1, field(1, *tags)))


def raw():
    rows = strings([row.tobytes() for row in floats(1000, 256)])
    yield op.DecodeRaw(rows, out_type="float32")
    yield op.DecodePaddedRaw(LINES, 128, out_type="uint8")
    yield op.EncodeBase64(LINES)
    yield op.DecodeBase64(strings([base64.urlsafe_b64encode(line) for line in LINES]))
    yield op.DecodeCompressed(strings([zlib.compress(line * 8) for line in LINES[:300]]), compression_type="ZLIB")
    yield op.SerializeTensor(floats(512, 512))
    yield op.ParseTensor(op.SerializeTensor(floats(512, 512)), out_type="float32")
    yield op.ParseTensor(op.SerializeTensor(words(10000)), out_type="string")
    records = strings([b"%.3f,%d,%s" % row for row in zip(floats(3000), ints(3000), words(3000))])
    yield op.DecodeCSV(records, [[0.0], [0], [""]])


def examples():
    rows = [features(*row) for row in zip(floats(1000, 16), words(1000, 4))]
    batch, nothing = strings([field(1, row) for row in rows]), strings([])
    types = {"sparse_types": ["string"], "dense_shapes": [[16]]}
    yield op.ParseExample(batch, nothing, ["tags"], ["x"], [floats(0)], **types)
    no_ragged = {"ragged_value_types": [], "ragged_split_types": []}
    yield op.ParseExampleV2(batch, nothing, ["tags"], ["x"], nothing, [floats(0)], num_sparse=1, **types, **no_ragged)
    steps = field(2, entry(b"steps", field(1, *map(reals, floats(20, 8)))))
    yield op.ParseSequenceExampleV2(
        strings([field(1, row) + steps for row in rows[:200]]), nothing, nothing, ["x"], nothing, nothing, ["steps"],
        nothing, [False], [floats(0)], context_dense_shapes=[[16]], Nfeature_list_dense=1,
        feature_list_dense_types=["float32"], feature_list_dense_shapes=[[8]],
    )  # fmt: skip
    texts = [
        json.dumps({"features": {"feature": {"x": {"floatList": {"value": row}}}}}) for row in floats(100, 16).tolist()
    ]
    yield op.DecodeJSONExample(strings([text.encode() for text in texts]))


def dim_descriptor():
    from google.protobuf import descriptor_pb2
    from tensorflow.core.framework import tensor_shape_pb2

    files = descriptor_pb2.FileDescriptorSet()
    tensor_shape_pb2.DESCRIPTOR.CopyToProto(files.file.add())
    return b"bytes://" + files.SerializeToString()


def protos():
    message = {
        "message_type": "tensorflow.TensorShapeProto.Dim",
        "field_names": ["size", "name"],
        "descriptor_source": dim_descriptor,
    }
    sizes, names = ints(2000, 1, low=1, dtype="int64"), words(2000, 1)
    yield op.EncodeProto(np.ones((2000, 2), np.int32), [sizes, names], **message)
    records = strings([field(1, size.item()) + field(2, name.item()) for size, name in zip(sizes, names)])
    yield op.DecodeProtoV2(records, output_types=["int64", "string"], **message)
