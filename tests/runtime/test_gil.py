"""Native steps go on while another thread holds the GIL."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import tailrace
from compilers import compiled
from graphs import Graph

# `stage` is 1 when the call has begun, 2 when the host holds the GIL, and 3 when the last step has run.
SOURCE = """
#include <unistd.h>
#include "tailrace_op.h"
_Atomic int stage;
static int reaches(int wanted) {
    for (int tries = 0; tries < 10000 && stage < wanted; tries++) usleep(1000);
    return stage >= wanted;
}
static int copy(TrCall *call) {
    void *out = call->output(call, 0, TR_FLOAT32, call->inputs->rank, call->inputs->shape);
    if (out) memcpy(out, call->inputs->data, 4 * tr_element_count(call->inputs));
    return !out;
}
int first(TrCall *call) { stage++; reaches(2); return copy(call); }
int last(TrCall *call) { int failed = copy(call); stage++; return failed; }
int hold(void) { stage = 2; return reaches(3); }
"""


def test_layers_and_ops_in_c_do_not_take_it(tmp_path):
    (tmp_path / "ops.c").write_text(SOURCE)
    library = ctypes.PyDLL(compiled(tmp_path / "ops.c", tmp_path, "-I", tailrace.get_include()))  # keeps the GIL
    stage, g, window = ctypes.c_int.in_dll(library, "stage"), Graph(), {"strides": [1] * 4, "padding": "SAME"}
    y = g.First(g.placeholder("x", "float32", (1, 8, 8, 4)))
    y = g.Relu(g.Conv2D(y, np.ones((3, 3, 4, 8), np.float32), T="float32", **window), T="float32")
    y = g.DepthwiseConv2dNative(y, np.ones((3, 3, 8, 1), np.float32), T="float32", **window)
    y = g.MatMul(g.Reshape(y, np.int32([1, -1]), T="float32"), np.ones((512, 16), np.float32), T="float32")
    y = g.Last(g.Softmax(g.ConcatV2(y, y, -1, T="float32"), T="float32"))
    model = g.load(ops={"First": tailrace.NativeOp(library.first), "Last": tailrace.NativeOp(library.last)})
    feeds = {"x": np.ones((1, 8, 8, 4), np.float32)}
    stage.value = 2
    model.execute(feeds, y)  # a first call may pack weights

    stage.value = 0
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(model.execute, feeds, y)
        while stage.value == 0 and not call.done():
            time.sleep(0.001)
        assert library.hold()
    assert call.result().tolist() == [[1 / 32] * 32]
