import io
import wave

import numpy as np
import pytest
from PIL import Image

import tailrace
from checkpoint_files import encoded
from graphs import run_op, strings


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
