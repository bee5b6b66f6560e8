"""Write Keras models in tests, without Keras."""

import io
import json

import h5py
import numpy as np

import tailrace
from tailrace.dtypes import dtype_name


class Output:
    def __init__(self, layer, call=0, position=0):
        self.history = [layer, call, position]

    def __getitem__(self, position):
        return Output(*self.history[:2], position)


class KerasModel:
    """`m.add("Dense", m.input("x", (None, 3)), units=2, weights=[kernel, bias])` gives the layer's Output."""

    def __init__(self, version="3.16.0"):
        self.version = version
        self.layers, self.weights, self.inputs = [], {}, []

    def input(self, name, shape, dtype="float32"):
        key = "batch_input_shape" if self.version < "3" else "batch_shape"
        config = {"name": name, key: list(shape), "dtype": dtype, "sparse": False}
        self.layers.append({"class_name": "InputLayer", "name": name, "config": config, "inbound_nodes": []})
        self.inputs.append([name, 0, 0])
        return Output(name)

    def add(self, kind, *args, weights=(), kwargs=None, name=None, **config):
        name = name or f"{kind.lower()}_{len(self.layers)}"
        config = {"name": name, "trainable": True, "dtype": "float32", **config}
        call = self._call(list(args), kwargs or {})
        self.layers.append({"class_name": kind, "name": name, "config": config, "inbound_nodes": [call]})
        self.weights[name] = list(weights)
        return Output(name)

    def _call(self, args, kwargs):
        if self.version >= "3":
            return self._plain({"args": args, "kwargs": kwargs})
        (first,) = args
        return [[*each.history, self._plain(kwargs)] for each in (first if isinstance(first, list) else [first])]

    def _plain(self, value):
        if isinstance(value, Output):
            if self.version < "3":
                return value.history
            return {"class_name": "__keras_tensor__", "config": {"keras_history": value.history}}
        if isinstance(value, dict):
            return {key: self._plain(item) for key, item in value.items()}
        return [self._plain(item) for item in value] if isinstance(value, list) else value

    def config(self, *outputs):
        wiring = {"input_layers": self.inputs, "output_layers": [output.history for output in outputs]}
        return {"class_name": "Functional", "config": {"name": "model", "layers": self.layers, **wiring}}

    def h5(self, *outputs):
        data = io.BytesIO()
        with h5py.File(data, "w") as root:
            root.attrs["keras_version"] = self.version
            root.attrs["model_config"] = json.dumps(self.config(*outputs))
            top = root.create_group("model_weights")
            top.attrs["layer_names"] = list(self.weights)
            for layer, arrays in self.weights.items():
                group = top.create_group(layer)
                group.attrs["weight_names"] = names = [f"{layer}/{position}" for position in range(len(arrays))]
                for name, array in zip(names, arrays):
                    group[name] = array
        return data.getvalue()

    def load(self, *outputs, **options):
        return tailrace.load({"model.h5": self.h5(*outputs)}, **options)


def run_layer(kind, *inputs, version="3.16.0", outputs=1, **options):
    """Run one layer, whose batch size is left free. Several inputs come to it as one list."""
    model = KerasModel(version)
    feeds = {f"x{position}": np.asarray(value) for position, value in enumerate(inputs)}
    fed = [model.input(name, (None, *value.shape[1:]), dtype_name(value.dtype)) for name, value in feeds.items()]
    made = model.add(kind, fed if len(fed) > 1 else fed[0], **options)
    results = list(model.load(*(made[position] for position in range(outputs))).predict(feeds).values())
    return results[0] if outputs == 1 else results
