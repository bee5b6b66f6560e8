"""Optional: holds gradients, linear algebra, special functions and CTC against TensorFlow.

Install tensorflow and scipy beside tailrace, and run `pytest checks`.
"""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

# Of the images g and the volumes c. Each is differentiated with respect to the inputs that it uses.
DIFFERENTIATED = """
N.softplus(g) + N.softsign(g) + N.selu(g) + N.elu(g) + N.relu6(g * 5) + N.leaky_relu(g) + tf.math.rsqrt(g * g + 1)
N.max_pool2d(tf.round(g) + g * 0, 3, 2, "SAME") | N.max_pool2d(g, 3, 1, [[0, 0], [1, 2], [0, 1], [0, 0]])
N.max_pool3d(c, 2, 2, "SAME") | N.avg_pool3d(c, 3, 2, "SAME") | N.avg_pool2d(g, 3, 2, "SAME") | N.lrn(g, 1)
N.max_pool_with_argmax(g, 2, 2, "SAME")[0] | N.dilation2d(g, w[..., 0], [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1])
N.conv2d(g, w, 2, "SAME") | N.conv3d(c, w[None, :, :, :2], [1, 1, 2, 1, 1], "SAME")
N.depthwise_conv2d(g, w, [1, 2, 2, 1], "SAME") | N.conv2d_transpose(g[..., :2], w, [2, 12, 14, 4], 2)
tf.compat.v1.nn.fused_batch_norm(g, m[0, 0], m[0, 1])[0] | tf.pad(g, [[0, 1], [2, 3], [1, 0], [0, 0]], "REFLECT")
tf.pad(g, [[2, 1], [2, 3], [1, 0], [0, 0]], "SYMMETRIC") | g[::-1, None, 2, ..., 1::2] * m[0, 0, :2]
I.resize(g, (9, 4)) | I.resize(g, (9, 4), "nearest") | I.resize(g, (9, 4), "bicubic") | I.resize(g, (4, 9), "lanczos3")
I.resize(g, (3, 3), antialias=True) | tf.compat.v1.image.resize_bicubic(g, (9, 4), True)
tf.compat.v1.image.resize_nearest_neighbor(g, (11, 4), True) | I.crop_and_resize(g, m[0], [0, 1, 1, 0], (3, 4))
I.crop_and_resize(g, tf.sigmoid(m[0]), [0, 1, 1, 0], (1, 4), "nearest")
I.extract_patches(g, *[[1, 2, 2, 1]] * 3, "SAME")
tf.quantization.fake_quant_with_min_max_vars_per_channel(g, -abs(m[0, 0]), abs(m[0, 1]))
tf.quantization.fake_quant_with_min_max_args(g, -1, 0.5)
tf.quantization.quantize_and_dequantize_v2(g, -1., 1., range_given=True)
tf.sparse.segment_sqrt_n(m[0], [0, 2, 2], [0, 0, 1]) | N.softmax_cross_entropy_with_logits(N.softmax(m[0]), m[1])
tf.math.igamma(abs(m), abs(m[::-1])) | tf.compat.v1.nn.ctc_loss(tf.sparse.from_dense([[1, 1], [2, 0]]), t, [9, 5])
"""
# m is (2, 4, 4), n is m with a NaN in one matrix, z is complex, e has the edges of domains, and t is logits.
PLAIN = """
L.cholesky(tf.stack([m[0] @ tf.transpose(m[0]), -tf.eye(4)])) | L.qr(m[:, :3], True) | L.qr(z) | L.lu(m) | L.slogdet(z)
L.svd(n, compute_uv=False) | L.eigvalsh(z) | L.eigvals(z) | L.slogdet(n) | L.slogdet(m * 0) | L.pinv(m)
L.lstsq(m[:, :3], m[:, 1:], 0.5) | L.lstsq(m[..., :2], m, fast=False) | L.sqrtm(z) | L.logm(z) | L.expm(m)
L.tridiagonal_solve(m[:, :3], m) | L.tridiagonal_solve(m[:, :3] * 0, m) | L.tridiagonal_matmul(m[:, :3], m)
[L.banded_triangular_solve(z[:, :3], z, a, b) for a in (True, False) for b in (True, False)]
[f(e, e[:, None]) for f in (tf.math.igamma, tf.math.igammac)] | tf.math.zeta(e, e[:, None])
tf.math.polygamma(e[:, None], e) | tf.math.betainc(*tf.meshgrid(e, e, e))
[f(e) for f in (S.dawsn, S.expint, S.fresnel_cos, S.fresnel_sin, S.spence, S.bessel_j0, S.bessel_j1, S.bessel_i1e)]
[f(e) for f in (S.bessel_k0, S.bessel_k0e, S.bessel_k1, S.bessel_k1e, S.bessel_y0, S.bessel_y1)]
[tf.compat.v1.nn.ctc_beam_search_decoder(t, [9, 6], k, 2, k > 4) for k in (2, 3, 5, 40)]
tf.compat.v1.nn.ctc_loss(tf.sparse.from_dense([[1, 1], [2, 0]]), t, [9, 5], ctc_merge_repeated=False)
N.ctc_loss([[1, 1], [2, 0]], t, [2, 1], [9, 5])
"""
EXPRESSIONS = [
    (text is DIFFERENTIATED, each.strip())
    for text in (DIFFERENTIATED, PLAIN)
    for each in text.strip().replace("\n", " | ").split(" | ")
]


def make_feeds(expression):
    random = np.random.default_rng(0)
    shapes = {"g": (2, 6, 7, 4), "c": (1, 4, 5, 3, 2), "w": (2, 3, 4, 2), "m": (2, 4, 4), "t": (9, 2, 5)}
    feeds = {name: random.standard_normal(shape, "float32") for name, shape in shapes.items()}
    feeds["z"] = feeds["m"] + 1j * feeds["m"][::-1]
    feeds["n"] = feeds["m"].copy()
    feeds["n"][0, 2, 1] = np.nan
    feeds["e"] = np.array([-2, -0.5, 0, 0.3, 1, 2, 3, 7.5], "float32")
    words = set(re.findall(r"\w+", expression))
    return {name: value for name, value in feeds.items() if name in words}


def write_graphs(folder):
    """Runs where TensorFlow is. Each graph is saved with its results."""
    import tensorflow as tf

    modules = {"tf": tf, "N": tf.nn, "I": tf.image, "L": tf.linalg, "S": tf.math.special}
    for number, (differentiated, expression) in enumerate(EXPRESSIONS):
        feeds = make_feeds(expression)
        with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
            inputs = {name: tf.compat.v1.placeholder(x.dtype, x.shape, name) for name, x in feeds.items()}
            outputs = eval(expression, modules | inputs)
            if differentiated:
                outputs = [tf.convert_to_tensor(x) for x in tf.gradients(tf.sin(outputs), list(inputs.values()))]
            outputs = {f"out{i}": tf.identity(x, f"out{i}") for i, x in enumerate(tf.nest.flatten(outputs, True))}
            (folder / f"{number}.pb").write_bytes(graph.as_graph_def().SerializeToString())
            np.savez(folder / f"{number}.npz", **session.run(outputs, {inputs[k]: x for k, x in feeds.items()}))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("numeric")
    subprocess.run([sys.executable, __file__, path], check=True)
    return path


@pytest.mark.parametrize("number", range(len(EXPRESSIONS)), ids=[text for _, text in EXPRESSIONS])
def test_an_expression_gives_what_tensorflow_gives(folder, number):
    import tailrace

    model, feeds = tailrace.load(folder / f"{number}.pb"), make_feeds(EXPRESSIONS[number][1])
    expected = np.load(folder / f"{number}.npz")
    for result, wanted in zip(model.execute(feeds, list(expected)), expected.values(), strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-3, atol=1e-4, strict=True)


if __name__ == "__main__":
    write_graphs(Path(sys.argv[1]))
