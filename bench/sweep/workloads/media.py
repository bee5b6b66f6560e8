"""Images and sound."""

import io

import numpy as np
from bench.sweep.data import floats, ints, positive, strings
from bench.sweep.nodes import op
from PIL import Image

IMAGE = positive(1, 224, 224, 3)
PHOTO = (np.indices((224, 224, 3)).sum(0) // 3 + ints(224, 224, 3, below=30)).astype(np.uint8)


def encoded(form):
    file = io.BytesIO()
    Image.fromarray(PHOTO).save(file, form)
    return strings(file.getvalue())


def boxes(*shape):
    corners = positive(*shape, 2) * 0.7
    return np.concatenate([corners, corners + positive(*shape, 2, seed=1) * 0.3], -1)


def codecs():
    for name in ("Bmp", "Gif", "Jpeg", "Png", "WebP"):
        yield op[f"Decode{name}"](encoded(name)).within(0.03)
    yield op.DecodeImage(encoded("Png"))
    yield op.DecodeAndCropJpeg(encoded("Jpeg"), [16, 16, 160, 160]).within(0.03)
    yield op.EncodeJpeg(PHOTO).within(None)
    yield op.EncodeJpegVariableQuality(PHOTO, 80).within(None)
    yield op.EncodePng(PHOTO).within(None)


def colour():
    yield op.AdjustContrastv2(IMAGE, 1.5)
    yield op.AdjustHue(IMAGE, 0.2)
    yield op.AdjustSaturation(IMAGE, 1.5)
    yield op.HSVToRGB(IMAGE)
    yield op.RGBToHSV(IMAGE)


def resizing():
    small = positive(1, 160, 160, 3)
    for name in ("Area", "Bicubic", "Bilinear", "NearestNeighbor"):
        yield op[f"Resize{name}"](PHOTO[None], [160, 160])
        yield op[f"Resize{name}"](floats(1, 32, 32, 64), [64, 64])
    yield op.ResizeBicubicGrad(small, IMAGE)
    yield op.ResizeBilinearGrad(small, IMAGE)
    yield op.ResizeNearestNeighborGrad(small, [224, 224])
    yield op.ScaleAndTranslate(IMAGE, [160, 160], [0.7, 0.7], [0.0, 0.0])
    yield op.ScaleAndTranslateGrad(small, IMAGE, [0.7, 0.7], [0.0, 0.0])
    turn = [[0.9, -0.3, 20.0, 0.3, 0.9, -10.0, 0.0, 0.0]]
    yield op.ImageProjectiveTransformV2(IMAGE, turn, [224, 224], interpolation="NEAREST")
    yield op.ImageProjectiveTransformV3(IMAGE, turn, [224, 224], 0.0, interpolation="BILINEAR")


def regions():
    features, crops, sources = floats(1, 38, 38, 64), floats(32, 14, 14, 64), np.zeros(32, np.int32)
    yield op.CropAndResize(features, boxes(32), sources, [14, 14])
    yield op.CropAndResizeGradBoxes(crops, features, boxes(32), sources).within(1e-3)
    yield op.CropAndResizeGradImage(crops, boxes(32), sources, list(features.shape), T="float32")
    batch = positive(4, 224, 224, 3)
    yield op.DrawBoundingBoxes(batch, boxes(4, 20))
    yield op.DrawBoundingBoxesV2(batch, boxes(4, 20), positive(5, 4))
    for name in ("ExtractGlimpse", "ExtractGlimpseV2"):
        yield op[name](positive(64, 64, 64, 3), [32, 32], floats(64, 2) / 4, noise="zero", uniform_noise=False)


def suppression():
    found = (boxes(5000), positive(5000, seed=2), 200)
    yield op.NonMaxSuppression(*found)
    yield op.NonMaxSuppressionV2(*found, 0.5)
    yield op.NonMaxSuppressionV3(*found, 0.5, 0.1)
    yield op.NonMaxSuppressionV4(*found, 0.5, 0.1)
    yield op.NonMaxSuppressionV5(*found, 0.5, 0.1, 0.5)
    yield op.NonMaxSuppressionWithOverlaps(positive(1000, 1000), positive(1000, seed=2), 100, 0.9, 0.1)
    yield op.CombinedNonMaxSuppression(boxes(1, 1000, 1), positive(1, 1000, 20, seed=2), 20, 100, 0.5, 0.3)


def spectra():
    for suffix, shape in (("", (128, 512)), ("", (64, 400)), ("2D", (4, 128, 128)), ("3D", (1, 32, 32, 32))):
        yield op[f"FFT{suffix}"](floats(*shape, dtype="complex64"))
        yield op[f"IFFT{suffix}"](floats(*shape, dtype="complex64"))
        yield op[f"RFFT{suffix}"](floats(*shape), list(shape[1:]))
        half = np.fft.rfftn(floats(*shape), axes=range(1, len(shape))).astype(np.complex64)
        yield op[f"IRFFT{suffix}"](half, list(shape[1:]))


def sound():
    yield op.AudioSpectrogram(floats(16000, 1), window_size=480, stride=160)
    yield op.Mfcc(positive(1, 200, 257), 16000)
    wave = op.EncodeWav(floats(160000, 1), 16000)
    yield wave
    yield op.DecodeWav(wave)
