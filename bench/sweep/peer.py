"""Builds a workload's graph in TensorFlow, and runs it there."""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from bench.sweep.nodes import Const, Function, Node, Output, Quantized
from tensorflow.python.framework import op_def_library, op_def_registry

if importlib.util.find_spec("tensorflow_text"):
    importlib.import_module("tensorflow_text")  # registers its ops

_ONE_THREAD = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)


class _Builder:
    def __init__(self, workload: Node) -> None:
        dtypes = {id(part.array): part.dtype for part in workload.parts() if isinstance(part, Quantized)}
        self.placeholders = {
            id(array): tf.compat.v1.placeholder(dtypes.get(id(array), array.dtype), array.shape, name)
            for name, array in workload.feeds().items()
        }
        self.made: dict[int, Any] = {}

    def input(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self.placeholders[id(value)]
        if isinstance(value, Quantized):
            return self.input(value.array)
        if isinstance(value, Const):
            return tf.constant(value.array)
        if isinstance(value, Output):
            return self.operation(value.node).outputs[value.index]
        if isinstance(value, Node):
            return self.input(value[0])
        if isinstance(value, list):
            return [self.input(item) for item in value]
        return value() if callable(value) else value

    def operation(self, node: Node) -> Any:
        if id(node) not in self.made:
            definition = op_def_registry.get(node.op)
            names = [argument.name for argument in definition.input_arg]
            inputs = dict(zip(names, map(self.input, node.inputs), strict=True))
            attrs = dict.fromkeys(_defaulted(definition)) | {name: _attr(value) for name, value in node.attrs.items()}
            name = node.op.rpartition(">")[2].lstrip("_")
            self.made[id(node)] = op_def_library._apply_op_helper(node.op, name, **inputs, **attrs)[2]
        return self.made[id(node)]

    def results(self, node: Node) -> list[Any]:
        operation = self.operation(node)
        if node.result is None and operation.outputs:
            return [tf.identity(output) for output in operation.outputs[: node.fetched]]
        with tf.control_dependencies([operation]):
            return [tf.constant(0)] if node.result is None else self.results(node.result)


def _defaulted(definition: Any) -> set[str]:
    """The attrs that have a default, which None asks for, and that no input decides."""
    decided = {
        name for each in definition.input_arg for name in (each.type_attr, each.number_attr, each.type_list_attr)
    }
    return {attr.name for attr in definition.attr if attr.HasField("default_value")} - decided


def _attr(value: Any) -> Any:
    if not isinstance(value, Function):
        return value() if callable(value) else value
    function = tf.function(lambda x, y, *others: getattr(tf.raw_ops, value.op)(x=x, y=y), autograph=False)
    concrete = function.get_concrete_function(*(tf.TensorSpec((), dtype) for dtype in value.dtypes))
    concrete.add_to_graph()
    return concrete


def prepare(workload: Node) -> tuple[bytes, list[str], list[str], Callable[[], list[Any]]]:
    """The GraphDef, the tensors to fetch once and at each call, and TensorFlow's call."""
    with tf.Graph().as_default() as graph:
        builder = _Builder(workload)
        setup = [builder.results(each)[0] for node in workload.walk() for each in node.setup]
        timed = results = builder.results(workload)
        stored = graph.as_graph_def().SerializeToString()
        if workload.op.startswith("Xla"):  # these run only when compiled
            builder.made.clear()
            timed = tf.function(lambda: builder.results(workload), jit_compile=True, autograph=False)()
    session = tf.compat.v1.Session(graph=graph, config=_ONE_THREAD)
    feeds = {builder.placeholders[id(array)]: array for array in workload.feeds().values()}
    if setup:
        session.run(setup, feeds)
    return stored, [each.name for each in setup], [each.name for each in results], lambda: session.run(timed, feeds)
