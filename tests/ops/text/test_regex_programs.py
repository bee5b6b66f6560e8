"""The native matcher, with the re2 library as its oracle."""

import random

import numpy as np
import pytest

import tailrace
from graphs import Graph, run_op
from tailrace.ops.text import regex
from tailrace.ops.text.programs import program_of

ATOMS = r"a b k é 日 . \. \s \w \W \d \pL \p{Lu} \PL [ab] [^a] []a] [[:upper:]é] \x41 \x{e9} \n {"
ATOMS += r" ^ $ \b \A \z (?i) (?s) (?m) (?U)"
REPEATS = ["", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{0,2}", "{1,2}?", "{2,}"]


def random_pattern(choose, depth=0):
    parts = []
    for _ in range(choose.randint(1, 3)):
        if depth < 2 and choose.random() < 0.3:
            branches = "|".join(random_pattern(choose, depth + 1) for _ in range(choose.randint(1, 3)))
            atom = choose.choice(["(", "(", "(?:", "(?i:", "(|"]) + branches + ")"
        else:
            atom = choose.choice(ATOMS.split())
        parts.append(atom if len(atom) == 4 and atom.startswith("(?") else atom + choose.choice(REPEATS))
    return "".join(parts)


def strings(*items):
    return np.array([item.encode() if isinstance(item, str) else item for item in items], object)


@pytest.mark.parametrize("seed", range(4))
def test_random_patterns_match_as_in_re2(seed):
    choose, native = random.Random(seed), 0
    graph = Graph()
    inputs = [graph.placeholder(name, "string") for name in ("text", "pattern", "rewrite")]
    fetches = [
        graph.node("RegexReplace", *inputs),
        graph.node("RegexReplace", *inputs, replace_global=False),
        graph.node("RegexFullMatch", *inputs[:2]),
    ]
    model = graph.load()
    for _ in range(150):
        source = random_pattern(choose)
        text = strings(
            *("".join(choose.choices("aaabbAkK\u212aéÉ日🙂 \n.1{]", k=choose.randrange(7))) for _ in range(12))
        )
        pattern, rewrite = strings(source).reshape(()), strings(r"<\0|\1>" if "(|" in source else r"<\0>").reshape(())
        native += program_of(source.encode()) is not None
        everywhere, once, whole = model.execute({"text": text, "pattern": pattern, "rewrite": rewrite}, fetches)
        assert everywhere.tolist() == regex.replace(text, pattern, rewrite).tolist(), source
        assert once.tolist() == regex.replace(text, pattern, rewrite, replace_global=False).tolist(), source
        assert whole.tolist() == regex.full_match(text, pattern).tolist(), source
    assert native > 75


def test_a_pattern_that_defeats_plain_backtracking_is_native_and_ends():
    assert program_of(b"(a|aa)+b") is not None
    assert run_op("StaticRegexReplace", ["a" * 100_000], pattern="(a|aa)+b", rewrite="").tolist() == [b"a" * 100_000]


@pytest.mark.parametrize("pattern", [r"\Qb\E", "(?:b*)+b", r"\Bb"])
def test_the_library_serves_what_is_declined(pattern):
    assert program_of(pattern.encode()) is None
    assert run_op("StaticRegexReplace", ["abc"], pattern=pattern, rewrite="-").tolist() == [b"a-c"]


@pytest.mark.parametrize("last", [b"c", b"\xff"])
def test_split_keeps_some_delimiters(last):
    text = strings(b"a,  b " + last + b"\0 unseen", "", "é,")
    tokens, begins, ends, splits = run_op("RegexSplitWithOffsets", text, r"(\s+|,)", "(,)", outputs=4)
    assert tokens.tolist() == [b"a", b",", b"b", last, "é".encode(), b","]
    assert (begins.tolist(), ends.tolist(), splits.tolist()) == ([0, 1, 4, 6, 0, 2], [1, 2, 5, 7, 2, 3], [0, 4, 4, 6])


@pytest.mark.parametrize("text", [b"ab", b"\xff"])
def test_an_empty_delimiter_is_refused(text):
    with pytest.raises(tailrace.InvalidArgumentError, match="empty string"):
        run_op("RegexSplitWithOffsets", strings(text), "(x*)", "", outputs=4)
