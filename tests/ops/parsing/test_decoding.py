import base64
import io
import wave

import numpy as np
import pytest
from PIL import Image

import tailrace
from checkpoint_files import encoded
from graphs import run_op, strings
from tailrace.dtypes import dtype_name


def example(**features):
    kinds = {bytes: "bytes_list", float: "float_list", int: "int64_list"}
    entries = [{"key": key, "value": {kinds[type(items[0])]: {"value": items}}} for key, items in features.items()]
    return encoded("Example", features={"feature": entries})


def parse(examples):
    attrs = {"num_sparse": 1, "sparse_types": ["string"], "Tdense": ["float32"], "dense_shapes": [(2,)]}
    attrs |= {"ragged_value_types": ["int64"], "ragged_split_types": ["int32"]}
    inputs = map(strings, (examples, [], ["tags"], ["place"], ["ids"]))
    return [part.tolist() for part in run_op("ParseExampleV2", *inputs, [9.0, 9.0], outputs=6, **attrs)]


def test_examples_parse_into_sparse_dense_and_ragged():
    examples = [example(ids=[-1, 300], tags=[b"a", b""]), b"", example(place=[1.0, 2.0], other=[1], tags=[b"c"])]
    sparse = [[[0, 0], [0, 1], [2, 0]], [b"a", b"", b"c"], [3, 2]]
    assert parse(examples) == [*sparse, [[9, 9], [9, 9], [1, 2]], [-1, 300], [0, 2, 2, 2]]


@pytest.mark.parametrize(
    ("serialized", "cause"),
    [
        (example(place=[1.0]), "'place' of example 0"),
        (example(ids=[1.0]), "dtype"),
        (example(ids=[1])[:-1], "cut short"),
    ],
)
def test_a_bad_example_is_named(serialized, cause):
    with pytest.raises(tailrace.InvalidArgumentError, match=cause):
        parse([serialized])


@pytest.mark.parametrize(
    ("op", "kind", "slack"), [("DecodePng", "PNG", 0), ("DecodeJpeg", "JPEG", 6), ("DecodeImage", "BMP", 0)]
)
def test_images_decode(op, kind, slack):
    pixels, file = np.indices((20, 30, 3)).sum(0).astype(np.uint8) * 4, io.BytesIO()
    Image.fromarray(pixels).save(file, kind, quality=95)
    decoded = run_op(op, strings(file.getvalue()))
    assert decoded.dtype == np.uint8 and np.abs(decoded.astype(int) - pixels).max() <= slack
    with pytest.raises(tailrace.InvalidArgumentError):
        run_op(op, strings(file.getvalue()[:-30]))


def test_a_tone_peaks_in_its_bin():
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes((np.sin(np.arange(1024) * np.pi / 4) * 16384).astype("<i2").tobytes())
    audio, rate = run_op("DecodeWav", strings(file.getvalue()), outputs=2)
    assert (audio.max(), rate) == (0.5, 8000)
    assert run_op("AudioSpectrogram", audio, window_size=256, stride=256).argmax(2).tolist() == [[32] * 4]


def test_csv_takes_quotes_and_defaults():
    columns = run_op("DecodeCSV", ['"a,""b""",', "c, 7"], ["?"], [-1], outputs=2, OUT_TYPE=["string", "int32"])
    assert [column.tolist() for column in columns] == [[b'a,"b"', b"c"], [-1, 7]]


def test_csv_may_take_quotes_as_plain_text():
    attrs = {"OUT_TYPE": ["string", "string"], "use_quote_delim": False}
    columns = run_op("DecodeCSV", ['"a,b"'], ["?"], ["?"], outputs=2, **attrs)
    assert [column.tolist() for column in columns] == [[b'"a'], [b'b"']]


def test_the_lstm_cell_is_one_step_of_the_block(rng):
    x, *others = (np.float32(rng.normal(size=shape)) for shape in [(2, 3), (2, 4), (2, 4), (7, 16), 4, 4, 4, 16])
    attrs = {"T": "float32", "use_peephole": True, "cell_clip": 0.5, "outputs": 7}
    block = run_op("BlockLSTM", np.int64(1), x[None], *others, **attrs)
    np.testing.assert_allclose(run_op("LSTMBlockCell", x, *others, **attrs), np.squeeze(block, 1), atol=1e-6)


def test_csv_reads_no_further_than_the_last_selected_field():
    attrs = {"OUT_TYPE": ["float32", "string"], "select_cols": [1, 2], "na_value": "?", "field_delim": ";"}
    columns = run_op("DecodeCSV", ['x;2.5;"a;b";bad"', "x;?;"], [-1.0], ["none"], outputs=2, **attrs)
    assert [column.tolist() for column in columns] == [[2.5, -1], [b"a;b", b"none"]]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ('"a"x,1', "stray quote"),
        ('a",1', "stray quote"),
        ("a,1\n", "line end"),
        ('a,"1', "not closed"),
        ('a,"', "not closed"),
        ("a,1,", "3 fields"),
        ("", "0 fields"),
        ("a,", "no default"),
        ("a,1.5", "not a valid int32"),
    ],
)
def test_a_bad_record_is_refused(record, cause):
    with pytest.raises(tailrace.InvalidArgumentError, match=cause):
        run_op("DecodeCSV", [record], ["?"], np.int32([]), outputs=2, OUT_TYPE=["string", "int32"])


@pytest.mark.parametrize("pad", [False, True])
def test_base64_goes_both_ways(rng, pad):
    texts = [rng.bytes(size) for size in [*range(20), 1000]]
    letters = run_op("EncodeBase64", strings(texts), pad=pad)
    assert letters.tolist() == [base64.urlsafe_b64encode(text).rstrip(b"" if pad else b"=") for text in texts]
    assert run_op("DecodeBase64", letters).tolist() == texts


@pytest.mark.parametrize("text", ["Y", "YQ=", "Y===", "====", "YQ=A", "+w", "YW I", "YWJjé"])
def test_bad_base64_is_refused(text):
    with pytest.raises(tailrace.InvalidArgumentError, match="string 1 is not web-safe"):
        run_op("DecodeBase64", ["YQ", text])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64", "complex64"])
@pytest.mark.parametrize("order", "<>")
def test_raw_bytes_become_numbers(dtype, order):
    def expected(rows):
        return [np.frombuffer(row, np.dtype(dtype).newbyteorder(order)).tolist() for row in rows]

    attrs, data = {"out_type": dtype, "little_endian": order == "<"}, bytes(range(1, 25))
    assert run_op("DecodeRaw", [data, data[::-1]], **attrs).tolist() == expected([data, data[::-1]])
    padded = run_op("DecodePaddedRaw", [data, data[:3], b""], 16, **attrs)
    assert padded.tolist() == expected([data[:16], data[:3] + bytes(13), bytes(16)])
    with pytest.raises(tailrace.InvalidArgumentError, match="one length"):
        run_op("DecodeRaw", [data, data[:8]], **attrs)


@pytest.mark.parametrize("value", [np.float32([[1, 2, 3]]), np.int64(7), np.zeros((2, 0)), strings([["a"], [""]])])
def test_a_serialised_tensor_is_parsed(value):
    serialized = run_op("SerializeTensor", value)
    got = run_op("ParseTensor", serialized, out_type=dtype_name(value.dtype))
    assert (got.shape, got.tolist()) == (value.shape, value.tolist())
    with pytest.raises(tailrace.InvalidArgumentError, match="not int8"):
        run_op("ParseTensor", serialized, out_type="int8")


def sequence(**lists):
    kinds = {"tags": "bytes_list", "place": "float_list", "ids": "int64_list"}
    entries = [
        {"key": key, "value": {"feature": [{kinds[key]: {"value": step}} for step in steps]}}
        for key, steps in lists.items()
    ]
    return encoded("SequenceExample", feature_lists={"feature_list": entries})


def parse_lists(examples, may_be_missing=True):
    attrs = {"Nfeature_list_sparse": 1, "feature_list_sparse_types": ["string"], "Nfeature_list_dense": 1}
    attrs |= {"feature_list_dense_types": ["float32"], "feature_list_dense_shapes": [(2,)]}
    attrs |= {"feature_list_ragged_value_types": ["int64"], "feature_list_ragged_split_types": ["int32"]}
    inputs = map(strings, (examples, [], [], [], [], ["tags"], ["place"], ["ids"]))
    return [part.tolist() for part in run_op("ParseSequenceExampleV2", *inputs, [may_be_missing], outputs=8, **attrs)]


def test_feature_lists_parse_into_sparse_dense_and_ragged():
    first = sequence(tags=[[], [b"a", b"b"]], place=[[1.0, 2.0]], ids=[[5], [6, 7]])
    sparse = [[[0, 1, 0], [0, 1, 1], [2, 0, 0]], [b"a", b"b", b"c"], [3, 2, 2]]
    dense = [[[[1, 2]], [[0, 0]], [[0, 0]]], [1, 0, 0]]
    ragged = [[5, 6, 7], [0, 2, 2, 3], [0, 1, 3, 3]]
    assert parse_lists([first, b"", sequence(tags=[[b"c"]], ids=[[]])]) == [*sparse, *dense, *ragged]
    assert parse_lists(first)[:5] == [[[1, 0], [1, 1]], [b"a", b"b"], [2, 2], [[1, 2]], 1]


@pytest.mark.parametrize(("second", "cause"), [(b"", "is missing"), (sequence(place=[[1.0]]), "has a step")])
def test_a_bad_feature_list_is_named(second, cause):
    with pytest.raises(tailrace.InvalidArgumentError, match=f"'place' of example 1 {cause}"):
        parse_lists([sequence(place=[[1.0, 2.0]] * 3), second], may_be_missing=False)
