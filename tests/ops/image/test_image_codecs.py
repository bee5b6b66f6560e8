import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from support.graphs import run_op, strings

import tailrace

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 24, 4), np.uint8)
RGB = PIXELS[..., :3]


def saved(pixels, kind, **options):
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, kind, **options)
    return file.getvalue()


def decode(data, op="DecodeImage", **attrs):
    return run_op(op, strings(data), **attrs)


def with_chunk(png, name, body, damage=0):
    return (
        png[:33]
        + struct.pack(">I", len(body))
        + name
        + body
        + struct.pack(">I", zlib.crc32(name + body) ^ damage)
        + png[33:]
    )


def test_data_after_a_jpeg_is_ignored():
    data = saved(RGB, "JPEG")
    np.testing.assert_array_equal(decode(data + b"video \xff\xda more"), decode(data))


def test_a_cut_jpeg_is_recovered_only_on_request():
    data = saved(RGB, "JPEG", comment=b"a thumbnail's end: \xff\xd9")
    with pytest.raises(tailrace.InvalidArgumentError, match="cut short"):
        decode(data[:-100], "DecodeJpeg")
    recovered = decode(data[:-100], "DecodeJpeg", try_recover_truncated=True)
    np.testing.assert_array_equal(recovered[:8], decode(data)[:8])
    assert recovered.shape == RGB.shape


def test_a_cmyk_jpeg_has_four_components_and_decodes_to_rgb():
    data = saved(Image.new("CMYK", (8, 6), (255, 0, 0, 55)), "JPEG", quality=100)
    assert decode(data, "ExtractJpegShape").tolist() == [6, 8, 4]
    assert decode(data)[0, 0].tolist() == [0, 200, 200]


@pytest.mark.parametrize(("kind", "scale"), [("JPEG", 256), ("BMP", 256), ("GIF", 256), ("PNG", 257)])
def test_scaling_to_uint16(kind, scale):
    data = saved(RGB, kind)
    np.testing.assert_array_equal(decode(data, dtype="uint16"), decode(data).astype(int) * scale)


def test_only_a_pngs_critical_chunks_must_be_sound():
    data = with_chunk(saved(RGB, "PNG"), b"zTXt", b"key\0\0" + zlib.compress(bytes(1 << 22)))
    np.testing.assert_array_equal(decode(with_chunk(data, b"tEXt", b"a\0b", damage=1)), RGB)
    with pytest.raises(tailrace.InvalidArgumentError, match="PLTE chunk is damaged"):
        decode(with_chunk(data, b"PLTE", bytes(3), damage=1))


def test_grey_is_weighed_in_linear_light_if_a_png_has_a_gamma():
    data = saved(np.uint8([[[255, 0, 0], [9, 9, 9]]]), "PNG")
    assert decode(data, channels=1).ravel().tolist() == [76, 9]
    assert decode(with_chunk(data, b"sRGB", b"\0"), channels=1).ravel().tolist() == [147, 9]


def test_transparent_gif_pixels_show_the_frame_before_or_black():
    frames = [Image.frombytes("P", (3, 1), bytes(each)) for each in ([0, 1, 2], [2, 0, 1])]
    for frame in frames:
        frame.putpalette([9] * 3 + [50] * 3 + [90] * 3)
    data = saved(frames[0], "GIF", save_all=True, append_images=frames[1:], transparency=0, disposal=2, optimize=False)
    assert decode(data, "DecodeGif")[:, 0, :, 0].tolist() == [[0, 50, 90], [90, 50, 50]]
    assert decode(data, expand_animations=False).shape == (1, 3, 3)


def test_bmp_and_webp_keep_their_alpha():
    np.testing.assert_array_equal(decode(saved(PIXELS, "BMP")), PIXELS)
    data = saved(PIXELS, "WEBP", lossless=True, exact=True)
    np.testing.assert_array_equal(decode(data), PIXELS[None])
    np.testing.assert_array_equal(decode(data, "DecodeWebP"), PIXELS[None])
    np.testing.assert_array_equal(decode(data, expand_animations=False), PIXELS)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "WEBP"])
def test_a_cut_file_is_refused(kind):
    data = saved(RGB, kind)
    for size in (0, 4, 12, 21, 40, len(data) // 2):
        with pytest.raises(tailrace.InvalidArgumentError):
            decode(data[:size])


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_batch_of_pngs_decodes_to_its_pixels(dtype, channels):
    images = np.random.default_rng(1).integers(0, np.iinfo(dtype).max, (2, 5, 7, channels), dtype)
    decoded = [decode(file, dtype=dtype) for file in run_op("EncodePng", images)]
    np.testing.assert_array_equal(decoded, images)


def test_jpeg_encoding_follows_its_options():
    data = run_op("EncodeJpeg", RGB, progressive=True, density_unit="cm", x_density=7, xmp_metadata="<x/>").item()
    info = Image.open(io.BytesIO(data)).info
    assert (info["progressive"], info["jfif_unit"], info["jfif_density"]) == (1, 2, (7, 300)) and b"<x/>" in data
    fine = run_op("EncodeJpegVariableQuality", PIXELS[..., :1], np.int32(100)).item()
    assert np.abs(decode(fine, "DecodeJpeg", dct_method="INTEGER_ACCURATE") - PIXELS[..., :1].astype(int)).max() <= 2
    with pytest.raises(tailrace.InvalidArgumentError, match="4 channels"):
        run_op("EncodeJpeg", PIXELS)
