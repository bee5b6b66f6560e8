"""Time Keras files against the same models' SavedModel exports, and their start against Keras's.

    python bench/keras_files.py FOLDER --keras-python PYTHON

PYTHON has TensorFlow and Keras. The models are made in FOLDER at the first run, and kept.
"""

import argparse
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

import tailrace

SHAPES = {"MobileNetV2": (1, 224, 224, 3), "ResNet50": (1, 224, 224, 3), "LSTM": (1, 100, 64)}
MAKE = """
import sys, keras, numpy as np
name, stem = sys.argv[1:]
if name == "LSTM":
    recurrent = [keras.layers.LSTM(128, return_sequences=True), keras.layers.LSTM(128)]
    model = keras.Sequential([keras.Input((100, 64)), *recurrent, keras.layers.Dense(10)])
else:
    model = getattr(keras.applications, name)(weights=None)
rng = np.random.default_rng(0)
for weight in model.weights:
    if len(weight.shape) == 1:
        weight.assign(rng.uniform(0.5, 1.5, weight.shape) - (weight.name not in ("gamma", "moving_variance")))
model.export(stem, verbose=False)
model.save(stem + ".keras")
"""
OUR_START = "import numpy, tailrace; tailrace.load({path!r}).predict(numpy.ones({shape}, 'float32'))"
THEIR_START = "import numpy, keras; keras.models.load_model({path!r})(numpy.ones({shape}, 'float32'))"


def time_calls(models: list[tailrace.Model], x: np.ndarray, runs: int) -> list[float]:
    """The median CPU time of each. They take turns, so that a busy machine slows all alike."""
    seconds = np.zeros((runs, len(models)))
    for run, position in np.ndindex(seconds.shape):
        start = time.process_time()
        models[position].predict(x)
        seconds[run, position] = time.process_time() - start
    return list(np.median(seconds, 0))


def time_start(python: str, code: str, runs: int) -> np.ndarray:
    """The least time on the clock, and on the CPU."""
    seconds = []
    for _ in range(runs):
        before, start = os.times(), time.perf_counter()
        subprocess.run([python, "-c", code], check=True, capture_output=True)
        after = os.times()
        used = after.children_user + after.children_system - before.children_user - before.children_system
        seconds.append((time.perf_counter() - start, used))
    return np.min(seconds, 0)


def compare_calls(name: str, stem: Path, runs: int) -> None:
    x = np.random.default_rng(0).normal(size=SHAPES[name]).astype(np.float32)
    models = [tailrace.load(path, threads=1) for path in (stem.with_suffix(".keras"), stem)]
    np.testing.assert_allclose(*(next(iter(model.predict(x).values())) for model in models), rtol=1e-3, atol=1e-5)
    ours, exported = (Counter(step.op for step in model.profile(x, runs=1).steps) for model in models)
    direct, export = time_calls(models, x, runs)
    print(f"{name}: a call takes {direct * 1e3:.2f} ms, and {export * 1e3:.2f} ms exported: {direct / export:.2f}")
    print(f"  steps only in the Keras file: {dict(ours - exported)}; only in the export: {dict(exported - ours)}")


def compare_starts(name: str, stem: Path, keras_python: str, runs: int) -> None:
    about = {"path": str(stem.with_suffix(".keras")), "shape": SHAPES[name]}
    ours = time_start(sys.executable, OUR_START.format(**about), runs)
    theirs = time_start(keras_python, THEIR_START.format(**about), runs)
    for clock, our, their in zip(("clock", "CPU"), ours, theirs):
        print(f"  first result, by the {clock}: {our:.2f} s, and {their:.2f} s in Keras: {our / their:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--keras-python", default=sys.executable)
    parser.add_argument("--runs", type=int, default=30, help="calls of each model")
    parser.add_argument("--starts", type=int, default=3, help="processes for each model")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in SHAPES:
        stem = arguments.folder / name
        if not stem.with_suffix(".keras").exists():
            subprocess.run([arguments.keras_python, "-c", MAKE, name, stem], check=True)
        compare_calls(name, stem, arguments.runs)
        if arguments.starts:
            compare_starts(name, stem, arguments.keras_python, arguments.starts)


if __name__ == "__main__":
    main()
