import numpy as np

from keras_files import run_layer

X = np.float32([[1, 2], [3, 4]])


def test_the_layers_of_convnext():
    y = run_layer("LayerScale", X, init_values=1e-6, projection_dim=2, weights=[np.float32([2, -1])])
    np.testing.assert_array_equal(y, [[2, -2], [6, -4]])
    np.testing.assert_array_equal(run_layer("StochasticDepth", X, drop_path_rate=0.5), X)


def test_the_scaled_sum_of_inception_resnet():
    np.testing.assert_array_equal(run_layer("CustomScaleLayer", X, 4 * X, scale=0.5), 3 * X)
