"""Build TF.js models in tests, as mappings of file names to bytes."""

import json

import numpy as np


def node(name, op, *inputs, **attrs):
    return {"name": name, "op": op, "input": list(inputs), "attr": attrs}


def const(name, dtype="DT_FLOAT"):
    return node(name, "Const", dtype={"type": dtype}, value={"tensor": {"dtype": dtype}})


def weight(name, stored, dtype=None, **quantization):
    """A manifest entry and its bytes. With `dtype`, the array is that type's quantised form."""
    entry = {"name": name, "shape": list(stored.shape), "dtype": dtype or stored.dtype.name}
    if dtype:
        entry["quantization"] = {"dtype": stored.dtype.name, **quantization}
    if stored.dtype == object:
        return entry | {"dtype": "string"}, b"".join(len(s).to_bytes(4, "little") + s for s in stored.flat)
    return entry, stored.tobytes()


def model_files(nodes, weights=(), shard_size=1 << 20, functions=(), **fields):
    data = b"".join(data for _, data in weights)
    shards = {f"shard{i}": data[at : at + shard_size] for i, at in enumerate(range(0, len(data), shard_size))}
    model = {
        "modelTopology": {"node": nodes, "library": {"function": list(functions)}},
        "weightsManifest": [{"paths": list(shards), "weights": [entry for entry, _ in weights]}],
        **fields,
    }
    return {"model.json": json.dumps(model).encode(), **shards}


def scaling_model(**options):
    """y = x * [0, 1, ... 5]"""
    nodes = [
        node("x", "Placeholder", dtype={"type": "DT_FLOAT"}),
        const("w"),
        node("y", "Mul", "x", "w", T={"type": "DT_FLOAT"}),
    ]
    return model_files(nodes, [weight("w", np.arange(6, dtype=np.float32))], **options)


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder
