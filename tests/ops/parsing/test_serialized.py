import gzip
import zlib

import numpy as np
import pytest
from google.protobuf import descriptor_pb2
from support.graphs import Graph, run_op, strings

import tailrace
from tailrace import InvalidArgumentError


def test_decode_compressed():
    members = gzip.compress(b"ab") + gzip.compress(b"c")
    assert run_op("DecodeCompressed", strings([members, b""]), compression_type="GZIP").tolist() == [b"abc", b""]
    assert run_op("DecodeCompressed", strings(zlib.compress(b"ab")), compression_type="ZLIB") == b"ab"
    with pytest.raises(InvalidArgumentError, match="damaged"):
        run_op("DecodeCompressed", strings(members), compression_type="ZLIB")


def test_decompression_stops_at_the_limit():
    graph = Graph()
    node = graph.DecodeCompressed(graph.placeholder("data", "string"), compression_type="ZLIB")
    model = graph.load(limits=tailrace.Limits(max_bytes=1 << 20))
    with pytest.raises(tailrace.LimitError):
        model.execute({"data": strings(zlib.compress(bytes(16 << 20)))}, [node])


def test_decode_json_example():
    text = '{"features": {"feature": {"a": {"int64List": {"value": ["7"]}}}}}'
    assert run_op("DecodeJSONExample", [text, "{}"]).tolist() == [b"\n\x0b\n\t\n\x01a\x12\x04\x1a\x02\x08\x07", b""]
    with pytest.raises(InvalidArgumentError, match="not an Example"):
        run_op("DecodeJSONExample", ["[1]"])


@pytest.mark.parametrize("tensor", [np.float32(2), np.arange(6).reshape(2, 3), np.zeros((0, 2), bool), strings(["a"])])
def test_a_serialized_tensor_is_parsed_back(tensor):
    name = "string" if tensor.dtype.hasobject else tensor.dtype.name
    np.testing.assert_array_equal(run_op("ParseTensor", run_op("SerializeTensor", tensor), out_type=name), tensor)


def test_protos_are_decoded_and_encoded():
    files = descriptor_pb2.FileDescriptorSet()
    point = files.file.add(name="point.proto").message_type.add(name="Point")
    point.field.add(name="x", number=1, type="TYPE_SINT32", label="LABEL_OPTIONAL", default_value="9")
    point.field.add(name="tags", number=2, type="TYPE_STRING", label="LABEL_REPEATED")
    source = "bytes://" + files.SerializeToString().decode("utf-8", "surrogateescape")
    attrs = {"message_type": "Point", "field_names": ["tags", "x"], "descriptor_source": source}
    messages = [b"\x08\x01\x12\x01a\x12\x01b", b""]
    results = run_op("DecodeProtoV2", strings(messages), outputs=3, output_types=["string", "int64"], **attrs)
    assert [each.tolist() for each in results] == [[[2, 1], [0, 0]], [[b"a", b"b"], [b"", b""]], [[-1], [9]]]
    assert run_op("EncodeProto", *results, **attrs).tolist() == messages
    with pytest.raises(InvalidArgumentError, match="not a message"):
        run_op("DecodeProtoV2", strings([b"\x12\x05"]), output_types=["string", "int64"], **attrs)
