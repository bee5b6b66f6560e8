from pathlib import Path

import pytest

import tailrace
from graphs import Graph
from tailrace.ops.definition import find_op


def test_every_tfjs_op_is_defined():
    names = Path(__file__).with_name("tfjs_ops.txt").read_text().partition("\n")[2].split()
    assert len(names) == 245
    assert [name for name in names if find_op(name) is None] == []


@pytest.mark.parametrize(
    ("op", "source"),
    [
        ("SimpleMLInferenceOpWithHandle", "Decision Forests"),
        ("TFText>Trim", "TensorFlow Text"),
        ("XlaCallModule", "JAX"),
    ],
)
def test_an_op_of_another_library_says_where_it_comes_from(op, source):
    g = Graph()
    node = g.node(op, name="foreign")
    with pytest.raises(tailrace.UnsupportedOpError, match=f"{source}.*register_op"):
        g.load().execute({}, node)
