import numpy as np
import pytest
from support.graphs import run_op, strings

import tailrace


@pytest.mark.parametrize("tag", [b"", b"TAGa title and an artist"])
def test_sound_is_rounded_clipped_and_read_back(tag):
    data = run_op("EncodeWav", np.float32([[0.5, -2], [2, 2.5 / 32768]]), np.int32(8000)).item()
    audio, rate = run_op("DecodeWav", strings(data + tag), outputs=2)
    assert (audio * 32768).tolist() == [[16384, -32768], [32767, 3]] and rate == 8000


def test_a_rate_of_zero_is_refused():
    with pytest.raises(tailrace.InvalidArgumentError, match="rate of 0"):
        run_op("EncodeWav", np.zeros((2, 1), np.float32), np.int32(0))
