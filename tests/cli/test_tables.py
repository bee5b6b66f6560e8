"""`tailrace run` on files of rows."""

import csv
import gzip
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tailrace
from table_models import example, tfrecord, write_table_model
from tailrace.cli import main
from tailrace.cli.tables import delimited

CLEAN = 'id,age,code,count\n007,1.5,007,1\n-8,,"a, ""b""\nc",2\n9,3,é,3\n'
ROWS = [
    {"id": "007", "age": 1.5, "code": "007", "count": 1},
    {"id": "-8", "age": None, "code": 'a, "b"\nc', "count": 2},
    {"id": "9", "age": 3.0, "code": "é", "count": 3},
]
SCORED = [
    ["id", "echo", "pair_0", "pair_1", "score"],
    ["007", "007", "1.5", "1", "4"],
    ["-8", 'a, "b"\nc', "nan", "2", "nan"],
    ["9", "é", "3", "3", "9"],
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table_model(tmp_path / "model")


@pytest.fixture(params=[7, delimited.BLOCK_CHARACTERS], ids=["small blocks", "one block"])
def blocks(request, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", request.param)


@pytest.fixture
def run(capsys):
    def run(name, data, *words, status=0):
        Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
        code, printed = main(["run", "model", "--input", name, *words]), capsys.readouterr()
        assert code == status, printed.err
        return printed[status]

    return run


def cells(text, delimiter=","):
    return list(csv.reader(io.StringIO(text), delimiter=delimiter))


def saved_as(**options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(cells(CLEAN))
    return text.getvalue()


def parquet_bytes():
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(ROWS), file, row_group_size=2)
    return file.getvalue()


FORMS = {
    "clean.csv": CLEAN,
    "windows.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n \r\n",
    "mac.csv": CLEAN.replace("\n", "\r").rstrip(),
    "quoted.csv": saved_as(quoting=csv.QUOTE_ALL),
    "tabs.tsv": saved_as(delimiter="\t"),
    "tabs.csv": saved_as(delimiter="\t").replace("1.5", "1,5"),
    "german.csv": saved_as(delimiter=";").replace("1.5", "1,5"),
    "spaced.csv": CLEAN.replace("id,age,code,count", "ID, Age ,CODE,count")
    .replace("1.5", " 1.5")
    .replace(",3\n", ",3.0\n"),
    "packed.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
    "rows.parquet": parquet_bytes(),
    "rows.parquet.gz": gzip.compress(parquet_bytes(), mtime=0),
    "rows.jsonl": "".join(json.dumps({**row, "other": 1}) + "\n" for row in ROWS),
    "rows.tfrecord-00000-of-00001": tfrecord(example(**{k: v for k, v in row.items() if v}) for row in ROWS),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_same_rows(run, blocks, name):
    run(name, FORMS[name], "--keep", "id", "-o", "out.csv", "--batch-size", "2")
    assert cells(Path("out.csv").read_text("utf-8")) == SCORED


@pytest.mark.parametrize("name", ["german.csv", "packed.csv.gz", "rows.parquet", "rows.jsonl", [*FORMS][-1]])
def test_standard_input(name):
    data = FORMS[name].encode() if isinstance(FORMS[name], str) else FORMS[name]
    words = ["run", "model", "--input", "-", "--keep", "id", "-o", "out.tsv"]
    subprocess.run([sys.executable, "-m", "tailrace", *words], input=data, check=True)
    assert cells(Path("out.tsv").read_text("utf-8"), "\t") == SCORED


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-16-le"])
def test_another_encoding(run, encoding):
    assert "--encoding" in run("rows.csv", CLEAN.encode(encoding), status=1)
    assert cells(run("rows.csv", CLEAN.encode(encoding), "--keep", "id", "--encoding", encoding)) == SCORED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Report of May\n\n" + CLEAN, "line 1: 'Report of May' is not the header, which is line 3"),
        (CLEAN + "1,old,x,1\n", "line 6: in the column 'age', 'old' is not a number"),
        (CLEAN + '1,"1,5",x,1\n', "line 6: in the column 'age', '1,5' is not a number"),
        (CLEAN + "1,1,x,\n", "line 6: the table cannot feed the input 'count'"),
        (CLEAN + "1,1,x,2.5\n", "line 6: the table cannot feed the input 'count', which is int32[?, 1]: in the column"),
        (CLEAN + "1,1,x\n", "line 6: it has 3 cells, and the header has 4"),
        (CLEAN + "\n1,1,x,1\n", "line 6: a blank line"),
        (CLEAN + '1,1,x,"1\n2,2,y,2\n', "line 6: a quote is opened and never closed"),
        ("age;code;count\n1,5;a;1\n1.234;a;1\n", "line 3: in the column 'age', '1.234' is ambiguous"),
        ("age,code,cuont\n1,a,1\n", "no column 'count'; did you mean 'cuont'"),
        ("age,code,count,age\n1,a,1,2\n", "2 columns with the name 'age'"),
        ("1,a,1\n", "must be a header that names the columns"),
        ("age,code,count\n", "has only a header"),
        ("", "is empty"),
        (CLEAN.encode("cp1252"), "line 5, is not text in UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged or cut short"),
    ],
    ids=lambda _: "",
)
def test_a_bad_file_is_explained_and_the_old_output_kept(run, blocks, text, message):
    Path("out.parquet").write_text("old")
    assert message in run("rows.csv", text, "-o", "out.parquet", status=1)
    assert Path("out.parquet").read_text() == "old"
    assert sorted(os.listdir()) == ["model", "out.parquet", "rows.csv"]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.jsonl", "{\n", "line 1"),
        ("a.parquet", parquet_bytes()[:-9], "cannot be read as Parquet"),
        ("a.tfrecord", tfrecord([example(age=1.0)])[:-1], "record 1: the file is cut short"),
        ("a.tfrecord", tfrecord([example(age=1.0)]).replace(b"age", b"ago"), "record 1: it is damaged"),
        ("a.tfrecord", tfrecord([example(age=1.0, code="a")]), "has no feature 'count'"),
        ("a.tfrecord", tfrecord([example(age=1.0, code="a", count=c) for c in (1, [1, 2])]), "record 2: the feature"),
    ],
    ids=lambda _: "",
)
def test_other_bad_files(run, name, data, message):
    Path("out.jsonl").write_text("old")
    assert message in run(name, data, "-o", "out.jsonl", status=1)
    assert Path("out.jsonl").read_text() == "old"


def test_each_output_format(run):
    first = {"id": "007", "echo": "007", "pair": [1.5, 1.0], "score": 4.0}
    for name in ("out.parquet", "out.jsonl.gz", "out.json", "out.npz"):
        run("rows.csv", CLEAN, "--keep", "id", "-o", name)
    assert list(pq.read_table("out.parquet").to_pylist()[0].items()) == list(first.items())
    assert json.loads(gzip.decompress(Path("out.jsonl.gz").read_bytes()).splitlines()[0]) == first
    assert json.loads(Path("out.json").read_text())["predictions"][0] == first
    with np.load("out.npz") as arrays:
        assert (arrays["id"].tolist(), arrays["score"].shape) == (["007", "-8", "9"], (3, 1))


def test_values_are_saved_as_tables_too():
    for name in ("out.csv", "out.parquet"):
        assert main(["run", "model", "--signature", "number", "--input", "[[1], [2]]", "-o", name]) == 0
    assert cells(Path("out.csv").read_text()) == [["scaled"], ["2"], ["4"]]
    assert pq.read_table("out.parquet").to_pydict() == {"scaled": [2, 4]}


def test_formulas_stay_text(run):
    words = ["=1+1", "+a", "-2+3", "@x", "\tx", " =1", "-5", "+1.5e3", "a=b"]
    text = "code,=id\n" + "".join(f'"{word}","{word}"\n' for word in words)
    guarded = [f"'{word}" for word in words[:6]] + words[6:]
    options = ["--signature", "text", "--keep", "=id"]
    assert cells(run("a.csv", text, *options)) == [["'=id", "echo"], *([word, word] for word in guarded)]
    assert cells(run("a.csv", text, *options, "--allow-formulas"))[1] == ["=1+1", "=1+1"]


def test_a_sole_input(run, blocks):
    assert cells(run("a.csv", "code\ngood, really\n\n5\" tall\n\n", "--signature", "text"))[1:] == [
        ["good, really"], [""], ['5" tall'],
    ]  # fmt: skip
    assert cells(run("a.csv", "age\n1,5\n\n2\n", "--signature", "number"))[1:] == [["3"], ["nan"], ["4"]]
    assert cells(run("a.csv", "id,years\n1,4\n", "--signature", "number", "--keep", "id")) == [
        ["id", "scaled"],
        ["1", "8"],
    ]
    assert "with --keep" in run("a.csv", "id,years\n1,4\n", "--signature", "number", status=1)
    assert "--lines" in run("a.csv", "good\nbad\n", "--signature", "text", status=1)
    assert "['good' 'bad']" in run("a.csv", "good\nbad\n", "--signature", "text", "--lines")
    assert "[[2.]\n [4.]]" in run("a.csv", "1\n2\n", "--signature", "number")


@pytest.mark.parametrize("text", ["1\n\n2\n", "1\t\t2\n3\t4\t\n", "\t1\n2\t\n"])
def test_a_gap_among_numbers_shifts_nothing(run, text):
    assert ", line " in run("a.txt", text, "--signature", "number", status=1)


def test_lists_and_features(run):
    joined = run("a.csv", 'tags\n"[""a"", ""b""]"\n[]\n', "--signature", "ragged")
    assert cells(joined) == [["joined"], ["ab"], [""]]
    assert run("a.jsonl", '{"tags": ["a", "b"]}\n["c"]\n', "--signature", "ragged") == '"ab"\n"c"\n'
    expected = [["age", "city", "ids", "tags"], ["1", "Oslo", "3", "x"], ["2", "Rome", "7", ""]]
    rows = [{"age": 1.0, "city": "Oslo", "ids": [1, 2], "tags": "x"}, {"age": 2.0, "ids": [7]}]
    for name, data in {
        "a.csv": 'age,city,ids,tags\n1,Oslo,"[1, 2]",x\n2,,7,\n',
        "a.jsonl": "\n".join(map(json.dumps, rows)),
        "a.tfrecord": tfrecord(example(**row) for row in rows),
    }.items():
        run(name, data, "--signature", "parse", "-o", "out.csv")
        assert cells(Path("out.csv").read_text()) == expected
    assert cells(run("a.csv", "age\n1\n", "--signature", "parse", "--output", "city")) == [["city"], ["Rome"]]


def test_inspect_lists_features_and_ragged_inputs(capsys):
    assert main(["inspect", "model"]) == 0
    lines = {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}
    assert {"age float32[1] required", 'city string[] default "Rome"', "ids int64[?] sparse"} <= lines
    assert "tags, tags_1 may be given as one, tags: ragged string[?, ?]" in lines


def test_the_sentiment_example_scores_each_review(capsys):
    Path("reviews.csv").write_text("review\nA superb cast\nA dull story\n")
    assert main(["run", str(Path(__file__).parents[2] / "examples/sentiment/model"), "--input", "reviews.csv"]) == 0
    header, *rows = cells(capsys.readouterr().out)
    assert (header, np.float32(rows).argmax(1).tolist()) == (["scores_0", "scores_1"], [1, 0])


def test_a_terminal_gets_a_bar_and_no_control_characters():
    pty = pytest.importorskip("pty")
    Path("a.csv").write_text("code\n\x1b[2Jx\n")
    ours, theirs = pty.openpty()
    words = ["run", "model", "--signature", "text", "--input", "a.csv"]
    subprocess.run(
        [sys.executable, "-m", "tailrace", *words],
        stdout=theirs,
        stderr=theirs,
        check=True,
        env={**os.environ, "TQDM_NCOLS": "60", "TQDM_NROWS": "9"},
    )
    shown = os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    assert b"%|" in shown and rb"\x1b[2Jx" in shown and b"\x1b[2J" not in shown


@pytest.mark.parametrize(("words", "sizes"), [((), {256, 512, 1024}), (("--batch-size", "200"), {200})])
def test_a_light_model_gets_larger_batches_unless_their_size_is_given(run, monkeypatch, words, sizes):
    seen = []

    def identity(node):
        seen.append(len(node.inputs[0]))
        return node.inputs[0]

    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 4096)
    tailrace.register_op("Identity", identity)
    try:
        printed = run("rows.csv", "code\n" + "a\n" * 6000, "--signature", "text", *words)
    finally:
        tailrace.deregister_op("Identity")
    assert cells(printed) == [["echo"]] + [["a"]] * 6000
    assert sizes <= set(seen) and max(seen) == max(sizes)


@pytest.mark.usefixtures("blocks")
def test_a_space_after_each_separator_is_no_part_of_a_cell(run):
    header = "age, code, count\n"
    assert cells(run("rows.csv", header + "1, 007, 2\n"))[1] == ["007", "1", "2", "4"]
    assert "line 3: in ' \"b\"', a space" in run("rows.csv", header + '1, a, 2\n1, "b", 2\n', status=1)
    assert cells(run("rows.csv", "age,code,count\n1, 007,2\n"))[1][0] == " 007"


@pytest.mark.usefixtures("blocks")
def test_a_spreadsheets_empty_rows_at_the_end_change_nothing(run):
    assert cells(run("rows.csv", CLEAN + ",,,\n,,,\n", "--keep", "id")) == SCORED
    printed = run("rows.csv", "id,age\n1,2\n,\n3,\n,\n", "--signature", "number")
    assert cells(printed) == [["scaled"], ["4"], ["nan"], ["nan"]]
