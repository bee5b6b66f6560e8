import numpy as np
import pytest

import tailrace
from keras_files import KerasModel, run_layer


def dense(mode, x, *weights, units=2):
    return run_layer("Dense", np.float32(x), units=units, use_bias=False, dtype=f"{mode}_from_float32", weights=weights)


@pytest.mark.parametrize(
    ("equation", "kernel_shape", "output_shape", "summed", "is_integer"),
    [
        ("abc,cde->abde", (4, 2, 5), (3, 2, 5), (2,), True),
        ("abc,bcd->ad", (3, 4, 5), (5,), (1, 2), True),
        ("...c,cd->...d", (4, 5), (5,), (2,), True),
        ("abc,bd->adc", (3, 5), (5, 4), (1,), False),
        ("abc,bcd->abd", (3, 4, 5), (3, 5), (2,), False),
    ],
)
def test_an_int8_einsum(equation, kernel_shape, output_shape, summed, is_integer, rng):
    x, kernel = rng.standard_normal((2, 3, 4), np.float32), rng.integers(-127, 128, kernel_shape, np.int8)
    network = KerasModel()
    config = {"equation": equation, "output_shape": output_shape, "dtype": "int8_from_float32"}
    y = network.add("EinsumDense", network.input("x", (None, 3, 4)), weights=[kernel, np.float32([50])], **config)
    model = network.load(y)
    scale = 127 / np.abs(x).max(summed, keepdims=True)
    expected = np.einsum(equation, np.rint(x * scale) / scale, kernel) / 50
    np.testing.assert_allclose(*model(x).values(), expected, atol=1e-5)
    assert any(step.kernel.startswith("Int8Product") for step in model.profile(x, runs=1).steps) == is_integer


def test_int8_rounds_its_input_too():
    y = dense("int8", [[127, 1.4]], np.int8([[1, 0], [0, 10]]), np.float32([1, 2]))
    np.testing.assert_allclose(y, [[127, 5]], rtol=1e-6)


def test_int4_has_two_signed_values_in_a_byte():
    packed = np.uint8([[0x7F, 0x08]]).view(np.int8)
    np.testing.assert_array_equal(dense("int4/-1", [[2]], packed, np.float32([1, 2, 4]), units=3), [[-2, 7, -4]])


def test_float8_keeps_four_bits():
    scales = [np.float32(1), np.zeros(4, np.float32)] * 3
    np.testing.assert_array_equal(dense("float8", [[1.07, 1000]], np.eye(2, dtype="f"), *scales), [[1.125, 448]])


def test_an_int8_embedding():
    weights = [np.int8([[2, 4], [6, 9]]), np.float32([2, 3])]
    y = run_layer(
        "Embedding", np.int32([[1, 0]]), input_dim=2, output_dim=2, dtype="int8_from_float32", weights=weights
    )
    np.testing.assert_allclose(y, [[[2, 3], [1, 2]]], rtol=1e-6)


def test_an_unknown_mode_is_refused():
    with pytest.raises(tailrace.ModelFormatError, match="quantization 'gptq'"):
        dense("gptq/4/128", [[1]])
