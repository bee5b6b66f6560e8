"""Optional: holds ops that have few or no conformance cases against TensorFlow itself, in one process.

Install tensorflow beside tailrace, and run `pytest checks`.
"""

import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tailrace

raw, rng = tf.raw_ops, np.random.default_rng(0)
TEXT = [b"", b"a", b"  two  words ", b"a,b,,c,", "naïve 日本 🙂".encode(), b"bad\xff\xe6\x97 x", b"tab\there\n", b"aaa"]
SPARSE = np.array([[0, 1], [0, 3], [2, 0], [2, 3]]), np.array([1, -2, 3, 4], np.float32), np.array([4, 5])
SHAPE, SEED = np.array([3, 7], np.int32), np.array([7, -9])
CASES = []


def case(op, *, exact=True, **arguments):
    CASES.append(pytest.param(op, arguments, exact, id=f"{op}-{len(CASES)}"))


for dtype in (tf.float16, tf.float32, tf.float64):
    for op in ("RandomUniform", "RandomStandardNormal", "TruncatedNormal"):
        case(op, shape=SHAPE, dtype=dtype, seed=3, seed2=-5, exact=op == "RandomUniform")
    for op in ("StatelessRandomUniform", "StatelessRandomNormal", "StatelessTruncatedNormal"):
        case(op, shape=SHAPE, seed=SEED, dtype=dtype, exact=False)
        case(
            f"{op}V2",
            shape=SHAPE,
            key=np.uint64([5]),
            counter=np.uint64([2**64 - 2, 1]),
            alg=1,
            dtype=dtype,
            exact=False,
        )
for kind in (np.int32, np.int64):
    case("RandomUniformInt", shape=SHAPE, minval=kind(-5), maxval=kind(1000), seed=1, seed2=2)
    case("StatelessRandomUniformInt", shape=SHAPE, seed=SEED, minval=kind(-5), maxval=kind(1000))
case("StatelessRandomGetKeyCounter", seed=SEED)
case("Multinomial", logits=np.float32(rng.normal(size=(3, 9))), num_samples=5, seed=1, seed2=2)
case("StatelessMultinomial", logits=np.float32(rng.normal(size=(3, 9))), num_samples=5, seed=SEED)
case("RandomShuffle", value=np.arange(20), seed=1, seed2=2)

for pattern in (
    "",
    "a*",
    r"\s+",
    "[^a-z]",
    "[[:punct:]]",
    r"(\w)(\w)?",
    r"\b",
    "^",
    r"\pL",
    ".",
    r"[\x{e0}-\x{ff}]+",
    r"\W",
):
    for rewrite in ("", "_", r"<\0>", r"\2\1", r"x\q", "\\\\"):
        for everywhere in (True, False):
            case("StaticRegexReplace", input=TEXT, pattern=pattern, rewrite=rewrite, replace_global=everywhere)
        case("StaticRegexReplace", input=TEXT[:4], pattern=pattern, rewrite=rewrite)
for separator in ("", ",", "aa", " "):
    for most in (-1, 0, 1, 2):
        case("StringSplitV2", input=TEXT, sep=separator, maxsplit=most)
    case("StringSplit", input=TEXT, delimiter=separator, skip_empty=False)
for op in ("StringToHashBucket", "StringToHashBucketFast"):
    case(op, **{"input" if "Fast" in op else "string_tensor": [rng.bytes(n) for n in range(300)]}, num_buckets=2**62)
case("StringToHashBucketStrong", input=[rng.bytes(n) for n in range(70)], num_buckets=2**62, key=[3, 2**63 - 1])
for op in ("StringLower", "StringUpper"):
    case(op, input=[*TEXT, "ΟΔΟΣ ß İ".encode(), b"a\0B", "é\0B".encode()], encoding="utf-8")
    case(op, input=[b"a\0B"], encoding="utf-8")
for number in (
    np.float32([0, -1.5, 1e20, 1e-7, np.inf, np.nan]),
    np.int64([0, -(2**63)]),
    np.array([True]),
    np.complex64([1 - 2j]),
):
    for attrs in (
        {},
        {"width": 12},
        {"width": 12, "fill": "0"},
        {"shortest": True},
        {"precision": 2, "scientific": True},
    ):
        case("AsString", input=number, **attrs)
for text in (" 1 ", "1e3", "0x1p3", "-inf", "1e99", "+7", "1_0", ".5", "5.", "0x10", "--1"):
    for dtype in (tf.float32, tf.int32):
        case("StringToNumber", string_tensor=[text], out_type=dtype)
case(
    "StringFormat",
    inputs=[np.arange(40).reshape(2, 20), np.float32([0.1, 2, 1.23456789]), "s", ["a"]],
    template="%s %s %s %s",
)
for encoding in ("UTF-8", "UTF-16-BE", "UTF-16", "UTF-32-BE", "latin1", "Shift_JIS"):
    samples = [b"", "aé日🙂".encode(encoding, "ignore"), *(TEXT if encoding in ("UTF-8", "latin1") else [])]
    for errors in ("replace", "ignore"):
        case(
            "UnicodeDecodeWithOffsets",
            input=samples,
            input_encoding=encoding,
            errors=errors,
            replace_control_characters=True,
        )
        case("UnicodeTranscode", input=samples, input_encoding=encoding, output_encoding="UTF-8", errors=errors)
case("UnsortedSegmentJoin", inputs=TEXT[:4], segment_ids=[2, 0, 2, 0], num_segments=4, separator="-")

for op in ("SparseReduceSum", "SparseReduceMax", "SparseReduceSumSparse", "SparseReduceMaxSparse"):
    for axes in ([0], [-1], [0, 1]):
        names = ("input_indices", "input_values", "input_shape")
        case(op, **dict(zip(names, SPARSE)), reduction_axes=axes, keep_dims=axes == [0])
OWN = dict(zip(("sp_indices", "sp_values", "sp_shape"), SPARSE))
case("SparseSoftmax", **OWN, exact=False)
case("SparseDenseCwiseDiv", **OWN, dense=np.float32([1, 2, 3, 4, 5]))
case("SparseSplit", split_dim=1, indices=SPARSE[0], values=SPARSE[1], shape=SPARSE[2], num_split=3)
case("RaggedFillEmptyRows", value_rowids=[0, 0, 3], values=["a", "b", "c"], nrows=5, default_value="-")
for dtype in (np.float16, np.float32, np.uint8, np.int64):
    data = np.arange(8).reshape(4, 2).astype(dtype)
    for mode in ("Sum", "Prod", "Min", "Max"):
        case(f"Segment{mode}", data=data, segment_ids=[0, 0, 2, 2])
        case(f"UnsortedSegment{mode}", data=data, segment_ids=[2, -1, 2, 0], num_segments=4)
for op in ("FFT3D", "IFFT3D"):
    case(op, input=np.complex64(rng.normal(size=(2, 3, 4, 5))), exact=False)


def encoded(mode, kind, **options):
    image, file = Image.fromarray(rng.integers(256, size=(6, 5, 4), dtype=np.uint8)).resize((37, 29)), io.BytesIO()
    (image.convert("RGB") if mode == "P" else image).convert(mode).save(file, kind, **options)
    return file.getvalue()


for channels in (0, 1, 3, 4):
    deep = [tf.io.encode_png(rng.integers(65536, size=(3, 4, n), dtype=np.uint16)).numpy() for n in (1, 2, 3, 4)]
    modes = ["L", "LA", "P", "RGB", "RGBA"] + ["1"] * (channels < 4)  # TensorFlow gives that an alpha of 1, not 255
    for contents in (*(encoded(mode, "PNG") for mode in modes), *deep):
        for dtype in (tf.uint8, tf.uint16):
            case("DecodePng", contents=contents, channels=channels, dtype=dtype)
    case("DecodePng", contents=encoded("P", "PNG", transparency=3), channels=channels)
for contents in (encoded("RGB", "JPEG"), encoded("L", "JPEG"), encoded("RGB", "JPEG", progressive=True, subsampling=0)):
    for attrs in (
        {},
        {"channels": 1},
        {"channels": 3},
        {"ratio": 4},
        {"fancy_upscaling": False, "dct_method": "INTEGER_ACCURATE"},
    ):
        case("DecodeJpeg", contents=contents, **attrs)
    case("DecodeJpeg", contents=contents[:-60])
    case("ExtractJpegShape", contents=contents)
for kind in ("PNG", "JPEG", "GIF", "BMP"):
    case("DecodeImage", contents=encoded("RGB", kind), channels=3)
    case("DecodeImage", contents=encoded("RGB", kind), dtype=tf.float32, expand_animations=False, exact=False)
    case("DecodeBmp" if kind == "BMP" else "DecodeJpeg", contents=encoded("RGB", kind), channels=3)
for record in ('a,"b ""c"", d",', '"a",,"', ",,", "a,b,c\n", '"a\nb",c,""'):
    case("DecodeCSV", records=[record], record_defaults=[["?"]] * 3)
EXAMPLE = tf.train.Example(features={"feature": {"x": {"int64_list": {"value": [1, -2]}}, "empty": {}}})
for serialized in (EXAMPLE.SerializeToString(), [EXAMPLE.SerializeToString(), b""]):
    case(
        "ParseExampleV2", serialized=serialized, names=np.array([], "S"), sparse_keys=["absent"], dense_keys=["empty"],
        ragged_keys=["x"], dense_defaults=[[7.0]], num_sparse=1, sparse_types=[tf.string],
        ragged_value_types=[tf.int64], ragged_split_types=[tf.int32], dense_shapes=[[1]],
    )  # fmt: skip
MATRIX = np.float32(rng.normal(size=(2, 3, 3)) + 3 * np.eye(3))
case("MatrixTriangularSolve", matrix=MATRIX, rhs=MATRIX, lower=False, adjoint=True, exact=False)
case("Cholesky", input=MATRIX, exact=False)


@pytest.mark.parametrize("dtype", [tf.int32, tf.int64, tf.float32, tf.string])
def test_vocabulary_file(tmp_path, dtype):
    (tmp_path / "words").write_bytes(b"a,1\r\nb c,20\nd,3")
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        table = raw.HashTableV2(key_dtype=tf.string, value_dtype=dtype)
        indices = {"key_index": 0, "value_index": 1, "delimiter": ",", "offset": 5}
        session.run(raw.InitializeTableFromTextFileV2(table_handle=table, filename=str(tmp_path / "words"), **indices))
        found = raw.LookupTableFindV2(table_handle=table, keys=["d", "b c"], default_value=tf.zeros([], dtype))
        (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
        assert tailrace.load(tmp_path).execute({}, found.name).tolist() == session.run(found).tolist()


@pytest.mark.parametrize(("op", "arguments", "exact"), CASES)
def test_op(op, arguments, exact):
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        outputs = tf.nest.flatten(getattr(raw, op)(**arguments))
        model = tailrace.load(graph.as_graph_def().SerializeToString())
        names = [output.name for output in outputs]
        for _ in range(2):  # a random op goes on from where it stopped
            try:
                expected = session.run(outputs)
            except tf.errors.InvalidArgumentError:
                with pytest.raises(tailrace.InvalidArgumentError):
                    model.execute({}, names)
                return
            for got, want in zip(model.execute({}, names), expected):
                want = np.asarray(want, object if isinstance(want, bytes) else None)
                assert (got.dtype, got.shape) == (want.dtype, want.shape)
                if exact:
                    assert got.tolist() == want.tolist()
                else:
                    np.testing.assert_allclose(got, want, atol=2e-3 if got.itemsize == 2 else 1e-5)
