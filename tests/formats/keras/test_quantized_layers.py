import numpy as np
import pytest

import tailrace
from keras_files import run_layer


def dense(mode, x, *weights, units=2):
    return run_layer("Dense", np.float32(x), units=units, use_bias=False, dtype=f"{mode}_from_float32", weights=weights)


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
