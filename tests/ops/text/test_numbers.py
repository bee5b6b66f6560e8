from decimal import Context, Decimal

import numpy as np
import pytest

from graphs import run_op, strings
from tailrace import InvalidArgumentError

EXACT = Context(prec=1000)


def any_floats(rng, dtype, count):
    """Of all exponents, but not denormal."""
    values = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    values = values[np.isfinite(values)]
    return values[np.abs(values) >= np.finfo(dtype).tiny]


def parse(texts, dtype):
    return run_op("StringToNumber", strings(texts), out_type=dtype)


def test_doubles_are_read_as_python_reads_them(rng):
    texts = [f"{x:.{rng.integers(26)}e}" for x in any_floats(rng, "float64", 2000)]
    texts += [f"{x:.{rng.integers(26)}f}" for x in rng.normal(size=500)]
    texts += ["1e309", "-1e-400", "5e-324", "1.7976931348623159e308", "0e999", ".5", "5.", " +1\n", "0" * 40 + ".1"]
    texts += ["1e" + "9" * 30, "-Infinity", "INF", "0." + "0" * 400 + "1e400"]
    assert parse(texts, "float64").tobytes() == np.array([*map(float, texts)]).tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_tie_goes_to_even_and_its_neighbours_do_not(rng, dtype):
    small = np.array([0, 1, 2, 1 << np.finfo(dtype).nmant], f"u{np.dtype(dtype).itemsize}").view(dtype)
    low = np.concatenate([np.abs(any_floats(rng, dtype, 200)), small, np.array([1, 2**24, 2**53], dtype)])
    high = np.nextafter(low, np.array(np.inf, dtype))
    ties = [EXACT.divide(EXACT.add(Decimal(a), Decimal(b)), 2) for a, b in zip(low.tolist(), high.tolist())]
    is_odd = low.view(f"u{low.itemsize}") % 2 == 1
    for move, expected in [(EXACT.next_minus, low), (EXACT.plus, np.where(is_odd, high, low)), (EXACT.next_plus, high)]:
        assert parse([str(move(tie)) for tie in ties], dtype).tobytes() == expected.tobytes()


def test_hexadecimal_floats_and_nans(rng):
    values = any_floats(rng, "float64", 200).tolist()
    assert parse([*map(float.hex, values)], "float64").tolist() == values
    texts = ["0x1.000001p0", "0x1.00000100000000000001p0", "-0X.8", "0x1p99999", "0x1p-150"]
    assert parse(texts, "float32").tolist() == [1, 1 + 2**-23, -0.5, np.inf, 0]
    assert np.isnan(parse(["nan", "-NaN", "nan(a_1)"], "float32")).all()


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint32", "uint64"])
def test_integers_are_read_to_their_limits(dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert parse([str(least), f" +{most} ", "0" * 30 + "7"], dtype).tolist() == [least, most, 7]
    for text in (str(least - 1), str(most + 1), "9" * 20, "1.0", "0x1", "", "-"):
        with pytest.raises(InvalidArgumentError, match=f"not a valid {dtype}"):
            parse([text], dtype)


@pytest.mark.parametrize("text", ["", " ", ".", "+-1", "- 1", "1e", "1e+", "1,5", "0x", "0x1p", "infin", "nan(", "1\0"])
def test_what_is_no_float_is_refused(text):
    with pytest.raises(InvalidArgumentError, match="not a valid float32"):
        parse([text], "float32")


@pytest.mark.parametrize("letter", "feg")
@pytest.mark.parametrize(("fill", "width"), [("", 0), ("0", 12), ("-", 12), ("+", 12), (" ", 0), ("#", 0)])
def test_floats_are_printed_as_by_printf(rng, letter, fill, width):
    carries = [0, -0.0, 0.05, 0.5, 9.9999996, 999999.5, 9.9999996e-5, 1e23]
    values = np.concatenate([any_floats(rng, "float64", 60), rng.normal(size=60), np.arange(-40, 40) / 16, carries])
    for precision in (0, 1, 6, 16, 17, 40):
        attrs = {"scientific": letter == "e", "shortest": letter == "g", "fill": fill, "width": width}
        pattern = f"%{fill}{width or ''}.{precision}{letter}".encode()
        assert run_op("AsString", values, precision=precision, **attrs).tolist() == [pattern % x for x in values]


def test_other_values_as_strings():
    assert run_op("AsString", [-np.inf, np.nan], fill="0", width=5).tolist() == [b" -inf", b"  nan"]
    assert run_op("AsString", np.float16([0.1, -1e-7]), shortest=True).tolist() == [b"0.0999756", b"-1.19209e-07"]
    assert run_op("AsString", np.complex64([1 - 2j]), precision=1).tolist() == [b"(1.0,-2.0)"]
    assert run_op("AsString", [True, False], width=9).tolist() == [b"true", b"false"]
    assert run_op("AsString", ["ab"], width=4, fill="-").tolist() == [b"ab  "]
    with pytest.raises(InvalidArgumentError, match="precision"):
        run_op("AsString", [1], precision=2)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"])
def test_integers_as_strings(dtype):
    values = [0, 9, 10, 100, np.iinfo(dtype).min, np.iinfo(dtype).max]
    assert run_op("AsString", np.array(values, dtype)).tolist() == [b"%d" % x for x in values]
    assert run_op("AsString", np.array(values, dtype), fill="0", width=6).tolist() == [b"%06d" % x for x in values]


@pytest.mark.parametrize(
    ("value", "edge", "expected"),
    [
        (np.arange(9).reshape(3, 3), 1, "[[0 ... 2]\n ...\n [6 ... 8]]"),
        (np.arange(4).reshape(2, 1, 2), -1, "[[[0 1]]\n\n [[2 3]]]"),
        (np.float32([0.1, 1 / 3, 1e10]), 3, "[0.1 0.333333343 1e+10]"),
        (np.float64(1 / 3), 3, "0.33333333333333331"),
        (['a"\n\x01é'], 3, r'["a\"\n\001é"]'),
        ([True, False], 3, "[1 0]"),
        (np.zeros(0), 3, "[]"),
    ],
)
def test_a_summary_is_tensorflows(value, edge, expected):
    got = run_op("StringFormat", value, 7, template="<{}|{}>", placeholder="{}", summarize=edge)
    assert got.item().decode() == f"<{expected}|7>"


def test_a_template_needs_a_place_for_each_input():
    with pytest.raises(InvalidArgumentError, match="1 placeholders for 2"):
        run_op("StringFormat", 1, 2)
