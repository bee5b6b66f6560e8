/* An op in C, for tailrace.NativeOp. It needs neither Python's headers nor a library to link to.

   An op is a function `int my_op(TrCall *call)`. It makes each output with `call->output`, fills it, and returns 0. Any
   other result is a failure. It runs without the GIL, perhaps in several threads at once, with denormals flushed.
   All that a call hands out is valid until the op returns. */
#ifndef TAILRACE_OP_H
#define TAILRACE_OP_H

#include <stdint.h>
#include <string.h>

#define TR_OP_VERSION 1

/* TensorFlow's numbers. */
enum {
    TR_FLOAT32 = 1,
    TR_FLOAT64 = 2,
    TR_INT32 = 3,
    TR_UINT8 = 4,
    TR_INT16 = 5,
    TR_INT8 = 6,
    TR_STRING = 7,
    TR_COMPLEX64 = 8,
    TR_INT64 = 9,
    TR_BOOL = 10,
    TR_BFLOAT16 = 14,
    TR_UINT16 = 17,
    TR_COMPLEX128 = 18,
    TR_FLOAT16 = 19,
    TR_UINT32 = 22,
    TR_UINT64 = 23
};

/* Dense, in row-major order, and aligned to its elements. An op must not write to one that it is given. */
typedef struct {
    void *data;
    int32_t dtype, rank;
    const int64_t *shape;
} TrTensor;

/* An element of a TR_STRING tensor. It has no terminating zero. One of an output starts empty, and may be pointed at an
   input, at scratch memory or at static memory: its bytes are copied when the op has returned. */
typedef struct {
    const char *data;
    int64_t length;
} TrString;

/* It grows only at its end, and `version` then rises, so a compiled op works with every later release. */
typedef struct TrCall TrCall;
struct TrCall {
    int32_t version, input_count;
    const TrTensor *inputs;
    void *data; /* as given to NativeOp */
    /* The elements of a new output. After a NULL, return -1. */
    void *(*output)(TrCall *call, int32_t index, int32_t dtype, int32_t rank, const int64_t *shape);
    /* Copies a message in UTF-8 for the caller's error, and gives -1 for the op to return. */
    int (*fail)(TrCall *call, const char *message);
    /* NULL if the node has none of that name. Its dtype is TR_INT64, TR_FLOAT64, TR_BOOL or TR_STRING, unless it is a
       tensor. A list has rank 1, a type is its name, and an unknown size in a shape is -1. */
    const TrTensor *(*attr)(TrCall *call, const char *name);
    /* Uninitialised memory, which counts against the model's limit. After a NULL, return -1. */
    void *(*scratch)(TrCall *call, int64_t bytes);
    /* Whether the call is cancelled or out of time. A long op should ask every millisecond or so, and then return 0. */
    int (*should_stop)(TrCall *call);
    int64_t iteration; /* of the innermost loop, or 0 */
    /* Of a Keras layer: its weights in Keras's order, and for each input a mask, whose `data` is NULL if it has none.
     */
    int32_t weight_count;
    const TrTensor *weights, *masks;
};

static inline int64_t tr_element_count(const TrTensor *tensor) {
    int64_t count = 1;
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis];
    return count;
}

/* An attr that is one number or one boolean, or else `otherwise`. */
static inline double tr_number_attr(TrCall *call, const char *name, double otherwise) {
    const TrTensor *attr = call->attr(call, name);
    if (!attr || attr->rank != 0) return otherwise;
    if (attr->dtype == TR_FLOAT64) return *(const double *)attr->data;
    if (attr->dtype == TR_INT64) return (double)*(const int64_t *)attr->data;
    return attr->dtype == TR_BOOL ? *(const uint8_t *)attr->data : otherwise;
}

/* Sets an element of an output from bytes that do not last, such as those on the stack. Gives 0, or -1 to return. */
static inline int tr_copy_string(TrCall *call, TrString *element, const char *bytes, int64_t length) {
    char *copy = (char *)call->scratch(call, length);
    if (!copy) return -1;
    if (length) memcpy(copy, bytes, (size_t)length);
    element->data = copy;
    element->length = length;
    return 0;
}

#endif
