"""Kernels and passes that only large or special graphs reach, each against the same graph in float64."""

import numpy as np
import pytest

import tailrace
from graphs import Graph
from loops import counting, functional_loop, v1_loop

MOST_DOTS = {"avx512": 6, "avx2": 4, "neon": 2, "generic": 0}  # outputs, at the depth that the test has
SKIPS_ZEROS = ("avx512", "avx2")


def compare(build, feeds, threads=1, kernel=None):
    """`build(g, weights)` gives the output. Returns the float32 model's profile."""
    results = []
    for dtype in ("float64", "float32"):
        g, rng = Graph(), np.random.default_rng(1)
        for name in feeds:
            g.placeholder(name, dtype)

        def weights(*shape, density=1.0, dtype=dtype, rng=rng):
            values = rng.normal(size=shape) * (rng.random(shape) < density) / np.sqrt(np.prod(shape[:-1]))
            return values.astype(np.float32).astype(dtype)

        output = build(g, weights)
        for node in g.nodes.values():
            node.attrs.setdefault("T", dtype)
        model = g.load(threads=threads)
        results.append(model.execute(feeds, output))
    np.testing.assert_allclose(results[1], results[0], atol=1e-5 * np.abs(results[0]).max())
    assert np.array_equal(results[1], g.load(threads=3 - threads).execute(feeds, output))
    profile = model.profile(feeds, output, runs=1)
    assert kernel is None or [step.kernel for step in profile.steps] == kernel
    return profile


def image(rng, *shape):
    return np.float32(rng.normal(size=shape))


def conv(g, x, weights, stride=1, op="Conv2D", padding="SAME", **attrs):
    return g.node(op, x, weights, strides=[1, stride, stride, 1], padding=padding, **attrs)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("shape", "outputs"), [((2, 23, 18, 35), 37), ((1, 15, 13, 97), 100)])
def test_winograd(isa, rng, shape, outputs, padding):
    def build(g, weights):
        y = g.BiasAdd(conv(g, "x", weights(3, 3, shape[-1], outputs), padding=padding), weights(outputs))
        return g.Tanh(g.AddV2(y, "skip"))

    cut = 2 * (padding == "VALID")
    skip = image(rng, shape[0], shape[1] - cut, shape[2] - cut, outputs)
    compare(build, {"x": image(rng, *shape), "skip": skip}, kernel=["PackedLayer: Winograd"])


@pytest.mark.parametrize("outputs", [1, 2, 3, 4, 7])
def test_narrow_layers(isa, rng, outputs):
    def build(g, weights):
        return g.Relu(conv(g, "x", weights(5, 3, 11, outputs)))

    kernel = "PackedLayer: dot products" if outputs <= MOST_DOTS[isa] else "PackedLayer"
    compare(build, {"x": image(rng, 1, 9, 7, 11)}, kernel=[kernel])


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("size", "stride", "dilation"), [(3, 1, 1), (3, 2, 1), (5, 2, 1), (3, 1, 2), (1, 3, 1)])
@pytest.mark.parametrize("first", [1, 3])
def test_chains(isa, rng, first, size, stride, dilation, threads):
    def build(g, weights):
        y = g.Relu6(conv(g, "x", weights(first, first, 5, 42)))
        y = conv(
            g, y, weights(size, size, 42, 1), stride, "DepthwiseConv2dNative", dilations=[1, dilation, dilation, 1]
        )
        y = conv(g, g.Relu6(y), weights(1, 1, 42, 5))
        return g.AddV2(y, "x") if stride == 1 else y

    for shape, is_large in (((3, 25, 21, 5), True), ((1, 6, 5, 5), False)):
        (step,) = compare(build, {"x": image(rng, *shape)}, threads).steps
        assert step.kernel.startswith("Chain")
        assert ("bands" in step.kernel) == is_large


@pytest.mark.parametrize(("rows", "inner", "columns"), [(61, 77, 131), (300, 130, 270), (1, 50, 300), (33, 64, 64)])
@pytest.mark.parametrize(("inputs", "density"), [(1, 1), (0.2, 1), (1, 0.15)])
def test_products_with_zeros(isa, rng, rows, inner, columns, inputs, density):
    def build(g, weights):
        return g.Sigmoid(
            g.AddV2(g.BiasAdd(g.MatMul("x", weights(inner, columns, density=density)), weights(columns)), "skip")
        )

    x = image(rng, rows, inner) * (rng.random((rows, inner)) < inputs)
    (step,) = compare(build, {"x": x, "skip": image(rng, rows, columns)}).steps
    if isa in SKIPS_ZEROS and rows > 50:
        assert ("zero inputs" in step.kernel) == (inputs < 1)
        assert ("pruned weights" in step.kernel) == (density < 1)


def test_a_zero_input_still_meets_an_infinite_weight():
    g, weights = Graph(), np.ones((64, 128), np.float32)
    weights[3, 5] = np.inf
    result = g.load().execute({g.placeholder("x"): np.zeros((64, 64))}, g.MatMul("x", weights, T="float32"))
    assert np.isnan(result).nonzero()[1].tolist() == [5] * 64


@pytest.mark.parametrize(("size", "inner", "density"), [(1, 9, 1), (1, 200, 1), (1, 200, 0.1), (3, 32, 1), (5, 8, 1)])
@pytest.mark.parametrize("outputs", [3, 40])
def test_scales_go_into_the_weights_or_the_sums(isa, rng, size, inner, density, outputs):
    def build(g, weights):
        y = g.BiasAdd(conv(g, "x", weights(size, size, inner, outputs, density=density)), weights(outputs))
        return g.Relu(g.AddV2(g.Mul(y, weights(outputs)), "skip"))

    for skip in (image(rng, 1, 12, 12, outputs), image(rng, 2, 1, 1, outputs)):
        assert len(compare(build, {"x": image(rng, 1, 12, 12, inner), "skip": skip}).steps) == 1


def test_a_profile_names_only_the_paths_of_its_own_calls(rng):
    g = Graph()
    output = conv(g, g.placeholder("x"), image(rng, 3, 3, 32, 32), T="float32")
    model = g.load()
    model.execute({"x": image(rng, 1, 20, 20, 32)}, output)
    assert model.profile({"x": image(rng, 1, 2, 2, 32)}, output, runs=1).steps[0].kernel == "PackedLayer"


def test_upsampling_without_overlap(rng):
    def build(g, weights):
        return g.Conv2DBackpropInput([2, 6, 8, 3], weights(2, 2, 3, 5), "x", strides=[1, 2, 2, 1], padding="SAME")

    assert "PackedLayer" in [step.kernel for step in compare(build, {"x": image(rng, 2, 3, 4, 5)}).steps]


def test_transposes_cancel_across_a_channels_first_block(rng):
    def build(g, weights):
        y = g.Transpose(conv(g, "x", weights(3, 3, 4, 6)), [0, 3, 1, 2])
        y = g.Mul(g.LeakyRelu(y, alpha=0.1), weights(6, 1, 1))
        halves = g.Split(-3, y, num_split=2)
        y = g.Pad(g.ConcatV2(f"{halves}:1", y, 1), [[0, 0], [0, 0], [1, 2], [0, 1]])
        return conv(g, g.Transpose(y, [0, 2, 3, 1]), weights(3, 3, 9, 5), padding="VALID")

    compare(build, {"x": image(rng, 1, 7, 6, 4)}, kernel=["PackedLayer", "Split", "Concat", "PackedLayer"])


def test_a_cell_projects_all_its_inputs_at_once(rng):
    def build(g, weights):
        typed = {"element_dtype": g.nodes["x"].attrs["dtype"]}
        kernel, recurrent = weights(5, 8), weights(8, 8)

        def step(g, i, v):
            x, options = g.TensorListGetItem(v[1], i, -1, **typed), {"T": typed["element_dtype"]}
            summed = g.AddV2(g.MatMul(x, kernel, **options), g.MatMul(v[0], recurrent, **options), **options)
            return [g.Tanh(summed, **options), v[1]]

        return counting(functional_loop, g, 6, ["h", g.TensorListFromTensor("x", -1, **typed)], step)[0]

    profile = compare(build, {"x": image(rng, 6, 2, 5), "h": image(rng, 2, 8)})
    assert sorted(step.calls for step in profile.steps if step.flops) == [1, 6]


def test_what_is_hoisted_does_not_run_for_no_iterations():
    g = Graph()
    _, total = v1_loop(
        g,
        [g.placeholder("n", "int32"), 0],
        lambda g, v, c: g.Greater(v[0], 0),
        lambda g, v, c: [g.Sub(v[0], 1), g.AddV2(v[1], g.GatherV2(c[0], 0, 0, name="first"))],
        [g.placeholder("x", "int32")],
    )
    model = g.load()
    assert [model.execute({"n": n, "x": x}, total) for n, x in ((0, []), (3, [5]))] == [0, 15]
    assert [step.calls for step in model.profile({"n": 3, "x": [5]}, total).steps if step.name == "first"] == [1]
    with pytest.raises(tailrace.InvalidArgumentError, match="first"):
        model.execute({"n": 1, "x": []}, total)


def test_a_profile_names_each_step(rng):
    g = Graph()
    output = g.Qr(g.MatMul(g.placeholder("x"), image(rng, 4, 3), T="float32", name="dense\x1b"), name="rare")
    profile = g.load().profile({"x": image(rng, 2, 4)}, output)
    dense, rare = profile.steps
    assert (dense.op, dense.flops, dense.bytes, str(dense.outputs[0])) == ("MatMul", 48, 56, "float32[2, 3]")
    assert (rare.name, rare.kernel, rare.calls) == ("rare", "NumPy", 1)
    assert "GFLOP/s" in str(profile) and "\x1b" not in str(profile)
    assert [event["cat"] for event in profile.trace()["traceEvents"]] == ["MatMul", "Qr"]


@pytest.mark.parametrize("rows", [1, 13, 29, 230])
@pytest.mark.parametrize(("depth", "outputs"), [(769, 21), (2311, 150)])
def test_a_deep_product_goes_in_slabs(isa, rng, rows, depth, outputs):
    def build(g, weights):
        residual = g.Tanh("residual")  # which the layer alone uses, and so could overwrite
        return g.Relu(g.AddV2(g.BiasAdd(g.MatMul("x", weights(depth, outputs)), weights(outputs)), residual))

    compare(build, {"x": image(rng, rows, depth), "residual": image(rng, rows, outputs)})


@pytest.mark.parametrize("dilation", [1, 2])
def test_a_deep_convolution_goes_in_slabs_of_taps(isa, rng, dilation):
    def build(g, weights):
        y = conv(g, "x", weights(3, 2, 300, 70), dilations=[1, dilation, dilation, 1])
        return g.AddV2(y, g.Tanh("residual"))

    compare(build, {"x": image(rng, 1, 6, 7, 300), "residual": image(rng, 1, 6, 7, 70)})


def test_a_rows_result_does_not_depend_on_slabs(isa, rng):
    g = Graph()
    y = g.MatMul(g.placeholder("x"), image(rng, 1700, 200))
    model, x = g.load(), image(rng, 40, 1700)
    np.testing.assert_array_equal(model.execute({"x": x}, y)[:2], model.execute({"x": x[:2]}, y))
