"""An op that needs no C compiler: tailrace.register_op("Cube", numba_ops.CUBE)

Numba cannot call through a pointer in a struct, so two intrinsics do that and turn addresses into pointers.
"""

import numpy as np
from llvmlite import ir
from numba import carray, cfunc, types
from numba.extending import intrinsic

import tailrace

FLOAT32 = 1
# TrTensor, and the start of TrCall, for 64-bit pointers.
TENSOR = np.dtype([("data", "u8"), ("dtype", "i4"), ("rank", "i4"), ("shape", "u8")])
CALL = np.dtype([("version", "i4"), ("input_count", "i4"), ("inputs", "u8"), ("data", "u8"), ("output", "u8")])


@intrinsic
def pointer(_, address):
    def generate(context, builder, signature, arguments):
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.uint64), generate


@intrinsic
def call_output(_, function, call, index, dtype, rank, shape):
    def generate(context, builder, signature, arguments):
        kind = ir.FunctionType(ir.IntType(64), [argument.type for argument in arguments[1:]])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.uint64(types.uint64, types.voidptr, types.int32, types.int32, types.int32, types.uint64), generate


@cfunc(types.intc(types.voidptr))
def cube(handle):
    call = carray(handle, 1, CALL)[0]
    if call.input_count != 1:
        return -1
    x = carray(pointer(call.inputs), 1, TENSOR)[0]
    if x.dtype != FLOAT32:
        return -1
    y = call_output(call.output, handle, 0, FLOAT32, x.rank, x.shape)
    if y == 0:
        return -1
    count = carray(pointer(x.shape), x.rank, np.int64).prod()
    values, results = carray(pointer(x.data), count, np.float32), carray(pointer(y), count, np.float32)
    for i in range(count):
        results[i] = values[i] ** 3
    return 0


CUBE = tailrace.NativeOp(cube)
