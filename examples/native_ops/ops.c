/* cc -shared -fPIC -I"$(python -c 'import tailrace; print(tailrace.get_include())')" ops.c -o ops.so */
#include "tailrace_op.h"

/* gain * x^3, where `gain` is an attr. */
int cube(TrCall *call) {
    const TrTensor *x = &call->inputs[0];
    if (call->input_count != 1 || x->dtype != TR_FLOAT32) return call->fail(call, "it takes one float32 tensor");
    float *y = call->output(call, 0, TR_FLOAT32, x->rank, x->shape);
    if (!y) return -1;
    const float gain = (float)tr_number_attr(call, "gain", 1), *values = x->data;
    for (int64_t i = 0, count = tr_element_count(x); i < count; i++)
        y[i] = gain * values[i] * values[i] * values[i];
    return 0;
}
