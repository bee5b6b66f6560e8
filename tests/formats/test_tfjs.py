import json
import math
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tailrace.errors import ModelFormatError
from tailrace.formats import read_model
from tailrace.formats.definitions import FunctionName, Port, Ref, read_tensor
from tfjs_files import const, model_files, node, scaling_model, weight, write_files


def value_of(files, name="w"):
    return read_tensor(read_model(files).graph.nodes[name].attrs["value"])


@pytest.mark.parametrize("shard_size", [1, 3, 7, 1000])
def test_shards_are_cut_at_any_byte(shard_size):
    arrays = {
        "flags": np.array([True, False, True]),
        "words": np.array([[b"", b"caf\xc3\xa9"], [b"\xff\0", b"x"]], object),
        "empty": np.zeros((0, 2), np.int32),
        "floats": np.float32([[1.5, -2], [np.inf, 4]]),
        "complex": np.array(1 + 2j, np.complex64),
    }
    nodes = [node(name, "Const") for name in arrays]
    model = read_model(model_files(nodes, [weight(*item) for item in arrays.items()], shard_size))
    for name, array in arrays.items():
        got = model.graph.nodes[name].attrs["value"]
        assert_array_equal(got, array, strict=True)
        assert got.flags.aligned and not got.flags.writeable
        assert got.base is None or got.base.nbytes == got.nbytes


@pytest.mark.parametrize("count", [5, 70_001])
@pytest.mark.parametrize("stored", [np.uint8, np.uint16])
def test_affine_quantisation(rng, stored, count):
    codes = rng.integers(np.iinfo(stored).max, size=count, dtype=stored, endpoint=True)
    got = value_of(model_files([const("w")], [weight("w", codes, "float32", scale=0.013, min=-2)]))
    assert_array_equal(got, np.float32([code * 0.013 - 2 for code in codes.tolist()]), strict=True)
    got = value_of(model_files([const("w", "DT_INT64")], [weight("w", codes, "int32", scale=0.5, min=-3)]))
    assert_array_equal(got, np.int64([math.floor(code * 0.5 - 2.5) for code in codes.tolist()]), strict=True)


@pytest.mark.parametrize("step", [1, 997])
def test_every_float16_is_widened_exactly(step):
    halves = np.arange(0, 1 << 16, step).astype(np.uint16).view(np.float16)
    got = value_of(model_files([const("w")], [weight("w", halves, "float32")]))
    assert got.dtype == np.float32
    assert_array_equal(got.astype(np.float16).view(np.uint16)[~np.isnan(got)], halves.view(np.uint16)[~np.isnan(got)])
    assert_array_equal(np.isnan(got), np.isnan(halves))


def test_the_graph_decides_a_weights_dtype():
    model = read_model(model_files([const("w", "DT_INT64")], [weight("w", np.int32([-1, 2]))]))
    assert_array_equal(read_tensor(model.weights["w"]), np.int64([-1, 2]), strict=True)


@pytest.mark.parametrize(
    ("attr", "expected"),
    [
        ({"s": "U0FNRQ=="}, "SAME"),
        ({"s": [83, 65, 77, 69]}, "SAME"),
        ({"s": []}, ""),
        ({"i": "-9007199254740993"}, -9007199254740993),
        ({"f": 0.1}, float(np.float32(0.1))),
        ({"f": "-Infinity"}, -math.inf),
        ({"type": "DT_HALF"}, "float16"),
        ({"type": 101}, "float32"),
        ({"shape": {"dim": [{}, {"size": "-1"}, {"size": 3}]}}, (0, None, 3)),
        ({"shape": {"unknownRank": True}}, None),
        ({"list": {}}, []),
        ({"list": {"s": [], "i": ["1", 2], "f": []}}, [1, 2]),
        ({"list": {"s": [[65], "Qg=="]}}, ["A", "B"]),
        ({"func": {"name": "f"}}, FunctionName("f")),
    ],
)
def test_attrs_of_both_dialects(attr, expected):
    got = read_model(model_files([node("n", "Op", a=attr)])).graph.nodes["n"].attrs["a"]
    assert (got, type(got)) == (expected, type(expected))


def test_a_constant_outside_the_manifest_needs_values_of_its_own():
    tensor = {"dtype": "DT_INT64", "tensorShape": {"dim": [{"size": "3"}]}}
    inline = model_files([node("w", "Const", value={"tensor": tensor | {"int64Val": ["4", "5"]}})])
    assert_array_equal(value_of(inline), np.int64([4, 5, 5]), strict=True)
    with pytest.raises(ModelFormatError, match=r"'w'.*weightsManifest"):
        value_of(model_files([node("w", "Const", value={"tensor": tensor})]))


FUNCTION = {
    "signature": {"name": "f", "inputArg": [{"name": "x"}], "outputArg": [{"name": "out"}]},
    "nodeDef": [const("f/alpha"), node("y", "Prelu", "x", "alpha:output:0", "^alpha")],
    "ret": {"out": "y:z:0"},
    "controlRet": {"y": "y"},
}


def test_references_in_a_function_are_mended():
    files = model_files([node("n", "NoOp")], [weight("f/alpha", np.float32([2]))], functions=[FUNCTION])
    function = read_model(files).graph.functions["f"]
    assert function.nodes["y"][2:4] == ((Ref("x"), Ref("f/alpha", 0, "output")), ("f/alpha",))
    assert (function.parameters, function.results, function.control_results) == (("x",), (Ref("y"),), ("y",))
    assert function.nodes["f/alpha"].attrs["value"] == 2


def signature_of(files):
    return read_model(files).signatures["serving_default"]


def test_a_signature_is_implied_where_none_is_stated():
    nodes = [node("x", "Placeholder"), node("a", "Abs", "x:0"), node("b", "Neg", "a"), node("check", "Assert", "x")]
    assert signature_of(model_files(nodes)) == ({"x": Port("x")}, {"b": Port("b")})
    authored = {"signature": {"outputs": {"size": {"name": "a"}}}, "labels": ["cat"]}
    files = model_files(nodes, userDefinedMetadata=authored)
    assert signature_of(files) == ({"x": Port("x")}, {"size": Port("a")})
    assert read_model(files).metadata["user"] == {"labels": ["cat"]}


def test_structured_output_keys_follow_the_numbers_of_the_outputs():
    outputs = {name: {"name": name, "dtype": "DT_BOOL", "tensorShape": {}} for name in ("Identity_1:0", "Identity:0")}
    files = scaling_model(signature={"outputs": outputs}, userDefinedMetadata={"structuredOutputKeys": ["sum", "gap"]})
    got = {key: (port.tensor, str(port.spec)) for key, port in signature_of(files).outputs.items()}
    assert got == {"gap": ("Identity:0", "bool[]"), "sum": ("Identity_1:0", "bool[]")}


def table_model():
    initializer = [
        node("start", "NoOp"),
        node("table", "HashTableV2", "^start"),
        node("fill", "LookupTableImportV2", "table", "w", "w"),
        const("w"),
        node("y", "Identity", "table", "^fill"),
    ]
    return model_files(
        [node("x", "Placeholder"), node("handle", "Placeholder"), node("y", "LookupTableFindV2", "handle", "x")],
        [weight("w", np.uint8([1, 2]), "float32", scale=1, min=0), weight("s", np.array([b"a"], object))],
        functions=[
            FUNCTION | {"nodeDef": [node("y", "Op", "x", a={"list": {"i": ["1"]}}, b={"shape": {"dim": [{}]}})]}
        ],
        modelInitializer={"node": initializer},
        signature={"inputs": {"x": {"name": "x:0"}, "handle:0": {"name": "handle:0", "resourceId": 7}}},
        initializerSignature={"outputs": {"y:0": {"name": "y:0", "resourceId": 7}}},
        userDefinedMetadata={"structuredOutputKeys": ["y"]},
    )


def test_an_initializer_is_joined_by_resource_id():
    model = read_model(table_model())
    nodes = model.graph.nodes
    assert nodes["handle"][1:4] == ("Identity", (Ref("table"),), ())
    assert (nodes["y"].op, nodes["table"].controls) == ("LookupTableFindV2", ())
    assert model.startup[0].targets == ("start", "modelInitializer/y")
    assert nodes["modelInitializer/y"].controls == ("fill",)
    assert list(model.signatures["serving_default"].inputs) == ["x"]


def test_an_initializer_is_joined_by_node_name():
    table = node("table", "HashTableV2")
    initializer = [table, node("k", "Range"), node("fill", "LookupTableImportV2", "table", "k", "k")]
    model = read_model(model_files([table, node("k", "Placeholder")], modelInitializer={"node": initializer}))
    assert model.graph.nodes["fill"].inputs == (Ref("table"), Ref("modelInitializer/k"), Ref("modelInitializer/k"))
    assert model.startup[0].targets == ("fill",)


@pytest.mark.parametrize(
    ("shard", "message"),
    [
        (None, "shard1 is missing"),
        (b"1234", r"shard1 \(4 bytes\) is too short for the weight 'w'"),
        (b"123456789", "1 bytes longer"),
        (b"", "shard1 is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "shard1 is a Git LFS pointer"),
        (b"<!DOCTYPE html><title>404</title>", "shard1 is a web page"),
    ],
)
def test_damaged_shards(shard, message):
    files = scaling_model(shard_size=8) | {"shard1": shard}
    with pytest.raises(ModelFormatError, match=message):
        read_model({name: data for name, data in files.items() if data is not None})


def test_duplicate_nodes_are_refused():
    with pytest.raises(ModelFormatError, match="'n' is defined twice"):
        read_model(model_files([node("n", "NoOp"), node("n", "Abs")]))


def mutations(value):
    """`value` with one part, at any depth, left out or replaced."""
    yield from (None, True, -1, 1 << 70, 1.5, math.inf, "", "a:b:c:d", [], [[]], [1 << 40], {}, {"a": 1})
    if isinstance(value, dict):
        for key in value:
            yield {other: item for other, item in value.items() if other != key}
            yield from (value | {key: changed} for changed in mutations(value[key]))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from ([*value[:at], changed, *value[at + 1 :]] for changed in mutations(item))


def convert_everything(model):
    for nodes in (model.graph.nodes, *(function.nodes for function in model.graph.functions.values())):
        for each in nodes.values():
            assert all(isinstance(text, str) for text in (each.name, each.op, *each.controls))
    for tensor in model.weights.values():
        read_tensor(tensor)


def test_json_of_any_shape_is_read_or_refused():
    files, refused = table_model(), 0
    for changed in mutations(json.loads(files["model.json"])):
        try:
            convert_everything(read_model(files | {"model.json": json.dumps(changed).encode()}))
        except ModelFormatError:
            refused += 1
    assert refused > 1000


def test_protobuf_is_not_imported(tmp_path):
    code = "import sys, tailrace.formats as f; f.read_model(sys.argv[1]); assert 'google.protobuf' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, write_files(tmp_path, scaling_model())], check=True)
