import re
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, text_format
from numpy.testing import assert_array_equal
from support.graphs import Graph

import tailrace
from tailrace.errors import ModelFormatError, TailraceError
from tailrace.formats import read_model
from tailrace.formats.definitions import Port, Ref, read_tensor
from tailrace.formats.proto.graph import describe_outputs
from tailrace.formats.proto.messages import DESCRIPTOR_SET, message_class

GRAPH = """
node { name: "x" op: "Placeholder" device: "/cpu:0" attr { key: "shape" value { shape {} } }
       experimental_debug_info { original_node_names: "a" } }
node { name: "w" op: "Const" attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 2 } } } }
node { name: "y" op: "If" input: ["x:1", "^w"]
       attr { key: "_class" value { list { s: "loc:@x" } } }
       attr { key: "T" value { list { type: [DT_INT64, DT_FLOAT_REF] } } }
       attr { key: "text" value { s: "\\377a" } }
       attr { key: "then_branch" value { func { name: "f" } } } }
node { name: "fill" op: "InitializeTableV2" }
library { function {
  signature { name: "f" input_arg { name: "a" } output_arg { name: "out" } }
  node_def { name: "top" op: "TopKV2" input: "a" }
  ret { key: "out" value: "top:indices:0" } control_ret { key: "top" value: "top" } } }
versions { producer: 1000 }
"""


def binary(text):
    return text_format.Parse(text, message_class("GraphDef")(), allow_unknown_field=True).SerializeToString()


@pytest.mark.parametrize(
    "source",
    [binary(GRAPH), {"g.pb": binary(GRAPH)}, {"G.PBTXT": GRAPH.replace("\n", "\r\n").encode("utf-8-sig")}],
    ids=["bytes", "binary", "text"],
)
def test_a_graph(source):
    model = read_model(source)
    attrs = {"T": ["int64", "float32"], "text": "\udcffa", "then_branch": "f"}
    assert model.graph.nodes["y"] == ("y", "If", (Ref("x", 1),), ("w",), attrs)
    assert model.graph.nodes["x"].attrs["shape"] == ()
    assert model.graph.functions["f"][3:] == ((Ref("top", 0, "indices"),), ("out",), ("top",))
    assert model.signatures["serving_default"] == ({"x": Port("x")}, {"y": Port("y")})
    assert model.startup[0].targets == ("fill",)
    assert dict(model.weights) == {"w": 2}


def test_an_empty_shape_was_once_an_unknown_one():
    assert read_model(binary(GRAPH.replace("1000", "21"))).graph.nodes["x"].attrs["shape"] is None


def constant(dtype, shape, fields):
    dims = " ".join(f"dim {{ size: {size} }}" for size in shape)
    tensor = f"tensor {{ dtype: DT_{dtype} tensor_shape {{ {dims} }} {fields} }}"
    return read_model(binary(f'node {{ name: "c" op: "Const" attr {{ key: "value" value {{ {tensor} }} }} }}')).weights[
        "c"
    ]


@pytest.mark.parametrize(
    ("dtype", "fields", "expected"),
    [
        ("INT16", r'tensor_content: "\001\000\377\377"', np.int16([1, -1])),
        ("FLOAT", "float_val: [1, 2]", np.float32([[1, 2], [2, 2]])),
        ("FLOAT", "float_val: 7", np.full(1000, 7, np.float32)),
        ("DOUBLE", "", np.zeros(3)),
        ("INT8", "int_val: -3", np.array(-3, np.int8)),
        ("INT32", "", np.zeros((2, 0), np.int32)),
        ("UINT64", "uint64_val: 18446744073709551615", np.uint64([2**64 - 1])),
        ("HALF", "half_val: [15360, 49152]", np.float16([1, -2, -2])),
        ("BOOL", "bool_val: [false, true]", np.array([False, True, True])),
        ("COMPLEX64", "scomplex_val: [1, 2]", np.complex64([1 + 2j, 1 + 2j])),
        ("STRING", r'string_val: ["a", "b\000"]', np.array([b"a", b"b\0", b"b\0"], object)),
        ("STRING", "", np.array([b"", b""], object)),
        ("STRING", r'tensor_content: "\001\202\001a' + "b" * 130 + '"', np.array([b"a", b"b" * 130], object)),
    ],
)
def test_every_form_of_tensor(dtype, fields, expected):
    got = read_tensor(constant(dtype, expected.shape, fields))
    assert_array_equal(got, expected, strict=True)
    assert not got.flags.writeable


def test_a_huge_splat_is_not_made_until_it_is_read():
    tensor = constant("FLOAT", [1 << 30, 1 << 30], "float_val: 1")
    assert tensor.spec.shape == (1 << 30, 1 << 30)
    with pytest.raises(TailraceError, match="does not fit in memory"):
        tensor.read()


@pytest.mark.parametrize(
    ("dtype", "shape", "fields"),
    [
        ("FLOAT", [3], 'tensor_content: "abcd"'),
        ("FLOAT", [3000], 'tensor_content: "abcd"'),
        ("FLOAT", [-1], ""),
        ("FLOAT", [1 << 40, 1 << 40], ""),
        ("STRING", [2], r'tensor_content: "\005"'),
        ("COMPLEX64", [1], "scomplex_val: 1"),
        ("INVALID", [], ""),
    ],
)
def test_malformed_tensors(dtype, shape, fields):
    with pytest.raises(ModelFormatError, match="node 'c'"):
        read_tensor(constant(dtype, shape, fields))


def test_damaged_bytes_are_read_or_refused(rng):
    data, refused = np.frombuffer(binary(GRAPH), np.uint8), 0
    for _ in range(2000):
        changed = data.copy()
        changed[rng.integers(data.size)] = rng.integers(256)
        try:
            model = read_model(changed.tobytes())
            dict(model.graph.nodes), dict(model.weights), [dict(f.nodes) for f in model.graph.functions.values()]
        except ModelFormatError:
            refused += 1
    assert refused > 500


def test_an_op_def_gives_its_outputs():
    text = """output_arg { name: "a" type: DT_INT64 } output_arg { name: "b" type_attr: "T" number_attr: "N" }
              output_arg { name: "c" type_list_attr: "Tout" }"""
    assert describe_outputs(text_format.Parse(text, message_class("OpDef")())) == "a:int64 b:T*N c:Tout"


def numbered_names(message):
    yield from ((each.name, str(each.number)) for each in getattr(message, "field", ()))
    yield from ((each.name, str(each.number)) for enum in message.enum_type for each in enum.value)
    for nested in message.nested_type if hasattr(message, "nested_type") else message.message_type:
        yield from numbered_names(nested)


def test_the_descriptor_set_has_the_fields_of_the_proto_file():
    compiled = Path(DESCRIPTOR_SET)
    described = descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file[-1]
    source = Path(__file__).parents[2] / "pkg/tailrace/formats/proto/tensorflow.proto"
    declared = re.findall(r"(\w+) = (\d+);", source.read_text())
    assert sorted(numbered_names(described)) == sorted(declared), "run scripts/compile_proto.py"


@pytest.mark.parametrize("op", ["Assign", "AssignSub"])
def test_a_graph_frozen_in_training_mode_is_named(op):
    graph = Graph()
    update = graph.node(op, graph.const(np.float32(1)), graph.placeholder("x"), T="float32")
    with pytest.raises(tailrace.InvalidArgumentError, match="frozen in training mode"):
        graph.load().execute({"x": np.float32(1)}, update)
