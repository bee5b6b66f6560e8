"""Trials of `tailrace run` on damaged files of rows: CSV, JSON Lines, TFRecord and Parquet, also gzipped."""

import atexit
import gzip
import io
import json
import shutil
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from files import damaged, damaged_json

from tailrace.cli import _parser, run

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from table_models import example, tfrecord, write_table_model

ROWS = [
    {"id": "007", "age": 1.5, "code": "é", "count": 1, "city": "Oslo", "tags": ["a", "b"], "ids": [1, 2], "seen": [3]},
    {"id": "=1", "age": -2.0, "code": 'a, "b"\nc', "count": 2, "city": "", "tags": [], "ids": [5], "seen": [4, 5]},
]
SIGNATURES = ["serving_default", "text", "number", "ragged", "parse", "padded", "indirect", "classify"]
MARKS = [b'"', b",", b";", b"\t", b"\n", b"\r", b"[", b"]", b"\xef\xbb\xbf", b"1e999", b"nan", b"-", b" ", b"\0"]
PARSER = _parser()


def read_seeds(_):
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    write_table_model(folder / "model")
    return folder


def delimited(chance):
    def cell(value):
        text = value if isinstance(value, str) else json.dumps(value)
        return '"{}"'.format(text.replace('"', '""')) if set(text) & set('",\n') else text

    separator = chance.choice(",;\t")
    data = "".join(separator.join(map(cell, row)) + "\n" for row in [ROWS[0], *map(dict.values, ROWS)]).encode()
    at = chance.randint(0, len(data))
    return data[:at] + chance.choice(MARKS) + data[at + chance.randrange(3) :]


def json_lines(chance):
    return b"\n".join([json.dumps(ROWS[0]).encode(), damaged_json(chance, json.dumps(ROWS[1]))])


def records(chance):
    first, second = (example(**row) for row in ROWS)
    return tfrecord([first, damaged(chance, "record", second)])  # behind the checksums


def parquet(chance):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(ROWS), file, compression="none", use_dictionary=chance.random() < 0.5)
    return damaged(chance, "table", file.getvalue())


def trial(chance, folder, show=lambda *_: None):
    makers = {"csv": delimited, "jsonl": json_lines, "tfrecord": records, "parquet": parquet}
    name = chance.choice([*makers])
    data = makers[name](chance)
    if chance.random() < 0.1:
        name, data = f"{name}.gz", gzip.compress(data, mtime=0)
    if chance.random() < 0.3:
        data = damaged(chance, name, data)
    (folder / f"rows.{name}").write_bytes(data)
    words = ["run", folder / "model", "--input", folder / f"rows.{name}", "--signature", chance.choice(SIGNATURES)]
    words += ["-o", folder / f"out.{chance.choice(['csv', 'jsonl', 'parquet', 'npz'])}"]
    words += chance.choice([[], [], ["--keep", "id"], ["--keep", "tags"]])
    show(data, *words)
    run.main(PARSER.parse_args([str(word) for word in words]))
