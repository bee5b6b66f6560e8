import numpy as np

import tailrace
from checkpoint_files import node
from tailrace import TensorSpec
from tailrace.formats.implied import serving_signature

FLOAT = "type: DT_FLOAT"
TWO = "tensor { dtype: DT_FLOAT float_val: 2 }"


def test_an_input_pipeline_gives_way_to_what_it_yields():
    shapes = "list { shape { dim { size: 2 } } shape { dim { size: -1 } } shape {} }"
    nodes = [
        node("handle", "Placeholder", dtype="type: DT_STRING"),
        node("iterator", "IteratorFromStringHandle", "handle"),
        node("next", "IteratorGetNext", "iterator", output_types="list { type: [1, 1, 9] }", output_shapes=shapes),
        node("image", "PlaceholderWithDefault", "next", dtype=FLOAT, shape="shape { dim { size: 2 } }"),
        node("label", "PlaceholderWithDefault", "next:2", dtype="type: DT_INT64"),
        node("y", "Mul", "image", "next:1", T=FLOAT),
    ]
    model = tailrace.load({"g.pbtxt": "".join(nodes).encode()})
    assert model.inputs == {"image": TensorSpec(np.float32, (2,)), "next:1": TensorSpec(np.float32, (None,))}
    assert {key: y.tolist() for key, y in model.predict({"image": [1, 2], "next:1": [3]}).items()} == {"y": [3, 6]}


def test_a_training_graph_serves_what_it_has_learnt():
    nodes = {
        "x": ("Placeholder",),
        "w": ("VariableV2",),
        "hidden": ("Mul", "x", "w"),
        "size": ("Shape", "hidden"),
        "unused": ("Neg", "x"),
        "enter": ("Enter", "hidden"),
        "merge": ("Merge", "enter", "next"),
        "next": ("NextIteration", "merge"),
        "inside": ("Neg", "merge"),
        "exit": ("Exit", "merge"),
        "exit_1": ("Exit", "merge"),
        "y": ("Tanh", "exit"),
        "gradients/y": ("TanhGrad", "y"),
        "summary": ("ScalarSummary", "y"),
    }
    ops, inputs = {name: row[0] for name, row in nodes.items()}, {name: row[1:] for name, row in nodes.items()}
    assert [[*side] for side in serving_signature(None, ops, inputs)] == [["x"], ["y"]]


def test_what_freezing_leaves_of_a_loops_variables_is_no_input():
    names = ["x", "spare", "unused_control_flow_input", "import/unused_control_flow_input_12"]
    nodes = [*(node(name, "Placeholder", dtype=FLOAT) for name in names), node("y", "Neg", "x", T=FLOAT)]
    assert set(tailrace.load({"g.pb.txt": "".join(nodes).encode()}).inputs) == {"x", "spare"}
