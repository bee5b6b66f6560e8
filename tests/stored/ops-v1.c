/* Ops as a host compiled them against version 1 of tailrace_op.h. Never change the declarations here. */
#include <stdint.h>
#include <string.h>

typedef struct { void *data; int32_t dtype, rank; const int64_t *shape; } TrTensor;
typedef struct { const char *data; int64_t length; } TrString;
typedef struct TrCall TrCall;
struct TrCall {
    int32_t version, input_count;
    const TrTensor *inputs;
    void *data;
    void *(*output)(TrCall *call, int32_t index, int32_t dtype, int32_t rank, const int64_t *shape);
    int (*fail)(TrCall *call, const char *message);
    const TrTensor *(*attr)(TrCall *call, const char *name);
    void *(*scratch)(TrCall *call, int64_t bytes);
    int (*should_stop)(TrCall *call);
    int64_t iteration;
    int32_t weight_count;
    const TrTensor *weights, *masks;
};
enum { FLOAT32 = 1, INT32 = 3, STRING = 7, INT64 = 9, BOOL = 10 };

/* A vector of strings, each with the attr `suffix`; and their lengths plus `*data`. */
int append(TrCall *call) {
    const TrTensor *x = call->inputs, *attr = call->attr(call, "suffix");
    if (!attr) return call->fail(call, "there is no suffix\n");
    const TrString *words = x->data, *suffix = attr->data;
    TrString *joined = call->output(call, 0, STRING, 1, x->shape);
    int64_t *lengths = call->output(call, 1, INT64, 1, x->shape);
    if (!joined || !lengths) return -1;
    for (int64_t i = 0; i < x->shape[0]; i++) {
        char *bytes = call->scratch(call, words[i].length + suffix->length);
        if (!bytes) return -1;
        if (words[i].length) memcpy(bytes, words[i].data, words[i].length);
        memcpy(bytes + words[i].length, suffix->data, suffix->length);
        joined[i] = (TrString){bytes, words[i].length + suffix->length};
        lengths[i] = joined[i].length + (call->data ? *(int64_t *)call->data : 0);
    }
    return 0;
}

/* The attr `wanted`, which is not empty. */
int echo(TrCall *call) {
    const TrTensor *attr = call->attr(call, "wanted");
    if (!attr) return call->fail(call, "absent");
    void *out = call->output(call, 0, attr->dtype, attr->rank, attr->shape);
    const int size = attr->dtype == STRING ? sizeof(TrString) : attr->dtype == BOOL ? 1 : attr->dtype == FLOAT32 ? 4 : 8;
    if (out) memcpy(out, attr->data, size * (attr->rank ? attr->shape[0] : 1));
    return !out;
}

int add_iteration(TrCall *call) {
    int32_t *out = call->output(call, 0, INT32, 0, 0);
    if (out) *out = *(int32_t *)call->inputs->data + (int32_t)call->iteration;
    return !out;
}

/* A Keras layer: the first weight times an input of rank 3, and zero where its mask says so. */
int scale(TrCall *call) {
    const TrTensor *x = call->inputs;
    const uint8_t *mask = call->masks[0].data;
    if (call->weight_count != 1 || call->input_count != 1) return 1;
    float *out = call->output(call, 0, FLOAT32, 3, x->shape);
    for (int64_t i = 0, width = x->shape[2]; out && i < x->shape[0] * x->shape[1] * width; i++)
        out[i] = !mask || mask[i / width] ? ((float *)x->data)[i] * ((float *)call->weights->data)[i % width] : 0;
    return !out;
}

int spin(TrCall *call) {
    while (!call->should_stop(call)) {}
    return 0;
}

/* Breaks the contract in the way that its input names. */
int misbehave(TrCall *call) {
    const int64_t negative = -1, huge = (int64_t)1 << 60;
    TrString *text;
    switch (*(int32_t *)call->inputs->data) {
    case 0: return 0;
    case 1: return 7;
    case 2: call->output(call, 0, 20, 0, 0); return 0;
    case 3: call->output(call, 0, INT32, 99, &huge); return 0;
    case 4: call->output(call, 0, INT32, 1, &negative); return 0;
    case 5: call->output(call, 0, INT32, 1, &huge); return -1;
    case 6: call->output(call, 0, INT32, 0, 0); call->output(call, 0, INT32, 0, 0); return 0;
    case 7: call->output(call, -1, INT32, 0, 0); return 0;
    case 8: text = call->output(call, 0, STRING, 0, 0); text->length = 3; return 0;
    case 9: call->scratch(call, -5); return -1;
    default: call->output(call, 0, INT32, 0, 0); call->fail(call, "first"); call->fail(call, "second"); return 0;
    }
}
