"""Optional: holds the ops that models use as layers against Keras 3 and tf_keras. Each expression is one model.

Install tensorflow and tf_keras beside tailrace, and run `pytest checks`.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

# x, y and the positive p are float32 (2, 3, 4), and i is int32. m is (2, 4, 4), v is (2, 4), g and u are images.
SHARED = """
x + 1 | 2 - x | x * y | 1 / p | x // p | x % p | p ** 2 | 2 ** x | -x | abs(x) | i + 1 | i / 2 | i // 2 | x > 0
(x > 0) & (y < 0) | ~(x >= y) | (x > 0) ^ (y > 0) | x @ m | x[:, 0] | x[..., ::-1] | x[:, None, 1:, -1] | x[1:] | x[0]
x * np.arange(4, dtype="float32") | x - [1.0, 2.0, 3.0, 4.0]
"""
KERAS_3 = """
i + 0.5 | i * x | u + 1 | u * 0.5 | u / 255 | u + K.cast(u, "int8") | K.cast(x, "float16") * 2.5 | (x > 0) * y
K.cast(i, "int64") + i | K.cast(x, "float64") + x | x * np.arange(4.0) | K.cast(i, "int64") / 2 | K.equal(u, 300)
K.cast(i, "int64") * x | K.sum(u, 1) | K.mean(i, 1) | K.sum(x > 0) | K.sqrt(u) | K.floor(i) | K.clip(i, -1, 1)
K.round(x, 1) | K.where(x > 0, 1, 0) | K.where(i, x, 0.5) | K.saturate_cast(x * 200, "uint8") | K.nan_to_num(K.log(x))
K.isclose(x, y, 1.0) | K.select([x > 1, x > 0], [x, y], 2) | K.max(x, 1, initial=0.5) | K.prod(x, (1, 2))
K.argmax(x) | K.argmin(x, 1, keepdims=True) | K.cumsum(x) | K.cumprod(x, 1) | K.count_nonzero(i, 1) | K.moments(x, [1])
K.average(x, 1, np.array([1, 2, 3], "float32")) | K.norm(x, axis=1) | K.norm(x, 1, (1, 2)) | K.norm(x, 3, -1, True)
K.normalize(x) | K.normalize(x, 1, 1) | K.nanmean(K.log(x), 1) | K.nanmax(K.log(x), 1) | K.nanstd(K.log(x), 2)
K.segment_sum(x, np.array([1, 1], "int32"), 3) | K.reshape(x, (-1, 6)) | K.expand_dims(x, (0, -1))
K.squeeze(x[:, :1], 1)
K.transpose(x) | K.transpose(x, (0, 2, 1)) | K.swapaxes(x, 1, -1) | K.moveaxis(x, 0, -1) | K.concatenate([x, i], 1)
K.stack([x, y], -1) | K.hstack([x, y]) | K.vstack([x, y]) | K.dstack([v, v]) | K.append(x, y) | K.unstack(x, axis=1)
K.split(x, 2, -1) | K.split(x, [1, 3], 2) | K.array_split(x, 3, 2) | K.flip(x) | K.rot90(x, 3, (1, 2)) | K.roll(x, 2)
K.roll(x, (1, 2), (1, 2)) | K.tile(x, (2,)) | K.tile(v, (2, 1, 2)) | K.repeat(x, 2, 1) | K.repeat(x, [1, 0, 2], 1)
K.repeat(x, 2) | K.pad(x, ((0, 0), (1, 2), (0, 1)), constant_values=3) | K.pad(x, ((0, 0), (1, 2), (0, 1)), "reflect")
K.broadcast_to(x[:, :1], (2, 5, 4)) | K.rearrange(x, "b h (w c) -> b (c h) w", c=2) | K.view(x, "int32")
K.slice(x, (0, 1, 1), (2, 2, 2)) | K.slice_update(x, (0, 1, 0), y[:, :1]) | K.take(x, [0, -1], 2) | K.take(x, i)
K.take_along_axis(x, i, 2) | K.take_along_axis(x, i[:, :1], 2) | K.scatter([[2], [0]], v, (3, 4)) | K.top_k(x, 2)
K.scatter_update(x, [[0, 1], [1, 2]], v) | K.in_top_k(K.abs(i[:, 0, 0]), v, 2) | K.sort(i, 1) | K.argsort(x, 1)
K.median(x, (1, 2)) | K.quantile(x, 0.3, 1, keepdims=True) | K.quantile(x, np.array([0.1, 0.8]), 2) | K.diff(x, 2)
K.digitize(x, np.array([-1, 0, 1], "float32")) | K.isin(i, np.array([1, 2])) | K.one_hot(i, 3)
K.one_hot(i, 3, 1, "int32")
K.multi_hot(i[:, 0], 4) | K.full_like(x, 2) | K.zeros_like(x, "int32") | K.ones_like(i) | K.meshgrid(v[0], x[0, :, 0])
K.matmul(x, v[0]) | K.matmul(v, m[0]) | K.dot(x, m) | K.dot(x, m[0]) | K.inner(x, v) | K.outer(v, v) | K.vdot(x, y)
K.tensordot(x, m, ([0, 2], [0, 1])) | K.einsum("bij,bjk,bk->bi", x, m, v) | K.einsum("...ij,...jk", x, m)
K.cross(x, y, axis=1) | K.tril(x, 1) | K.triu(x) | K.diagonal(x, 1, 1, 2) | K.trace(m, 0, 1, 2) | K.diag(v[0], 1)
K.det(m) | K.inv(m) | K.solve(m, v) | K.solve_triangular(m, m) | K.cholesky(m @ K.swapaxes(m, 1, 2)) | K.cdist(x, y)
K.qr(x) | K.qr(m, "complete") | K.svd(x, compute_uv=False) | [K.abs(each) for each in K.svd(x, False)] | K.slogdet(m)
K.eigh(m)[0] | K.sort(K.real(K.eig(m)[0])) | K.lu_factor(m[0]) | K.lstsq(m[0, :, :3], v[0]) | K.linalg.pinv(x)
K.linalg.matrix_rank(x) | K.cholesky_inverse(m, True) | K.norm(m, "nuc", (1, 2)) | K.norm(m, -2, (0, 2), True)
K.i0(x) | K.gammainc(p, p * 2) | K.ctc_decode(m, K.abs(i[:, 0, 0]) * 0 + 3)
K.ctc_decode(m, i[:, 0, 0] * 0 + 4, "beam_search", 5, 2, mask_index=1)
K.ctc_loss(K.abs(i[:, 0, :2]) % 3 + 1, m, i[:, 0, 0] * 0 + 2, i[:, 0, 0] * 0 + 4)
K.gelu(x, False) | K.elu(x, 0.5) | K.leaky_relu(x, 0.1) | K.threshold(x, 0.1, 2.0) | K.softmax(x, 1)
K.softmax(x, None)
keras.activations.relu(x, 0.1, 1.0, 0.2) | keras.activations.mish(x) | K.max_pool(g, 2)
K.average_pool(g, 3, 2, "same")
K.conv(g, w, 2, "same") | K.depthwise_conv(g, w) | K.separable_conv(g, w, np.ones((1, 1, 6, 2), "float32"))
K.conv_transpose(g[..., :2], w, 2) | K.adaptive_average_pool(g, (2, 3)) | K.space_to_depth(g, 2)
K.batch_normalization(x, v[0, :3], p[0, :, 0], 1) | K.layer_normalization(x, v[0], v[1]) | K.rms_normalization(x, v[0])
K.dot_product_attention(g, g, g, is_causal=True) | K.dot_product_attention(g, g, g, mask=g[:, None, :, :6, 0] > 0)
K.binary_crossentropy(p, x, True) | K.categorical_crossentropy(p, p)
K.sparse_categorical_crossentropy(K.abs(i[..., 0]), p)
K.image.resize(g, (4, 5)) | K.image.resize(u, (4, 5), "nearest") | K.image.resize(g, (3, 7), antialias=True)
K.image.resize(g, (4, 4), crop_to_aspect_ratio=True) | K.image.rgb_to_grayscale(g) | K.image.rgb_to_hsv(K.abs(g))
K.image.pad_images(g, 1, 2, target_height=9, target_width=11) | K.image.crop_images(g, 1, 2, 1, 0)
K.image.extract_patches(g, 2) | K.image.affine_transform(g, np.array([[1, 0.2, 0, 0, 1, 1, 0, 0]] * 2, "float32"))
K.kron(x, m[0]) | K.matrix_power(m, 5) | K.matrix_power(m, -2) | K.psnr(x, y, 2.0) | K.linspace(v, v * 2, 3)
K.image.sobel_edges(g) | K.view_as_real(K.polar(p, x)) | K.view(x, "uint8") | K.view(u[..., :2], "int16")
K.fft((x, y)) | K.rfft(x, 8) | K.irfft((x, y)) | K.extract_sequences(x, 2, 1)
K.stft(K.reshape(g, (-1, 144)), 9, 4, 16)
"""
UNARY_3 = """abs arccosh arcsinh arctan cbrt ceil cos deg2rad erf exp exp2 expm1 log log10 log2 log1p reciprocal rsqrt
sign signbit sinc square tanh trunc isnan logical_not relu relu6 sigmoid softplus softsign silu log_sigmoid hard_sigmoid
hard_silu selu gelu celu glu hard_tanh soft_shrink sparsemax log_softmax var std logsumexp any all amin ptp
ravel copy"""
BINARY_3 = "arctan2 maximum minimum divide_no_nan logaddexp logaddexp2 hypot copysign heaviside fmod fmax logical_or"
KERAS_2 = """
tf.cast(x, tf.int32) | tf.where(x > 0, x, 0.0) | tf.where(x > 0) | tf.compat.v1.where(v[:, 0] > 0, x, y)
tf.equal(x, y) | tf.linalg.svd(x, compute_uv=False) | tf.linalg.qr(x) | tf.linalg.eigvalsh(m) | tf.linalg.lu(m)
tf.linalg.pinv(x) | tf.linalg.lstsq(m, m, 0.5) | tf.linalg.slogdet(m) | tf.linalg.matrix_rank(x) | tf.math.bessel_i0e(x)
tf.math.zeta(p + 1, p) | tf.math.igammac(p, p) | tf.math.special.dawsn(x)
tf.clip_by_value(x, -1, 1) | tf.clip_by_norm(x, 1.0, [1]) | tf.add_n([x, y, p]) | tf.math.squared_difference(x, y)
tf.reduce_mean(i, 1) | tf.reduce_sum(x, [1, 2], keepdims=True) | tf.argmax(x, 1) | tf.argmin(x, output_type=tf.int32)
tf.cumsum(x, 1, exclusive=True, reverse=True) | tf.math.count_nonzero(i, 1) | tf.nn.moments(x, [1]) | tf.norm(x, axis=1)
tf.norm(x, 1) | tf.math.l2_normalize(x, -1) | tf.linalg.normalize(x, axis=1)
tf.math.unsorted_segment_sum(x, [1, 1], 2)
tf.reshape(x, [tf.shape(x)[0], -1]) | tf.reshape(x, tf.shape(y)) | tf.size(x) | tf.expand_dims(x, -1) | tf.transpose(x)
tf.squeeze(x[:, :1], 1) | tf.transpose(x, [0, 2, 1]) | tf.linalg.matrix_transpose(x) | tf.concat([x, y], 1)
tf.concat([x, np.ones((2, 1, 4), "float32")], 1) | tf.concat([tf.shape(x)[:1], [4]], 0) | tf.stack([tf.shape(x)[0], 3])
tf.unstack(x, axis=1) | tf.split(x, [1, -1], 2) | tf.split(x, 2, -1) | tf.reverse(x, [1]) | tf.roll(x, 1, 2)
tf.tile(x, [1, tf.shape(x)[0], 2]) | tf.repeat(x, 2, 1) | tf.repeat(x[:1], tf.shape(x)[0], 0)
tf.broadcast_to(v, [3, 2, 4])
tf.pad(x, [[0, 0], [1, tf.shape(x)[0]], [0, 1]], constant_values=2) | tf.pad(x, [[0, 0], [1, 1], [0, 1]], "SYMMETRIC")
x[:, : tf.shape(x)[0]] | x[:, tf.shape(x)[0]] | x[x > 0] | tf.slice(x, [0, 1, 0], [-1, 2, 2])
tf.boolean_mask(x, v[:, 0] > -9)
tf.strided_slice(x, [0, 1], [2, 3]) | tf.gather(x, [2, 0], axis=1) | tf.gather(x, abs(i), batch_dims=2)
tf.gather_nd(x, [[0, 1]])
tf.gather_nd(x, abs(i[..., :1]), batch_dims=2) | tf.tensor_scatter_nd_add(x, [[0, 1], [1, 2]], v)
tf.math.top_k(x, 2)[1]
tf.sort(x, 1, "DESCENDING") | tf.argsort(i) | tf.one_hot(i, 3) | tf.one_hot(i, 3, 5, -1) | tf.sequence_mask(i, 3)
tf.range(tf.shape(x)[1]) | tf.range(1, tf.shape(x)[2], 2) | tf.fill(tf.shape(x), 2.0) | tf.zeros(tf.shape(x))
tf.ones_like(x, tf.int32)
tf.zeros((tf.shape(x)[0], 2)) | tf.eye(tf.shape(x)[1]) | tf.matmul(x, y, transpose_b=True) | tf.matmul(x, m[0])
tf.linalg.matvec(x, v) | tf.tensordot(x, m[0], 1) | tf.linalg.band_part(m, -1, 0) | tf.linalg.diag_part(m)
tf.linalg.diag(v)
tf.linalg.trace(m) | tf.linalg.inv(m) | tf.linalg.triangular_solve(m, m) | tf.nn.leaky_relu(x, 0.1)
tf.nn.softmax(x, 1)
tf.nn.gelu(x, True) | tf.nn.bias_add(x, v[0]) | tf.nn.conv2d(g, w, [1, 2, 2, 1], "SAME")
tf.nn.conv1d(x, m, 1, "VALID")
tf.nn.depthwise_conv2d(g, w, [1, 1, 1, 1], "SAME") | tf.nn.conv2d_transpose(g[..., :2], w, [2, 12, 16, 3], 2)
tf.nn.max_pool(g, 2, 2, "VALID") | tf.nn.max_pool2d(g, 3, 1, "SAME") | tf.nn.avg_pool(g, [1, 2, 2, 1], 2, "SAME")
tf.nn.avg_pool1d(x, 2, 1, "SAME") | tf.nn.space_to_depth(g, 2) | tf.nn.lrn(g, 1)
tf.space_to_batch(g, [2, 2], [[0, 0], [0, 0]])
tf.nn.batch_normalization(x, y, p, None, p, 0.1) | tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(y), x)
tf.image.resize(u, (4, 5)) | tf.image.resize(g, tf.shape(x)[1:], "nearest")
tf.image.resize(g, [4, 4], preserve_aspect_ratio=True)
tf.compat.v1.image.resize(g, (4, 5), align_corners=True) | tf.compat.v1.image.resize_bilinear(g, (9, 5))
tf.image.convert_image_dtype(u, tf.float32) | tf.image.rgb_to_grayscale(g) | tf.image.grayscale_to_rgb(g[..., :1])
tf.image.adjust_contrast(g, 2.0) | tf.image.flip_left_right(g) | tf.image.rot90(g)
tf.image.per_image_standardization(g)
tf.image.resize_with_crop_or_pad(g, 3, 11) | tf.image.central_crop(g, 0.5)
tf.image.crop_to_bounding_box(g, 1, 2, 3, 4)
tf.image.extract_patches(g, [1, 2, 2, 1], [1, 2, 2, 1], [1, 1, 1, 1], "VALID") | tf.signal.frame(x, 3, 2, True)
tf.abs(tf.signal.stft(tf.reshape(g, [-1, 144]), 10, 4)) | tf.math.imag(tf.signal.fft(tf.complex(x, y)))
tf.strings.length(tf.strings.regex_replace(tf.strings.as_string(i), "-", "ab"))
tf.strings.to_number(tf.strings.as_string(i))
tf.image.resize_with_pad(g, 7, 5) | tf.image.sobel_edges(g) | tf.image.adjust_gamma(u, 2.0) | tf.nn.crelu(x)
tf.image.non_max_suppression(abs(x[0]), p[0, :, 0], 2, 0.1) | tf.image.crop_and_resize(g, abs(v), [0, 1], [2, 3])
tf.image.combined_non_max_suppression(abs(x)[:, :, None], p, 2, 5, score_threshold=0.6) | tf.nn.l2_loss(x)
tf.nn.pool(g, [2, 2], "AVG") | tf.unique(i[0, 0]) | tf.dynamic_partition(x, abs(i), 4) | tf.compat.v1.div(i, 2)
tf.linspace(0.0, 1.0, tf.shape(x)[1]) | tf.signal.fftshift(x) | tf.signal.mfccs_from_log_mel_spectrograms(x)
tf.cast(x, "float16") * 0.1 | tf.math.maximum(0, x) | tf.pow(2.0, x) | tf.concat([x], 0)
tf.reshape(x, (-1, x.shape[1] * 4)) | tf.stack([tf.shape(x)[0], tf.shape(x)[1]]) | tf.stack([-1, 2, tf.shape(x)[1]])
tf.cast(i, tf.int64) + 2**40 | tf.reduce_max(x, np.array([1, 2])) | tf.math.top_k(x, 2)
x * tf.constant([1.0, 2, 3, 4])
B.mean(x, 1) | B.std(x, 1) | B.dot(x, m[0]) | B.batch_dot(x, m) | B.l2_normalize(x, 1) | B.hard_sigmoid(x)
B.batch_flatten(x)
B.repeat_elements(x, 2, 1) | B.relu(x, 0.1, 1.0) | B.resize_images(g, 2, 2, "channels_last") | B.softmax(x)
keras.applications.resnet50.preprocess_input(g) | keras.applications.densenet.preprocess_input(g)
"""
UNARY_2 = """abs exp floor round sign sigmoid tanh square identity stop_gradient math.erf math.log1p math.softplus
math.log_sigmoid math.reduce_std math.reduce_logsumexp math.is_nan nn.relu nn.elu nn.selu nn.softsign nn.swish nn.gelu
nn.log_softmax keras.activations.swish zeros_like"""


def _split(text):
    return [each for line in text.strip().splitlines() for each in line.split(" | ")]


EXPRESSIONS = [
    *((3, each) for each in _split(SHARED) + _split(KERAS_3)),
    *((3, f"K.{name}(x)") for name in UNARY_3.split()),
    *((3, f"K.{name}(x, y)") for name in BINARY_3.split()),
    *((2, each) for each in _split(SHARED) + _split(KERAS_2)),
    *((2, f"tf.{name}(x)".replace("tf.keras", "keras")) for name in UNARY_2.split()),
]


def make_feeds():
    random = np.random.default_rng(0)
    shapes = {"x": (2, 3, 4), "y": (2, 3, 4), "m": (2, 4, 4), "v": (2, 4), "g": (2, 6, 8, 3)}
    feeds = {name: random.normal(size=shape).astype("float32") for name, shape in shapes.items()}
    feeds["m"] += 4 * np.eye(4, dtype="float32")
    feeds["p"] = random.uniform(0.5, 2, (2, 3, 4)).astype("float32")
    feeds["i"] = random.integers(-3, 4, (2, 3, 4), "int32")
    feeds["u"] = random.integers(0, 256, (2, 6, 8, 3), "uint8")
    return feeds


def write_models(folder):
    """Runs where TensorFlow is. Each model is saved with Keras's results."""
    import keras
    import tensorflow as tf
    import tf_keras

    feeds = make_feeds()
    kernel = np.linspace(-1, 1, 36, dtype="float32").reshape(2, 3, 3, 2)
    for number, (major, expression) in enumerate(EXPRESSIONS):
        library = keras if major == 3 else tf_keras
        code = compile(expression, "expression", "eval")
        used = {name: value for name, value in feeds.items() if name in code.co_names}
        inputs = {
            name: library.Input(value.shape[1:], dtype=value.dtype.name, name=name) for name, value in used.items()
        }
        names = {"np": np, "tf": tf, "keras": library, "K": keras.ops, "B": tf_keras.backend, "w": kernel}
        try:
            model = library.Model(list(inputs.values()), tf.nest.flatten(eval(code, names | inputs)))
            results = tf.nest.flatten(model([tf.constant(value) for value in used.values()]))
            model.save(folder / f"{number}.{'keras' if major == 3 else 'h5'}")
        except Exception as error:
            (folder / f"{number}.txt").write_text(str(error))
        else:
            np.savez(folder / f"{number}.npz", *results)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("operations")
    subprocess.run([sys.executable, __file__, path], check=True)
    return path


@pytest.mark.parametrize("number", range(len(EXPRESSIONS)), ids=[f"{major}: {text}" for major, text in EXPRESSIONS])
def test_an_expression_gives_what_keras_gives(folder, number):
    import tailrace

    if (folder / f"{number}.txt").exists():
        pytest.skip(f"Keras cannot run or save it: {(folder / f'{number}.txt').read_text()[:150]}")
    major, expression = EXPRESSIONS[number]
    used = compile(expression, "expression", "eval").co_names
    model = tailrace.load(folder / f"{number}.{'keras' if major == 3 else 'h5'}")
    results = model.predict({name: value for name, value in make_feeds().items() if name in used})
    for result, expected in zip(results.values(), np.load(folder / f"{number}.npz").values(), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5, strict=True)


if __name__ == "__main__":
    write_models(Path(sys.argv[1]))
