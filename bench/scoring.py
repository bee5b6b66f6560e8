"""Scores a CSV file with `tailrace run`, and with a script of pandas and TensorFlow. Times include the start.

python bench/scoring.py MODEL PYTHON_WITH_TENSORFLOW

MODEL is a SavedModel whose inputs are columns of shape [?, 1], such as the conformance collection's bench/tabular.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.csv

import tailrace

ROWS, ROUNDS = 1_000_000, 3
PEER = """
import sys
import numpy as np, pandas as pd, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
call = model.signatures["serving_default"]
dtypes = {k: object if s.dtype == tf.string else s.dtype.name for k, s in call.structured_input_signature[1].items()}
rows = pd.read_csv(sys.argv[2], dtype=dtypes, keep_default_na=False)
columns = {name: rows[name].to_numpy()[:, None] for name in dtypes}
parts = [call(**{k: tf.constant(v[at : at + 4096]) for k, v in columns.items()}) for at in range(0, len(rows), 4096)]
results = {name: np.concatenate([part[name] for part in parts])[:, 0] for name in parts[0]}
pd.DataFrame({"id": rows["id"], **results}).to_csv(sys.argv[3], index=False)
"""
# A child's own peak would start at that of this process.
OURS = """
import sys
from tailrace.cli import main
assert main(sys.argv[1:]) == 0
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def words_for(model, rng):
    """Nine in ten are known to the model's tables."""
    tables = [table for table in model.resources.hash_tables.values() if table.key_dtype.hasobject]
    known = [key.decode() for table in tables for key in table.export()[0]]
    return [*known, *(f"x{number}" for number in rng.integers(10**5, size=len(known) // 9 + 1))]


def write_rows(model, path, copies):
    rng = np.random.default_rng(0)
    words, columns = pa.array(words_for(model, rng)), {"id": np.arange(ROWS)}
    for name, spec in model.inputs.items():
        is_text = spec.dtype.hasobject
        columns[name] = words.take(rng.integers(len(words), size=ROWS)) if is_text else rng.normal(size=ROWS).round(4)
    table = pa.concat_tables([pa.table(columns)] * copies)
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))


def timed(*command):
    start = time.perf_counter()
    done = subprocess.run(command, check=True, capture_output=True, env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3"})
    return time.perf_counter() - start, done.stdout


def main(source, peer_python, folder):
    rows, ours, theirs = (folder / name for name in ("rows.csv", "ours.csv", "theirs.csv"))
    command = [sys.executable, "-c", OURS, "run", source, "--input", rows, "--keep", "id", "-o", ours]
    model = tailrace.load(source)
    write_rows(model, rows, 1)
    rounds = [(timed(*command), timed(peer_python, "-c", PEER, source, rows, theirs)) for _ in range(ROUNDS)]
    np.testing.assert_allclose(*(pyarrow.csv.read_csv(path).to_pandas() for path in (ours, theirs)), 1e-3, 1e-5)
    our_seconds, their_seconds = (median(seconds for seconds, _ in side) for side in zip(*rounds))
    print(f"{ROWS:,} rows: {our_seconds:.2f} s, against {their_seconds:.2f} s: {our_seconds / their_seconds:.2f}")
    write_rows(model, rows, 10)
    seconds, peak = timed(*command)
    print(f"peak memory: {int(rounds[0][0][1]) >> 10} MB; ten times the rows: {int(peak) >> 10} MB, {seconds:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(*sys.argv[1:3], Path(folder))
