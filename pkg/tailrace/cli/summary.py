"""What `inspect` reports, as plain values."""

from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tailrace.cli.call import Call
from tailrace.cli.samples import find_samples, guesses
from tailrace.cli.skeletons import skeleton
from tailrace.dtypes import TensorSpec, dtype_name
from tailrace.errors import TailraceError
from tailrace.formats.definitions import CUSTOM_LAYER, LayerSummary, WeightsFile
from tailrace.formats.nodes import DEFAULT_SIGNATURE
from tailrace.graph.ir import MISSING, Node
from tailrace.graph.order import callees
from tailrace.model import Model
from tailrace.ops.origins import origin

if TYPE_CHECKING:
    from tailrace.formats.checkpoint.reader import Checkpoint


def _spec(spec: TensorSpec) -> dict[str, Any]:
    return {"dtype": dtype_name(spec.dtype), "shape": spec.shape and list(spec.shape)}


def _count_ops(call: Call, roots: list[str]) -> Counter[str]:
    """The file's nodes that the signatures reach. A function's count once."""
    graph, counts, functions = call.runner.model.graph, Counter[str](), set[str]()
    scopes = [(graph.nodes, roots)]
    for nodes, pending in scopes:
        seen = set()
        while pending:
            name = pending.pop()
            if name in nodes and name not in seen:
                seen.add(name)
                counts[nodes[name].attrs["layer"].kind if nodes[name].op == CUSTOM_LAYER else nodes[name].op] += 1
                pending += [*nodes[name].controls, *(ref.node for ref in nodes[name].inputs)]
                for callee in set(callees(nodes[name], graph.functions)) - functions:
                    functions.add(callee)
                    scopes.append((graph.functions[callee].nodes, [*graph.functions[callee].nodes]))
    return counts


def _missing_ops(call: Call) -> dict[str, dict[str, Any]]:
    nodes: dict[str, list[Node]] = {}
    for node in call.runner.lower(call.key(call.inputs)).walk():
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


def _snippet(call: Call, options: dict[str, Any]) -> str:
    samples = next(guesses(call.inputs))
    with suppress(TailraceError):  # the first guess still shows the form of a call
        samples = find_samples(call, {}, small=True)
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
    roots = [port.tensor.rsplit(":", 1)[0] for each in definition.signatures.values() for port in each.outputs.values()]
    files = {each.files for each in (definition.request, definition.checkpoint) if each is not None}
    if definition.request is not None and isinstance(definition.request.checkpoint, WeightsFile):
        files.add(definition.request.checkpoint.files)
    shown = calls.get(model.signature_name) or next(iter(calls.values()), None)
    if shown is not None and shown.name != DEFAULT_SIGNATURE:
        options = {**options, "signature": shown.name}
    missing = {op: about for call in calls.values() for op, about in _missing_ops(call).items()}
    return {
        **model.metadata,
        "bytes": sum(each.size_read() for each in files),
        "weights": {"tensors": len(sizes), "elements": sum(sizes)},
        "signatures": {
            name: {
                side: {key: _spec(spec) for key, spec in getattr(signature, side).items()}
                for side in ("inputs", "outputs")
            }
            for name, signature in model.signatures.items()
        },
        **({"layers": [*map(_layer, definition.layers)]} if definition.layers else {}),
        "ops": dict(_count_ops(shown, roots).most_common()) if shown else {},
        "tables": {
            name: {"keys": dtype_name(table.key_dtype), "values": dtype_name(table.value_dtype), "size": len(table)}
            for name, table in model.resources.hash_tables.items()
        },
        "missing_ops": missing,
        "snippet": shown and _snippet(shown, options),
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
