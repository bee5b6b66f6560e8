"""Build small graphs in tests, without TensorFlow and without files."""

import numpy as np

import tailrace
from tailrace.dtypes import dtype_name
from tailrace.formats.definitions import FunctionDef, GraphDef, ModelDef, NodeDef, Ref, SignatureDef


def strings(items):
    """An object array of bytes from nested lists of str or bytes."""
    encode = np.frompyfunc(lambda item: item.encode() if isinstance(item, str) else item, 1, 1)
    return np.asarray(encode(np.array(items, dtype=object)), dtype=object)


def as_tensor(value):
    """Python floats become float32 and ints int32, as in TensorFlow. Arrays keep their dtype."""
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    array = np.asarray(value)
    if array.dtype.kind in "SUO":
        return strings(value)
    return array.astype({"f": np.float32, "i": np.int32}.get(array.dtype.kind, array.dtype))


def _ref(text):
    node, *rest = text.split(":")
    return Ref(node, int(rest[-1]) if rest else 0, rest[0] if len(rest) == 2 else None)


class Graph:
    """`g.Add(a, b, T="float32")` adds a node and returns its name.

    An input is a name ("node", "node:1", "^node") or, if it is no str, the value of a new constant.
    """

    def __init__(self):
        self.nodes, self.functions = {}, {}

    def node(self, op, *inputs, name=None, **attrs):
        inputs = [item if isinstance(item, str) else self.const(item) for item in inputs]
        name = name or f"{op}_{len(self.nodes)}"
        data = tuple(_ref(item) for item in inputs if not item.startswith("^"))
        self.nodes[name] = NodeDef(name, op, data, tuple(item[1:] for item in inputs if item.startswith("^")), attrs)
        return name

    def __getattr__(self, op):
        return lambda *inputs, **attrs: self.node(op, *inputs, **attrs)

    def const(self, value, *controls, name=None):
        value = as_tensor(value).copy()
        value.flags.writeable = False
        return self.node("Const", *controls, name=name, value=value, dtype=dtype_name(value.dtype))

    def placeholder(self, name, dtype="float32", shape=None):
        return self.node("Placeholder", name=name, dtype=dtype, shape=shape)

    def function(self, name, parameters, body, results, control_results=()):
        """Add the nodes of `body`, another Graph, as a library function."""
        ports = tuple(f"result_{i}" for i in range(len(results)))
        refs = tuple(map(_ref, results))
        self.functions[name] = FunctionDef(name, tuple(parameters), body.nodes, refs, ports, tuple(control_results))
        self.functions.update(body.functions)
        return name

    def load(self, **options):
        graph = GraphDef(self.nodes, self.functions, {})
        return tailrace.Model(ModelDef("test", graph, {"serving_default": SignatureDef({}, {})}, {}, {}), **options)


def run_op(op, *inputs, outputs=1, constant=(), threads=1, **attrs):
    """Run one node. Inputs are fed, except those whose positions are in `constant`."""
    graph, feeds, names = Graph(), {}, []
    for position, value in enumerate(map(as_tensor, inputs)):
        if position in constant:
            names.append(graph.const(value))
        else:
            names.append(graph.placeholder(f"input_{position}", dtype_name(value.dtype)))
            feeds[names[-1]] = value
    node = graph.node(op, *names, **attrs)
    results = graph.load(threads=threads).execute(feeds, [f"{node}:{i}" for i in range(outputs)])
    return results[0] if outputs == 1 else results
