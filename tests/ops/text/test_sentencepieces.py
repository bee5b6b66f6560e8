import io
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
import sentencepiece
from google.protobuf import text_format
from support.graphs import Graph, strings

import tailrace
from checkpoint_files import node
from tailrace import InvalidArgumentError, TailraceError
from tailrace.formats.proto.messages import message_class

PLAIN = (False, False, False)
TEXT = ["the cat sat", "", "a mat"]


@cache
def trained(**options):
    file, lines = io.BytesIO(), ["the cat sat on the mat", "a cat and a hat", "that mat"] * 5
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=file, vocab_size=18, minloglevel=2, num_threads=1, **options
    )
    return file.getvalue()


def caller(op, *inputs, outputs=1, model=None, **attrs):
    graph = Graph()
    handle = graph.SentencepieceOp(model=(model or trained()).decode("utf-8", "surrogateescape"))
    name = graph.node(f"Sentencepiece{op}Op", handle, *inputs, **attrs)
    loaded = graph.load()
    return lambda *_: [each.tolist() for each in loaded.execute({}, [f"{name}:{i}" for i in range(outputs)])]


def run(op, *inputs, **options):
    return caller(op, *inputs, **options)()


def test_tokenize_gives_the_librarys_ids_and_detokenize_the_text():
    rows = sentencepiece.SentencePieceProcessor(model_proto=trained()).encode(TEXT)
    ids, splits = run("Tokenize", TEXT, 0, 1.0, *PLAIN, outputs=2)
    assert (ids, np.diff(splits).tolist()) == (rows[0] + rows[2], list(map(len, rows)))
    (pieces,) = run("IdToString", ids)
    assert run("Tokenize", TEXT, 0, 1.0, *PLAIN, out_type="string") == [pieces]
    assert run("StringToId", [*pieces, b"\xff"]) == [[*ids, 0]]
    for values in (ids, pieces):
        assert run("Detokenize", values, splits, *PLAIN) == [strings(TEXT).tolist()]
    assert run("VocabSize") == [18]
    assert run("Tokenize", strings([]), 0, 1.0, *PLAIN, outputs=2) == [[], [0]]


def test_reverse_turns_the_marks_too():
    ids, _, starts, ends = run("TokenizeWithOffsets", ["the mat"], 0, 1.0, *PLAIN, outputs=4)
    assert (starts[0], starts[1:], ends[-1]) == (0, ends[:-1], 7)
    turned = run("TokenizeWithOffsets", ["the mat"], 0, 1.0, True, True, True, outputs=4)
    assert turned == [[2, *ids[::-1], 1], [0, len(ids) + 2], [0, *starts[::-1], 0], [0, *ends[::-1], 0]]
    assert run("Detokenize", *turned[:2], True, True, True) == [[b"the mat"]]


@pytest.mark.parametrize("op", ["Tokenize", "TokenizeWithOffsets"])
def test_other_cuts_spell_the_same_text(op):
    best = run(op, ["the cat"], 2, 1.0, *PLAIN, outputs=2, return_nbest=True)
    assert run("Detokenize", *best, *PLAIN) == [[b"the cat"] * 2]
    ids, splits = run(op, ["the cat sat"] * 60, [-1, 4, 1] * 20, 0.01, *PLAIN, outputs=2)
    assert run("Detokenize", ids, splits, *PLAIN) == [[b"the cat sat"] * 60]
    assert len(set(np.diff(splits))) > 1


def test_detokenize_drops_all_leading_spaces():
    model = trained(remove_extra_whitespaces=False)
    assert run("Detokenize", ["▁", "<s>", "▁", "t", "▁"], [0, 5], *PLAIN, model=model) == [[b"t "]]


def test_threads_share_a_tokenizer():
    call = caller("Tokenize", TEXT * 2000, 0, 1.0, *PLAIN)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(call, range(3))) == [[run("Tokenize", TEXT, 0, 1.0, *PLAIN)[0] * 2000]] * 3


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("IdToString", ([18],), {}, "from 0 to 17"),
        ("Detokenize", ([1], [0, 2], *PLAIN), {}, "row splits"),
        ("Tokenize", (TEXT, [1, 1], 1.0, *PLAIN), {}, "one for each"),
        ("Tokenize", (TEXT, 0, 1.0, *PLAIN), {"return_nbest": True}, "at least 1"),
        ("VocabSize", (), {"model": b"\xffnot a model"}, "refuses the model"),
    ],
)
def test_refusals(op, inputs, options, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run(op, *inputs, **options)


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(TailraceError, match="extra 'text'"):
        run("VocabSize")


def test_the_resource_outlasts_a_pickle_a_reset_and_the_originals_end():
    escaped = "".join(f"\\{byte:03o}" for byte in trained())
    inputs = {"text": "STRING", "best": "INT32", "alpha": "FLOAT", "no": "BOOL"}
    nodes = [
        *(node(name, "Placeholder", dtype=f"type: DT_{kind}") for name, kind in inputs.items()),
        node("handle", "SentencepieceOp", model=f's: "{escaped}"'),
        node("ids", "SentencepieceTokenizeOp", "handle", *inputs, "no", "no"),
    ]
    feeds, fetches = {"text": strings(TEXT[:1]), "best": 0, "alpha": 1.0, "no": False}, ["ids:0"]
    expected = sentencepiece.SentencePieceProcessor(model_proto=trained()).encode(TEXT[0])
    model = tailrace.load(text_format.Parse("\n".join(nodes), message_class("GraphDef")()).SerializeToString())
    assert model.execute(feeds, fetches)[0].tolist() == expected
    copy = pickle.loads(pickle.dumps(model))
    model.reset()
    assert model.execute(feeds, fetches)[0].tolist() == expected
    model.close()
    assert copy.execute(feeds, fetches)[0].tolist() == expected
    with pytest.raises(TailraceError, match="closed"):
        model.execute(feeds, fetches)
