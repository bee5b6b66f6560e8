from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphs import run_op
from tailrace import TailraceError

F32 = np.float32
MODES = [{}, {"align_corners": True}, {"half_pixel_centers": True}]


def positions(length, count, align_corners=False, half_pixel_centers=False):
    step = F32(length - 1) / F32(count - 1) if align_corners and count > 1 else F32(length) / F32(count)
    return (np.arange(count, dtype=F32) + F32(0.5 * half_pixel_centers)) * step


def bilinear_at(x, rows, columns):
    x = x.astype(F32)
    for axis, at in ((2, columns), (1, rows)):
        lower, upper = (x.take(edge(at).astype(int), axis, mode="clip") for edge in (np.floor, np.ceil))
        x = lower + (upper - lower) * (at - np.floor(at)).reshape(-1, *[1] * (3 - axis))
    return x


def nearest_at(x, rows, columns):
    return x.take(rows.astype(int), 1, mode="clip").take(columns.astype(int), 2, mode="clip")


def check_resizes(x, size, mode, **options):
    at = [positions(length, count, **mode) for length, count in zip(x.shape[1:], size)]
    want = bilinear_at(x, *(axis - F32(0.5 * ("half_pixel_centers" in mode)) for axis in at))
    assert_array_equal(run_op("ResizeBilinear", x, size, **mode, **options), want, strict=True)
    want = nearest_at(x, *(axis + 0.5 * ("align_corners" in mode) for axis in at))
    assert_array_equal(run_op("ResizeNearestNeighbor", x, size, **mode, **options), want, strict=True)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5, 17, 24, 64])
def test_resizes_are_exact(isa, rng, channels):
    x = rng.uniform(0, 255, (2, 7, 19, channels))
    for size, mode, dtype in product([[14, 38], [3, 5], [1, 1], [7, 19], [9, 50]], MODES, [F32, np.uint8]):
        check_resizes(x.astype(dtype), size, mode)


@pytest.mark.parametrize("dtype", ["f2", "f8", "i1", "i2", "i4", "i8", "u2", "u4", "u8"])
def test_every_dtype(rng, dtype):
    x = rng.uniform(0 if dtype[0] == "u" else -100, 100, (1, 4, 9, 3))
    x[0, 0, 0] = 1e-6  # subnormal in float16
    check_resizes(x.astype(dtype), [6, 5], {})


def test_threads_change_nothing(rng):
    check_resizes(rng.standard_normal((3, 45, 50, 24), F32), [91, 100], {"half_pixel_centers": True}, threads=3)


def test_the_same_size_keeps_infinities():
    x = np.float16([1, np.inf, np.nan, -np.inf]).reshape(1, 2, 2, 1)
    assert_array_equal(run_op("ResizeBilinear", x, [2, 2]), x)


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
@pytest.mark.parametrize(("channels", "dtype"), [(1, F32), (3, F32), (3, np.uint8), (20, F32)])
def test_crops(isa, rng, method, channels, dtype):
    x = rng.uniform(0, 255, (3, 9, 17, channels)).astype(dtype)
    boxes = F32([[0, 0, 1, 1], [1, 1, 0, 0], [2, 2, 3, 3], [0, 2, 1, 3], *rng.uniform(-0.4, 1.4, (8, 4))])
    images = rng.integers(0, 3, len(boxes), np.int32)
    got = run_op("CropAndResize", x, boxes, images, [13, 9], method=method, extrapolation_value=-7.0)
    for crop, (top, left, bottom, right), image in zip(got, boxes, images):
        rows = top * F32(8) + np.arange(13, dtype=F32) * ((bottom - top) * F32(8) / F32(12))
        columns = left * F32(16) + np.arange(9, dtype=F32) * ((right - left) * F32(16) / F32(8))
        want = bilinear_at(x, rows, columns) if method == "bilinear" else nearest_at(x, rows + 0.5, columns + 0.5)
        inside = np.outer((rows >= 0) & (rows <= 8), (columns >= 0) & (columns <= 16))
        assert_array_equal(crop, np.where(inside[..., None], want[image].astype(F32), -7))


def test_a_crop_of_one_pixel_is_the_centre():
    x = np.arange(6, dtype=F32).reshape(1, 2, 3, 1)
    assert run_op("CropAndResize", x, [[0.0, 0, 1, 1]], [0], [1, 1]).item() == 2.5


def test_area_and_box_filters_average_blocks(rng):
    x = rng.standard_normal((2, 6, 8, 3), F32)
    want = x.reshape(2, 2, 3, 4, 2, 3).mean(axis=(2, 4))
    assert_allclose(run_op("ResizeArea", x, [2, 4]), want, atol=1e-6)
    assert_allclose(run_op("ScaleAndTranslate", x, [2, 4], [1 / 3, 0.5], [0.0, 0], kernel_type="box"), want, atol=1e-6)
    thirds = run_op("ResizeArea", F32([3, 6, 9]).reshape(1, 1, 3, 1), [1, 2])
    assert_allclose(thirds.ravel(), [4, 8], rtol=1e-6)


def test_bicubic_weights():
    spike = F32([0, 0, 0, 1, 0, 0, 0]).reshape(1, 1, 7, 1)
    assert run_op("ResizeBicubic", spike, [1, 14]).ravel()[3:7].tolist() == [-3 / 32, 0, 19 / 32, 1]
    got = run_op("ResizeBicubic", spike, [1, 14], half_pixel_centers=True)
    assert got.ravel()[3:7].tolist() == [-3 / 128, -9 / 128, 29 / 128, 111 / 128]


@pytest.mark.parametrize("kernel", ["lanczos1", "lanczos3", "lanczos5", "triangle", "keyscubic"])
def test_a_whole_translation_moves_pixels(rng, kernel):
    x = rng.standard_normal((1, 6, 7, 2), F32)
    got = run_op("ScaleAndTranslate", x, [6, 7], [1.0, 1], [2.0, -1], kernel_type=kernel)
    assert_allclose(got, np.pad(x[:, :-2, 1:], [(0, 0), (2, 0), (0, 1), (0, 0)]), atol=1e-6)


@pytest.mark.parametrize("interpolation", ["NEAREST", "BILINEAR"])
@pytest.mark.parametrize(
    ("fill_mode", "want"),
    [
        ("CONSTANT", [9, 9, 1, 2, 3, 4, 9]),
        ("NEAREST", [1, 1, 1, 2, 3, 4, 4]),
        ("REFLECT", [2, 1, 1, 2, 3, 4, 4]),
        ("WRAP", [3, 4, 1, 2, 3, 4, 1]),
    ],
)
def test_projective_fill_modes(interpolation, fill_mode, want):
    x, shift = np.uint8([1, 2, 3, 4]).reshape(1, 1, 4, 1), F32([[1, 0, -2, 0, 1, 0, 0, 0]])
    got = run_op("ImageProjectiveTransformV3", x, shift, [1, 7], 9.0, interpolation=interpolation, fill_mode=fill_mode)
    assert_array_equal(got.ravel(), np.uint8(want), strict=True)


IMAGE = np.zeros((1, 2, 2, 1), F32)


@pytest.mark.parametrize("op", ["ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea"])
def test_bad_images_and_sizes(op):
    assert run_op(op, IMAGE[:0], [3, 4]).shape == (0, 3, 4, 1)
    bad_images = [IMAGE[0], IMAGE[:, :0], IMAGE[..., :0], IMAGE > 0]
    for images, size in [*product(bad_images, [[2, 2]]), *product([IMAGE], [[0, 2], [2], [2.0, 2.0]])]:
        with pytest.raises(TailraceError, match=r"image|size"):
            run_op(op, images, size)


@pytest.mark.parametrize(
    ("boxes", "images", "message"),
    [([[0, 0, 1, 1]], [1], "box_ind"), ([[0, 0, 1, 1]], [0, 0], "row of 4"), ([[0, np.nan, 1, 1]], [0], "finite")],
)
def test_bad_boxes(boxes, images, message):
    with pytest.raises(TailraceError, match=message):
        run_op("CropAndResize", IMAGE, F32(boxes), images, [2, 2])


def keys_matrix(length, count):
    """[count, length], for ResizeBicubic without half-pixel centres."""
    at = positions(length, count)
    places = np.floor(at)[:, None] + np.arange(-1, 3)
    x = abs(np.floor(at)[:, None] + np.rint(at % 1 * 1024)[:, None] / 1024 - places)
    weights = np.where(x < 1, 1.25 * x**3 - 2.25 * x**2 + 1, -0.75 * (x**3 - 5 * x**2 + 8 * x - 4))
    return (weights[..., None] * (places.clip(0, length - 1)[..., None] == np.arange(length))).sum(1)


@pytest.mark.parametrize("channels", [1, 3, 4, 7, 16, 70])
@pytest.mark.parametrize("dtype", ["f4", "u1", "f8"])
def test_filters_and_their_gradients_are_products_with_matrices(isa, rng, channels, dtype):
    x = rng.uniform(0, 255, (2, 9, 23, channels)).astype(dtype)
    for size in [1, 1], [37, 5], [17, 50]:
        down, across = keys_matrix(9, size[0]), keys_matrix(23, size[1])
        got = run_op("ResizeBicubic", x, size, threads=2)
        assert_allclose(got, np.einsum("yh,nhwc,xw->nyxc", down, x, across, optimize=True), atol=1e-3)
        want = np.einsum("yh,nyxc,xw->nhwc", down, got, across, optimize=True)
        assert_allclose(run_op("ResizeBicubicGrad", got, x.astype(F32)), want, atol=1e-2)


def test_taps_that_miss_the_image_are_refused():
    taps = [np.int64([0, 1]), np.int64([2]), F32([1])]
    with pytest.raises(TailraceError, match="does not take 2 pixels to 1"):
        run_op("_Filter", IMAGE, [1, 1], *taps, *taps)


def warped(image, t, size, interpolation):
    """With a fill value of 7."""
    y, x = np.indices(size, F32)
    depth = t[6] * x + t[7] * y + 1
    x, y = (t[0] * x + t[1] * y + t[2]) / depth, (t[3] * x + t[4] * y + t[5]) / depth
    framed = np.pad(image, [(1, 1), (1, 1), (0, 0)], constant_values=7)

    def read(rows, columns):
        return framed[rows.clip(-1, len(image)).astype(int) + 1, columns.clip(-1, image.shape[1]).astype(int) + 1]

    if interpolation == "NEAREST":
        return read(np.rint(y), np.rint(x))
    corners = product((np.floor(y), np.floor(y) + 1), (np.floor(x), np.floor(x) + 1))
    return sum(read(row, column) * ((1 - abs(row - y)) * (1 - abs(column - x)))[..., None] for row, column in corners)


@pytest.mark.parametrize("interpolation", ["NEAREST", "BILINEAR"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 19])
def test_projective_transforms(isa, rng, channels, interpolation):
    x = rng.standard_normal((2, 21, 70, channels), F32)
    transforms = F32(
        [[0.913, -0.207, 1.37, 0.211, 0.931, -4.19, 0, 0], [1.07, 0.013, -3.1, 0.03, 1.13, 0.21, 1e-3, 2e-3]]
    )
    got = run_op("ImageProjectiveTransformV3", x, transforms, [23, 83], 7.0, interpolation=interpolation, threads=2)
    assert_allclose(got, [warped(*each, (23, 83), interpolation) for each in zip(x, transforms)], atol=1e-5)


@pytest.mark.parametrize("fill_mode", ["CONSTANT", "NEAREST", "REFLECT", "WRAP"])
def test_wild_transforms_stay_inside_the_image(isa, rng, fill_mode):
    transforms = rng.choice(F32([0, 1, -1, 1e30, -1e30, np.inf, np.nan]), (200, 8))
    x = np.ones((200, 4, 5, 3), F32)
    got = run_op("ImageProjectiveTransformV2", x, transforms, [3, 3], interpolation="NEAREST", fill_mode=fill_mode)
    assert set(np.unique(got)) == {0, 1}


def test_an_empty_image_is_all_fill():
    shift = F32([[1, 0, 0, 0, 1, 0, 0, 0]])
    got = run_op("ImageProjectiveTransformV3", IMAGE[:, :0], shift, [2, 3], 5.0, interpolation="BILINEAR")
    assert_array_equal(got, np.full((1, 2, 3, 1), 5))
