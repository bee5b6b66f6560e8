import numpy as np
import pytest

import tailrace
from keras_files import run_layer


@pytest.mark.parametrize("version", ["2.15.0", "3.16.0"])
def test_dense(rng, version):
    x, kernel, bias = (rng.standard_normal(shape, np.float32) for shape in ((2, 5, 3), (3, 4), (4,)))
    y = run_layer("Dense", x, version=version, units=4, activation="relu", weights=[kernel, bias])
    np.testing.assert_allclose(y, np.maximum(x @ kernel + bias, 0), atol=1e-6)


def test_an_unknown_key_is_refused_by_name():
    with pytest.raises(tailrace.ModelFormatError, match=r"model\.h5: the layer 'dense_1'.*'sparsity'"):
        run_layer("Dense", np.ones((1, 1), np.float32), units=1, sparsity=0.5)
