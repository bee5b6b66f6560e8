"""Trials of the passes and the kernels: a conformance case's graph, with its inputs, attrs or edges changed."""

import sys

import numpy as np

import tailrace
from tailrace.formats import read_model
from tailrace.formats.definitions import Ref, read_tensor

LIMITS = tailrace.Limits(max_bytes=16 << 20, max_seconds=1, max_nodes=20_000)
NUMBERS = [0, 1, -1, 2, -2, 3, 5, 16, 17, 64, 255, 1000, 2**16, 2**31 - 1, -(2**31), 2**32, 2**62, 2**63 - 1, -(2**63)]
DTYPES = [
    "float32",
    "int32",
    "int64",
    "bool",
    "string",
    "uint8",
    "float16",
    "float64",
    "complex64",
    "variant",
    "resource",
]


def read_cases(folder, *parts):
    """Each case, with its file."""
    sys.path.insert(0, str(folder))
    import cases

    paths = [path for part in parts for path in sorted((folder / part).rglob("*.jsonl.gz"))]
    return cases, [(case, path) for path in paths for case in cases.read(path)]


def read_seeds(folder):
    cases, found = read_cases(folder, "ops", "graphs")
    seeds = []
    for case, path in found:
        run = case["runs"][0]
        if "feeds" in run and "error" not in run and "load" not in case:
            feeds = {name: cases.decode(tensor) for name, tensor in run["feeds"].items()}
            seed = (case["id"], cases.locate(case["model"], path), feeds, None if run.get("call") else [*run["expect"]])
            seeds += [seed] * (1 if case["id"].startswith("ops") else 8)
    return seeds


def changed_array(chance, array):
    array, shape, kind = array.copy(), list(array.shape), chance.randrange(10)
    if kind < 4 and array.size:
        for _ in range(chance.choice([1, 1, 2, array.size])):
            at = chance.randrange(array.size)
            if array.dtype.hasobject:
                text = array.flat[at]
                cut = chance.randint(0, len(text))
                array.flat[at] = (
                    text[:cut] + chance.randbytes(chance.randrange(3)) + text[cut + chance.choice([0, 1, 999]) :]
                )
            else:
                odd = [np.nan, np.inf, -np.inf, 1e38, 0.5] * (array.dtype.kind == "f")
                array.flat[at] = np.array(chance.choice(NUMBERS + odd)).astype(array.dtype)
        return array
    if kind == 4:
        dtype = chance.choice(DTYPES[:9])
        return np.full(shape, b"7", object) if dtype == "string" else np.ones(shape, dtype)
    position = chance.randint(0, len(shape))
    shape[position : position + chance.choice([0, 1, 1, 1])] = chance.choice(
        [[], [0], [1], [2], [3], [17], [67], [1] * 14]
    )
    filled = array if array.size else np.full(1, b"" if array.dtype.hasobject else 1, array.dtype)
    return np.resize(filled, shape) if np.prod(shape, dtype=float) < 1 << 18 else array


def changed_attr(chance, value):
    if chance.random() < 0.1:
        return chance.choice([None, 1, "", [], [1], 0.5, True, (), [[1]], "SAME"])
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return type(value)(chance.choice(NUMBERS))
    if type(value) in (list, tuple):
        items, at = list(value), chance.randint(0, len(value))
        items[at : at + 1] = chance.choice([[], items[at : at + 1] * 2, *[[changed_attr(chance, (*items, 1)[at])]] * 4])
        return type(value)(items)
    if isinstance(value, str):
        return chance.choice(
            DTYPES if value in DTYPES else ["SAME", "VALID", "EXPLICIT", "NCHW", value[1:], value[::-1]]
        )
    return (2, None) if value is None else changed_array(chance, read_tensor(value))


def change_node(chance, nodes):
    node = nodes[chance.choice([name for name in nodes if nodes[name].op != "Placeholder"] or [*nodes])]
    attrs, inputs = dict(node.attrs), list(node.inputs)
    if attrs and (chance.random() < 0.7 or not inputs):
        name = "value" if "value" in attrs else chance.choice(sorted(attrs))
        attrs[name] = changed_attr(chance, attrs[name])
    else:
        at = chance.randint(0, len(inputs))
        inputs[at : at + 1] = chance.choice([[], *[[Ref(chance.choice([*nodes]), chance.choice([0, 0, 1]))]] * 3])
    nodes[node.name] = node._replace(attrs=attrs, inputs=tuple(inputs))
    return nodes[node.name]


def trial(chance, seeds, show=lambda *_: None):
    title, source, feeds, outputs = chance.choice(seeds)
    model, feeds = read_model(source), dict(feeds)
    nodes, functions = dict(model.graph.nodes), dict(model.graph.functions)
    for _ in range(chance.choice([1, 1, 2, 3])):
        with np.errstate(all="ignore"):
            if feeds and chance.random() < 0.6:
                name = chance.choice(sorted(feeds))
                feeds[name] = changed_array(chance, feeds[name])
            elif functions and chance.random() < 0.7:
                function = functions[chance.choice(sorted(functions))]
                body = dict(function.nodes)
                functions[function.name] = function._replace(nodes=body)
                show(function.name, body and change_node(chance, body))
            else:
                show(change_node(chance, nodes))
    for name, array in [*feeds.items()] if outputs else ():  # so that a feed reaches the op, or is folded into it
        node = nodes[name.partition(":")[0]]
        attrs = {"dtype": "string" if array.dtype.hasobject else array.dtype.name, "value": array}
        is_constant = node.op == "Placeholder" and chance.random() < 0.3 and feeds.pop(name) is not None
        nodes[node.name] = node._replace(op="Const" if is_constant else node.op, attrs=attrs)
    show(title, feeds, [*nodes.values()] if len(nodes) < 20 else "")
    graph = model.graph._replace(nodes=nodes, functions=functions)
    with tailrace.Model(model._replace(graph=graph), limits=LIMITS, threads=chance.choice([1, 2])) as loaded:
        loaded.execute(feeds, outputs) if outputs else loaded.predict(feeds)
