"""Say what a model takes, gives and needs, or what a checkpoint holds."""

import argparse
import json
import textwrap
from collections.abc import Iterator
from typing import Any

import tailrace
from tailrace.cli.options import add_model_options, load_model
from tailrace.cli.summary import checkpoint_facts, model_facts
from tailrace.errors import ModelFormatError, printable

EXAMPLES = """examples:
  tailrace inspect examples/digits/model
  tailrace inspect exported --json
  tailrace inspect runs/model.ckpt-77
"""
_WIDEST_COLUMN = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("--json", action="store_true", help="print the same as JSON")


def _facts(arguments: argparse.Namespace) -> dict[str, Any]:
    options = {"model": arguments.model, "checkpoint": arguments.checkpoint}
    options["tags"] = arguments.tags
    try:
        model = load_model(arguments)
    except ModelFormatError as error:
        if not _names_checkpoint(arguments.model):
            raise error from None
        return checkpoint_facts(tailrace.open_checkpoint(arguments.model))
    with model:
        return model_facts(model, {name: value for name, value in options.items() if value is not None})


def _names_checkpoint(path: str) -> bool:
    """And no model, whose own error would say more."""
    from tailrace.formats.checkpoint.locate import locate
    from tailrace.formats.sources import names_model

    try:
        return not names_model(path) and bool(locate(path))
    except ModelFormatError:
        return False


def main(arguments: argparse.Namespace) -> None:
    facts = _facts(arguments)
    if arguments.json:
        print(json.dumps(facts, indent=2))
    else:
        print("\n".join(map(printable, _checkpoint_lines(facts) if "variables" in facts else _model_lines(facts))))


def _spec(spec: dict[str, Any]) -> str:
    sizes = "..." if spec["shape"] is None else ", ".join("?" if size is None else str(size) for size in spec["shape"])
    return f"{spec['dtype'] or '?'}[{sizes}]"


def _layer_lines(layers: list[dict[str, Any]]) -> Iterator[str]:
    rows = [("layer", "class", "output", "parameters", "connected to")]
    for layer in layers:
        outputs = ", ".join(map(_spec, layer["outputs"]))
        rows.append((layer["name"], layer["class"], outputs, f"{layer['parameters']:,}", ", ".join(layer["inputs"])))
    rows.append(("total", "", "", f"{sum(layer['parameters'] for layer in layers):,}", ""))
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows)]
    for name, kind, outputs, count, inputs in rows:
        yield f"{name:{widths[0]}}  {kind:{widths[1]}}  {outputs:{widths[2]}}  {count:>{widths[3]}}  {inputs}".rstrip()


def _feature_lines(features: dict[str, Any]) -> Iterator[str]:
    if features:
        yield "  It parses tf.Examples, and also takes a table of their features:"
    width = min(max(map(len, [*features, ""])), _WIDEST_COLUMN)
    for name, feature in features.items():
        if None in feature["shape"]:
            about = feature["kind"] if feature["default"] is None else f"padded with {json.dumps(feature['default'])}"
        else:
            about = "required" if feature["default"] is None else f"default {json.dumps(feature['default']):.80}"
        yield f"    {name:{width}}  {_spec(feature):12}  {about}"


def _checkpoint_lines(facts: dict[str, Any]) -> Iterator[str]:
    yield f"{facts['format']}, {len(facts['variables']):,} variables"
    for name, variable in facts["variables"].items():
        yield f"  {name}  {_spec(variable)}"
        if len(variable["partitions"]) > 1:
            yield from (f"    {part['slice']}  in {part['file']}" for part in variable["partitions"])


def _code(title: str, code: str) -> Iterator[str]:
    yield from ("", title, "")
    yield from code.split("\n")


def _counts(ops: dict[str, int]) -> Iterator[str]:
    counts = ", ".join(f"{op}\N{NO-BREAK SPACE}{count}" for op, count in ops.items())
    return (f"  {line}".replace("\N{NO-BREAK SPACE}", " ") for line in textwrap.wrap(counts, 100))


def _model_lines(facts: dict[str, Any]) -> Iterator[str]:
    yield f"format:   {facts['format']}" + (f" ({facts['producer']})" if facts.get("producer") else "")
    yield "size:     {:,} bytes, {elements:,} weights in {tensors:,} tensors".format(facts["bytes"], **facts["weights"])
    for name, signature in facts["signatures"].items():
        yield from ("", f"signature {name}")
        width = max(map(len, [*signature["inputs"], *signature["outputs"], ""]))
        for side, ports in signature.items():
            yield from (f"  {side[:-1]:6}  {key:{width}}  {_spec(spec)}" for key, spec in ports.items())
        for key, group in facts["composite_inputs"].get(name, {}).items():
            yield f"  {', '.join(group['keys'])} may be given as one, {key}: {group['spec']}"
        yield from _feature_lines(facts["features"].get(name, {}))
    for name, traces in facts["functions"].items():
        yield from ("", f"function {name}")
        for number, trace in enumerate(traces):
            yield f"  {number}: {trace['trace']}"
            if trace["missing_ops"]:
                yield f"     needs {', '.join(trace['missing_ops'])}"
            if trace["error"]:
                yield f"     cannot run: {trace['error']}"
    if "layers" in facts:
        yield from ("", *_layer_lines(facts["layers"]))
    yield from ("", "ops") if facts["ops"] else ()
    yield from _counts(facts["ops"])
    yield from ("", "tables") if facts["tables"] else ()
    for name, table in facts["tables"].items():
        yield f"  {name}  {table['size']:,} of {table['keys']} to {table['values']}"
    for op, about in facts["missing_ops"].items():
        source = f", from {about['from']}" if about["from"] else ""
        title = f"missing op {op} (node {about['node']}{source}). Define it, and pass the file as --plugin:"
        yield from _code(title, f"import tailrace\n\n{about['skeleton']}")
    for dtype, node in facts["unsupported_dtypes"].items():
        yield from ("", f"unsupported dtype {dtype} (node {node}): a call that needs this node is refused.")
    if not facts["signatures"] and not facts["functions"]:
        yield from ("", "This model has no signature and no function to call.")
    elif not facts["missing_ops"] and not facts["unsupported_dtypes"]:
        yield from ("", "All of these ops are built in or registered.")
    if facts["numpy_ops"]:
        yield "NumPy serves these steps of a call, and `tailrace profile` gives their share of its time:"
        yield from _counts(facts["numpy_ops"])
    yield from _code("To run it from Python:", facts["snippet"]) if facts["snippet"] else ()
