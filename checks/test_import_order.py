import subprocess
import sys

import pytest

USE = """
with tensorflow.Graph().as_default() as graph:
    tensorflow.add(1, 2, name="sum")
assert tailrace.load(graph.as_graph_def().SerializeToString()).execute({}, "sum") == 3
"""
TAILRACE = "import tailrace; from tailrace.formats.proto.messages import message_class; message_class('GraphDef')"


@pytest.mark.parametrize("imports", [(TAILRACE, "import tensorflow"), ("import tensorflow", TAILRACE)])
def test_it_imports_beside_tensorflow(imports):
    subprocess.run([sys.executable, "-c", "\n".join([*imports, USE])], check=True)
