"""What `inspect` reports, as plain values."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tailrace._core.runtime.recorder import Recorder
from tailrace.cli.call import Call
from tailrace.cli.samples import Sample, arrays_of, find_samples, guesses
from tailrace.cli.skeletons import skeleton
from tailrace.dtypes import TensorSpec, dtype_name
from tailrace.errors import InvalidArgumentError, ModelFormatError, TailraceError
from tailrace.formats.definitions import CUSTOM_LAYER, LayerSummary, NodeDef, Port, WeightsFile
from tailrace.formats.nodes import DEFAULT_SIGNATURE, UNSUPPORTED_TYPES, node_name
from tailrace.graph.control_flow import HANDLERS
from tailrace.graph.ir import MISSING, Node
from tailrace.graph.order import callees
from tailrace.model import Model
from tailrace.objects import object_graph
from tailrace.ops.definition import find_op
from tailrace.ops.origins import origin
from tailrace.serving.codec import to_json

if TYPE_CHECKING:
    from tailrace.formats.checkpoint.reader import Checkpoint


def _spec(spec: TensorSpec) -> dict[str, Any]:
    return {"dtype": dtype_name(spec.dtype), "shape": spec.shape and list(spec.shape)}


def _port(call: Call, port: Port, spec: TensorSpec) -> dict[str, Any]:
    """A spec cannot hold a dtype that is not supported, so the file is asked for that."""
    node = call.runner.graph(call.source).nodes.get(node_name(port.tensor))
    stated = port.unsupported_dtype or (node.attrs.get("dtype") if node else None)
    return _spec(spec) | ({"dtype": stated} if stated in UNSUPPORTED_TYPES.values() else {})


def _composite_inputs(call: Call) -> dict[str, Any]:
    return {name: {"spec": str(group.spec), "keys": list(group.keys)} for name, group in call.layout.groups.items()}


def _features(call: Call) -> dict[str, Any]:
    return {
        name: {
            **_spec(TensorSpec(feature.dtype, feature.shape)),
            "kind": feature.kind,
            "default": None if feature.default is None else to_json("", feature.default),
        }
        for name, feature in call.layout.features.items()
    }


def _reached(calls: Iterable[Call]) -> Iterator[NodeDef]:
    """The file's nodes that the calls reach. A function's come once."""
    seen, functions = set[tuple[str, str]](), set[str]()
    for call in calls:
        graph = call.runner.graph(call.source)
        scopes = [("", graph.nodes, [node_name(port.tensor) for port in call.ports.outputs.values()])]
        for scope, nodes, pending in scopes:
            while pending:
                name = pending.pop()
                if name in nodes and (scope, name) not in seen:
                    seen.add((scope, name))
                    yield nodes[name]
                    pending += [*nodes[name].controls, *(ref.node for ref in nodes[name].inputs)]
                    for callee in set(callees(nodes[name], graph.functions)) - functions:
                        functions.add(callee)
                        scopes.append((callee, graph.functions[callee].nodes, [*graph.functions[callee].nodes]))


def _unsupported_dtypes(nodes: Iterable[NodeDef]) -> dict[str, str]:
    """With the first node that has each."""
    names, found = set(UNSUPPORTED_TYPES.values()), dict[str, str]()
    for node in nodes:
        for value in node.attrs.values():
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, str) and item in names:
                    found.setdefault(item, node.name)
    return found


def _functions(model: Model) -> tuple[dict[str, list[dict[str, Any]]], list[Call]]:
    """The traces of each saved function, and a call for each that has a graph."""
    if model._runner.model.objects is None:
        return {}, []
    facts: dict[str, list[dict[str, Any]]] = {}
    calls = []
    for path, function in object_graph(model._runner).functions():
        for number, trace in enumerate(function.traces):
            about: dict[str, Any] = {"trace": str(trace), "missing_ops": [], "error": None}
            facts.setdefault(path, []).append(about)
            try:
                call = Call(model, signature=f"{path}:{number}")
                if _may_lack_ops(call):
                    about["missing_ops"] = [*_missing_ops(call)]
                calls.append(call)
            except TailraceError as error:
                about["error"] = str(error)
    return facts, calls


def _may_lack_ops(call: Call) -> bool:
    """Much quicker than planning, which matters for a Keras model with a function for each layer."""
    return any(find_op(op) is None and op not in HANDLERS for op in {node.op for node in _reached([call])})


def _missing_ops(call: Call) -> dict[str, dict[str, Any]]:
    nodes: dict[str, list[Node]] = {}
    try:
        block = call.runner.lower(call.key(call.inputs))
    except (InvalidArgumentError, ModelFormatError):
        if _unsupported_dtypes(_reached([call])):  # which is reported instead
            return {}
        raise
    for node in block.walk():
        if node.op == MISSING:
            nodes.setdefault(node.label, []).append(node)
    return {
        op: {
            "node": found[0].name,
            "from": None if "layer" in found[0].attrs else origin(op).removeprefix(", from ") or None,
            "skeleton": skeleton(f"op_{number}", found),
        }
        for number, (op, found) in enumerate(nodes.items(), 1)
    }


def _layer(layer: LayerSummary) -> dict[str, Any]:
    return {
        "name": layer.name,
        "class": layer.kind,
        "outputs": [{"dtype": None, "shape": None} if spec is None else _spec(spec) for spec in layer.outputs],
        "parameters": layer.parameters,
        "inputs": list(layer.inputs),
    }


def _try_call(call: Call) -> tuple[dict[str, Sample], dict[str, int] | None]:
    """Made-up inputs, and how many steps of each op NumPy serves in a call with them, if one succeeds."""
    recorder = Recorder()
    try:
        samples = find_samples(call, {}, small=True)
        call.runner.run(*call.request(arrays_of(samples)), None, recorder)
    except TailraceError:  # the first guess still shows the form of a call
        return next(guesses(call.inputs)), None
    in_python = (step for step, _, _, ran_in_python, *_ in recorder.samples() if ran_in_python)
    return samples, dict(Counter(step.op for step in in_python if not step.function.foreign).most_common())


def _snippet(samples: dict[str, Sample], options: dict[str, Any]) -> str:
    arguments = [repr(options["model"]), *(f"{name}={value!r}" for name, value in options.items() if name != "model")]
    return "\n".join(
        [
            "import numpy as np\nimport tailrace\n",
            f"model = tailrace.load({', '.join(arguments)})",
            "results = model.predict({",
            *(f"    {name!r}: {sample.code()}," for name, sample in samples.items()),
            "})\nprint(results)",
        ]
    )


def model_facts(model: Model, options: dict[str, Any]) -> dict[str, Any]:
    """`options` are those of `load` that the snippet repeats, after "model"."""
    calls = {name: Call(model, signature=name) for name in model.signatures}
    definition, sizes = model._runner.model, [array.size for array in model.weights.values()]
    functions, traces = _functions(model)
    everything = [*calls.values(), *traces]
    nodes = list(_reached(everything))
    unsupported = _unsupported_dtypes(nodes)
    # Where there are signatures, the functions mostly repeat their nodes.
    counted = _reached(calls.values()) if calls else nodes
    ops = Counter(node.attrs["layer"].kind if node.op == CUSTOM_LAYER else node.op for node in counted)
    files = {each.files for each in (definition.request, definition.checkpoint) if each is not None}
    if definition.request is not None and isinstance(definition.request.checkpoint, WeightsFile):
        files.add(definition.request.checkpoint.files)
    shown = next(iter(everything), None)
    with suppress(InvalidArgumentError):
        shown = Call(model)
    if shown is not None and shown.name != DEFAULT_SIGNATURE:
        options = {**options, "signature": shown.name}
    lacking = [call for call in traces if _may_lack_ops(call)]
    missing = {op: about for call in (*lacking, *calls.values()) for op, about in _missing_ops(call).items()}
    samples, numpy_ops = ({}, None) if shown is None else _try_call(shown)
    return {
        **model.metadata,
        "bytes": sum(each.size_read() for each in files),
        "weights": {"tensors": len(sizes), "elements": sum(sizes)},
        "signatures": {
            name: {
                side: {
                    key: _port(calls[name], getattr(calls[name].ports, side)[key], spec)
                    for key, spec in getattr(signature, side).items()
                }
                for side in ("inputs", "outputs")
            }
            for name, signature in model.signatures.items()
        },
        "composite_inputs": {name: found for name, call in calls.items() if (found := _composite_inputs(call))},
        "features": {name: found for name, call in calls.items() if (found := _features(call))},
        "functions": functions,
        **({"layers": [*map(_layer, definition.layers)]} if definition.layers else {}),
        "ops": dict(ops.most_common()),
        "tables": {
            name: {"keys": dtype_name(table.key_dtype), "values": dtype_name(table.value_dtype), "size": len(table)}
            for name, table in model.resources.hash_tables.items()
        },
        "missing_ops": missing,
        "unsupported_dtypes": unsupported,
        "numpy_ops": numpy_ops,
        "snippet": shown and _snippet(samples, options),
    }


def checkpoint_facts(checkpoint: "Checkpoint") -> dict[str, Any]:
    return {
        "format": f"checkpoint-v{checkpoint.version}",
        "variables": {
            name: {
                **_spec(spec),
                "partitions": [{"slice": str(part), "file": file} for part, file in checkpoint.parts(name)],
            }
            for name, spec in sorted(checkpoint.variables.items())
        },
    }
