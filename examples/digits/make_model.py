"""Train the example model and write it as a TF.js graph model. Needs `pip install scikit-learn`."""

import json
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

HERE = Path(__file__).parent
SHARD = "group1-shard1of1.bin"
FULL_INK = 16
SAMPLES = 10
FLOAT, INT = {"type": "DT_FLOAT"}, {"type": "DT_INT32"}


def node(name, op, *inputs, **attrs):
    return {"name": name, "op": op, "input": inputs, "attr": attrs}


def shape(*sizes):
    return {"dim": [{"size": str(size)} for size in sizes]}


def port(name, dtype, *sizes):
    return {"name": f"{name}:0", "dtype": dtype["type"], "tensorShape": shape(*sizes)}


def store(name, value):
    """A weight's Const, its manifest entry and its bytes. Floats are stored in half precision."""
    is_float = value.dtype.kind == "f"
    dtype = FLOAT if is_float else INT
    tensor = {"dtype": dtype["type"], "tensorShape": shape(*value.shape)}
    entry = {"name": name, "shape": value.shape, "dtype": "float32" if is_float else "int32"}
    if is_float:
        entry["quantization"] = {"dtype": "float16"}
    data = value.astype("<f2" if is_float else "<i4").tobytes()
    return node(name, "Const", dtype=dtype, value={"tensor": tensor}), entry, data


def write_model(network, folder):
    weights = {
        "pixels/shape": np.array([-1, 64]),
        "hidden/kernel": network.coefs_[0] / FULL_INK,
        "hidden/bias": network.intercepts_[0],
        "logits/kernel": network.coefs_[1],
        "logits/bias": network.intercepts_[1],
        "digit/axis": np.array(1),
    }
    constants, entries, data = zip(*(store(name, value) for name, value in weights.items()))
    nodes = [
        *constants,
        node("image", "Placeholder", dtype=FLOAT, shape={"shape": shape(-1, 8, 8)}),
        node("pixels", "Reshape", "image", "pixels/shape", T=FLOAT),
        node("hidden/MatMul", "MatMul", "pixels", "hidden/kernel", T=FLOAT),
        node("hidden/BiasAdd", "BiasAdd", "hidden/MatMul", "hidden/bias", T=FLOAT),
        node("hidden", "Relu", "hidden/BiasAdd", T=FLOAT),
        node("logits/MatMul", "MatMul", "hidden", "logits/kernel", T=FLOAT),
        node("logits", "BiasAdd", "logits/MatMul", "logits/bias", T=FLOAT),
        node("probabilities", "Softmax", "logits", T=FLOAT),
        node("digit", "ArgMax", "logits", "digit/axis", T=FLOAT, output_type=INT),
    ]
    model = {
        "format": "graph-model",
        "generatedBy": "examples/digits/make_model.py",
        "signature": {
            "inputs": {"image": port("image", FLOAT, -1, 8, 8)},
            "outputs": {"digit": port("digit", INT, -1), "probabilities": port("probabilities", FLOAT, -1, 10)},
        },
        "modelTopology": {"node": nodes},
        "weightsManifest": [{"paths": [SHARD], "weights": entries}],
    }
    folder.mkdir(exist_ok=True)
    (folder / "model.json").write_text(json.dumps(model) + "\n")
    (folder / SHARD).write_bytes(b"".join(data))


def main():
    digits = load_digits()
    train, test, train_labels, test_labels = train_test_split(digits.data, digits.target, random_state=0)
    network = MLPClassifier((32,), max_iter=1000, random_state=0).fit(train / FULL_INK, train_labels)
    print(f"{network.score(test / FULL_INK, test_labels):.1%} right on {len(test)} held-out digits")
    write_model(network, HERE / "model")
    np.save(HERE / "images.npy", test[:SAMPLES].reshape(-1, 8, 8).astype(np.float32))
    np.save(HERE / "labels.npy", test_labels[:SAMPLES].astype(np.int32))


if __name__ == "__main__":
    main()
