"""WAV files."""

import struct

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.numeric import require_rank, scalar_integer
from tailrace.ops.text.items import one_string, string_array


def _chunks(data: bytes) -> dict[bytes, bytes]:
    if data[:4] != b"RIFF" or data[8:12] != b"WAVE":
        raise InvalidArgumentError("the string is not a WAV file")
    chunks, at = {}, 12
    # What follows the sound, such as a tag, need not be a chunk.
    while at + 8 <= len(data) and not (b"fmt " in chunks and b"data" in chunks):
        name, size = struct.unpack_from("<4sI", data, at)
        if at + 8 + size > len(data):
            raise InvalidArgumentError("the WAV file is cut short")
        chunks[name], at = data[at + 8 : at + 8 + size], at + 8 + size + size % 2
    if len(chunks.get(b"fmt ", b"")) < 16 or b"data" not in chunks:
        raise InvalidArgumentError("the WAV file lacks its format or its data")
    return chunks


@op("DecodeWav", outputs="audio:float32 sample_rate:int32")
def decode_wav(contents: Array, *, desired_channels: int = -1, desired_samples: int = -1) -> tuple[Array, Array]:
    chunks = _chunks(one_string(contents, "the file"))
    encoding, channels, rate, _, _, bits = struct.unpack_from("<HHiIHH", chunks[b"fmt "])
    if encoding != 1 or bits != 16 or not channels:
        raise InvalidArgumentError(f"the WAV file must be 16-bit PCM, but has format {encoding} and {bits} bits")
    count = len(chunks[b"data"]) // (2 * channels)
    stored = np.frombuffer(chunks[b"data"], "<i2", count * channels).reshape(count, channels)
    shape = (
        count if desired_samples == -1 else desired_samples,
        channels if desired_channels == -1 else desired_channels,
    )
    audio = np.zeros(shape, np.float32)
    audio[:count] = stored[: len(audio), np.minimum(np.arange(shape[1]), channels - 1)] / 32768
    return audio, np.array(rate, np.int32)


@op("EncodeWav", outputs="string")
def encode_wav(audio: Array, sample_rate: Array) -> Array:
    channels, rate = require_rank(audio, 2, "the audio").shape[1], scalar_integer(sample_rate, "the sample rate")
    if not 0 < channels < 1 << 15 or not 0 < 2 * channels * rate < 1 << 32 or 2 * audio.size + 44 >= 1 << 32:
        raise InvalidArgumentError(f"a WAV file cannot hold audio of {list(audio.shape)} at a rate of {rate}")
    scaled = audio.astype(np.float64) * 32768
    samples = np.clip(np.trunc(scaled + np.copysign(0.5, scaled)), -32768, 32767).astype("<i2").tobytes()
    layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, channels, rate, 2 * channels * rate, 2 * channels, 16)
    body = b"WAVE" + layout + struct.pack("<4sI", b"data", len(samples)) + samples
    return string_array([struct.pack("<4sI", b"RIFF", len(body)) + body], ())
