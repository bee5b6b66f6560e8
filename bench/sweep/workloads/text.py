"""Strings, and the tokenizers of TensorFlow Text."""

import numpy as np
from bench.sweep.data import field, floats, ints, sentences, sparse, splits, strings, vocabulary, words
from bench.sweep.nodes import op
from bench.sweep.workloads.state import table

LINES, ACCENTED, WORDS = sentences(1000), sentences(500, accents=True), words(10000)
POINTS = np.frombuffer(b"".join(ACCENTED).decode().encode("utf-32-le"), np.int32)
ROWS, TOKEN_ROWS = splits(500, len(POINTS)), splits(500, 10000)
LETTERS = [bytes([letter]) for letter in range(97, 123)]
PIECES = [b"[UNK]", *LETTERS, *(b"##" + letter for letter in LETTERS), *vocabulary()[::2]]


def plain():
    for name in ("StringLength", "StringLower", "StringUpper", "StringStrip"):
        yield op[name](LINES)
    yield op.StringLower(ACCENTED, encoding="utf-8")
    yield op.StringSplit(LINES, " ")
    yield op.StringSplitV2(LINES, " ")
    yield op.Substr(WORDS, 1, 3)
    yield op.Substr(ACCENTED, 10, 50, unit="UTF8_CHAR")
    yield op.StringJoin([WORDS, words(10000, seed=1)], separator="_")
    yield op.ReduceJoin(words(500, 20), [1], separator=" ")
    yield op.UnsortedSegmentJoin(WORDS, ints(10000, below=500), 500)
    pads = {"left_pad": "", "right_pad": "", "pad_width": 0, "preserve_short_sequences": False}
    yield op.StringNGrams(WORDS, TOKEN_ROWS, separator=" ", ngram_widths=[2], **pads)
    yield op.StringToHashBucket(WORDS, num_buckets=1000)
    yield op.StringToHashBucketFast(WORDS, num_buckets=1000)
    yield op.StringToHashBucketStrong(WORDS, num_buckets=1000, key=[1, 2])
    yield op.Fingerprint(WORDS, "farmhash64")
    yield op.Fingerprint(floats(4000, 32), "farmhash64")
    yield op.EditDistance(
        *sparse(128, 60, count=5000, dtype="int64"), *sparse(128, 60, count=5000, dtype="int64", seed=1)
    )


def formatting():
    yield op.AsString(floats(5000))
    yield op.AsString(ints(5000, below=10**6))
    yield op.StringFormat([floats(50, 50)], template="%s", summarize=-1)
    yield op.StringToNumber(strings([b"%.4f" % x for x in floats(10000)]))
    yield op.StringToNumber(strings([b"%d" % x for x in ints(10000, below=10**6)]), out_type="int64")


def patterns():
    yield op.RegexFullMatch(LINES, r".*\d\d\.")
    yield op.StaticRegexFullMatch(WORDS, pattern="[a-m]+.*")
    yield op.RegexReplace(LINES, r"(\w+), (\d+)", r"\2 \1")
    yield op.StaticRegexReplace(LINES, pattern="[[:punct:]]", rewrite="")
    yield op.RegexSplitWithOffsets(ACCENTED, r"\s+|[,.]", "[,.]")


def unicode():
    yield op.UnicodeDecode(ACCENTED, input_encoding="UTF-8")
    yield op.UnicodeDecodeWithOffsets(ACCENTED, input_encoding="UTF-8")
    yield op.UnicodeEncode(POINTS, ROWS, output_encoding="UTF-8")
    yield op.UnicodeTranscode(ACCENTED, input_encoding="UTF-8", output_encoding="UTF-16-BE")
    yield op.UnicodeScript(POINTS)
    yield op.CaseFoldUTF8(ACCENTED)
    yield op.NormalizeUTF8(ACCENTED, normalization_form="NFD")
    mapped = op.NormalizeUTF8WithOffsetsMap(ACCENTED, normalization_form="NFKC")
    yield op.FindSourceOffsets(mapped[1], ints(10000, below=40, dtype="int64"), TOKEN_ROWS)


def whitespace_config():
    from tensorflow_text.core.pybinds import pywrap_whitespace_tokenizer_config_builder as builder

    return builder.build_whitespace_tokenizer_config()


def wordpiece_model():
    from tensorflow_text.core.pybinds import pywrap_fast_wordpiece_tokenizer_model_builder as builder

    return np.frombuffer(builder.build_fast_wordpiece_model(PIECES, 100, "##", "[UNK]", False, True), np.uint8)


def normalizer_model():
    from tensorflow_text.core.pybinds import pywrap_fast_bert_normalizer_model_builder as builder

    return np.frombuffer(builder.build_fast_bert_normalizer_model(True), np.uint8)


def sentencepiece_model():
    space = "▁".encode()
    pieces = [space, *LETTERS, *(space + word for word in vocabulary()[::2])]
    special = [field(1, name) + field(3, kind) for name, kind in ((b"<unk>", 2), (b"<s>", 3), (b"</s>", 3))]
    entries = [field(1, piece) + field(2, -1 - number / 1000) for number, piece in enumerate(pieces)]
    return field(1, *special, *entries) + field(2, field(3, 1)) + field(3, field(1, b"identity"))


def fast_sentencepiece_model():
    from tensorflow_text.core.pybinds import pywrap_model_converter as converter

    return np.frombuffer(converter.convert_sentencepiece_model(sentencepiece_model()), np.uint8)


def fast_sentencepiece_decoder():
    from tensorflow_text.core.pybinds import pywrap_model_converter as converter

    return np.frombuffer(converter.convert_sentencepiece_model_for_decoder(sentencepiece_model()), np.uint8)


def tokenizers():
    ids = ints(10000, low=3, below=2000)
    yield op.WhitespaceTokenizeWithOffsets(POINTS, ROWS)
    yield op.UnicodeScriptTokenizeWithOffsets(POINTS, ROWS)
    yield op.SentenceFragmentsV2(ACCENTED)
    yield op["TFText>WhitespaceTokenizeWithOffsetsV2"](ACCENTED, whitespace_config)
    yield op["TFText>ByteSplitWithOffsets"](ACCENTED)
    starts = ints(10000, below=40)
    yield op["TFText>ByteSplitByOffsets"](ACCENTED, starts, starts + 5, TOKEN_ROWS)
    yield op["TFText>NgramsStringJoin"](WORDS, [TOKEN_ROWS], width=2, axis=-1, string_separator=" ")
    yield op["TFText>Utf8Binarize"](words(2000), word_length=8, bits_per_char=8, replacement_char=65533)
    for name in ("GenerateMasks", "Trim"):
        yield op[f"TFText>RoundRobin{name}"](24, [ids, ids], [TOKEN_ROWS, TOKEN_ROWS])
    unknown = {"suffix_indicator": "##", "max_bytes_per_word": 100, "use_unknown_token": True, "unknown_token": "[UNK]"}
    yield op.WordpieceTokenizeWithOffsets(words(2000), table(strings(PIECES), np.arange(len(PIECES))), **unknown)
    yield op.FastBertNormalize(ACCENTED, normalizer_model)
    yield op.FastWordpieceTokenizeWithOffsets(sentences(200), wordpiece_model)
    yield op["TFText>FastWordpieceDetokenize"](ids, TOKEN_ROWS, wordpiece_model)
    yield op["TFText>FastSentencepieceTokenize"](fast_sentencepiece_model, sentences(200), 0, 0.0, False, False, False)
    yield op["TFText>FastSentencepieceDetokenize"](fast_sentencepiece_decoder, ids, TOKEN_ROWS.astype(np.int32))
    model, plainly = op.SentencepieceOp(model=sentencepiece_model), (False, False, False)
    yield op.SentencepieceTokenizeOp(model, sentences(200), 0, 1.0, *plainly)
    yield op.SentencepieceTokenizeWithOffsetsOp(model, sentences(200), 0, 1.0, *plainly)
    yield op.SentencepieceDetokenizeOp(model, ids, TOKEN_ROWS, *plainly)
    yield op.SentencepieceIdToStringOp(model, ids)
    yield op.SentencepieceStringToIdOp(model, WORDS)
