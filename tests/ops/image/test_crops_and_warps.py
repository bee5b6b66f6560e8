"""Decoding a bitmap or a window of a JPEG, and the early projective transform."""

import io
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphs import run_op
from tailrace import InvalidArgumentError


@pytest.mark.parametrize("top_down", [False, True])
def test_a_bitmap_has_padded_rows_of_blue_green_and_red(top_down):
    pixels = np.arange(18, dtype="B").reshape(2, 3, 3)
    rows = b"".join(row[:, ::-1].tobytes() + bytes(3) for row in (pixels if top_down else pixels[::-1]))
    data = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + len(rows), 54, 40, 3, -2 if top_down else 2, 1, 24) + rows
    assert_array_equal(run_op("DecodeBmp", np.array(data, object)), pixels, strict=True)
    with pytest.raises(InvalidArgumentError):
        run_op("DecodeBmp", np.array(data[:-12], object))


def test_a_window_of_a_jpeg():
    pixels, file = np.add.outer(np.arange(24) * 7, np.arange(20) * 4).astype("B"), io.BytesIO()
    pytest.importorskip("PIL.Image").fromarray(pixels).save(file, "JPEG", quality=100)
    data = np.array(file.getvalue(), object)
    window = run_op("DecodeAndCropJpeg", data, [3, 9, 18, 5], dct_method="INTEGER_ACCURATE")
    assert_allclose(window.astype(int), pixels[3:21, 9:14, None], atol=1)
    for outside in ([3, 9, 22, 5], [-1, 0, 2, 2], [0, 0, 0, 2]):
        with pytest.raises(InvalidArgumentError):
            run_op("DecodeAndCropJpeg", data, outside)


@pytest.mark.parametrize(
    ("interpolation", "fill", "shift", "expected"),
    [
        ("NEAREST", "CONSTANT", 2, [4, 0, 0]),
        ("NEAREST", "NEAREST", 2, [4, 4, 4]),
        ("NEAREST", "WRAP", 1, [2, 4, 1]),
        ("NEAREST", "REFLECT", 2, [4, 4, 2]),
        ("BILINEAR", "CONSTANT", 0.5, [1.5, 3, 2]),
    ],
)
def test_a_shift_by_projective_transform(interpolation, fill, shift, expected):
    image, transform = np.float32([1, 2, 4]).reshape(1, 1, 3, 1), np.float32([[1, 0, shift, 0, 1, 0, 0, 0]])
    attrs = {"interpolation": interpolation, "fill_mode": fill, "dtype": "float32"}
    assert run_op("ImageProjectiveTransformV2", image, transform, [1, 3], **attrs).ravel().tolist() == expected
    with pytest.raises(InvalidArgumentError):
        run_op("ImageProjectiveTransformV2", image, transform[:, :6], [1, 3], **attrs)
