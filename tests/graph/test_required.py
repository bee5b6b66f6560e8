"""Rewrites that kernels need run in every plan."""

import re

from tailrace.cli import main

CONVOLUTION = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: 1 } dim { size: 2 } dim { size: 5 } dim { size: 6 } } } } }
node { name: "w" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 1
              tensor_shape { dim { size: 1 } dim { size: 1 } dim { size: 2 } dim { size: 3 } } } } } }
node { name: "y" op: "Conv2D" input: "x" input: "w" attr { key: "T" value { type: DT_FLOAT } }
       attr { key: "data_format" value { s: "NCHW" } } attr { key: "padding" value { s: "SAME" } }
       attr { key: "strides" value { list { i: [1, 1, 1, 1] } } } }
"""


def test_the_graph_page_draws_a_channels_first_convolution(tmp_path, capsys):
    (tmp_path / "model.pbtxt").write_text(CONVOLUTION)
    page = tmp_path / "graph.html"
    assert main(["graph", str(tmp_path / "model.pbtxt"), "--time", "-o", str(page)]) == 0
    assert capsys.readouterr().err == ""
    assert re.search(r'"op":"Conv2D"[^}]*"shapes":"float32\[1, 3, 5, 6\]"', page.read_text("utf-8"))
