import numpy as np
from support.graphs import Graph


def test_it_rounds_as_float16_without_subnormals():
    g = Graph()
    x = np.float32([0.1, -3.14159, 2049, 2051, 65519, 65520, np.nan, -np.inf, 1e-5])
    y = g.XlaReducePrecision(x, exponent_bits=5, mantissa_bits=10)
    expected = np.float32([np.float16(0.1), -3.140625, 2048, 2052, 65504, np.inf, np.nan, -np.inf, 0])
    np.testing.assert_array_equal(g.load().execute({}, y), expected)
