"""The ops of converted JAX models. TensorFlow compiles these."""

from bench.sweep.data import fed, field, floats, ints
from bench.sweep.nodes import Const, Function, op

MATRIX, IMAGE, TABLE = floats(512, 1024), floats(1, 56, 56, 32), floats(10000, 64)


def movement():
    rows = ints(4000, 1, below=10000)
    by_rows = {"dimension_numbers": field(1, 1) + field(2, 0) + field(3, 0) + field(4, 1), "indices_are_sorted": False}
    yield op.XlaGather(TABLE, rows, [1, 64], **by_rows)
    yield op.XlaScatter(TABLE, rows, floats(4000, 64), update_computation=Function("AddV2"), **by_rows)
    yield op.XlaPad(MATRIX, 0.0, [1, 1], [1, 1], [0, 0])
    yield op.XlaPad(floats(256, 512), 0.0, [1, 1], [1, 1], [1, 1])
    yield op.XlaDynamicSlice(MATRIX, fed([4, 4]), [500, 1000])
    yield op.XlaDynamicUpdateSlice(MATRIX, floats(100, 1000), fed([4, 4]))
    yield op.XlaReducePrecision(MATRIX, exponent_bits=5, mantissa_bits=10)


def products():
    plainly = {"precision_config": "", "preferred_element_type": "float32"}
    yield op.XlaDotV2(floats(128, 512), Const(floats(512, 512)), dimension_numbers=field(1, 1) + field(2, 0), **plainly)
    yield op.XlaEinsum(floats(12, 128, 64), floats(12, 64, 128), equation="bij,bjk->bik")
    nhwc = field(3, 2) + field(4, 3) + field(6, 0, 1) + field(8, 3) + field(10, 3) + field(11, 1, 2) + field(12, 1, 2)
    window = ([1, 1], [[1, 1], [1, 1]], [1, 1], [1, 1], 1)
    yield op.XlaConvV2(IMAGE, Const(floats(3, 3, 32, 32)), *window, dimension_numbers=nhwc, **plainly).within(1e-3)


def reductions():
    yield op.XlaReduce(MATRIX, 0.0, dimensions_to_reduce=[1], reducer=Function("AddV2"))
    yield op.XlaVariadicReduceV2([MATRIX], [-9.0], dimensions_to_reduce=[1], reducer=Function("Maximum"))
    ones = [1] * 4
    yield op.XlaReduceWindow(
        IMAGE, -9.0, [1, 3, 3, 1], [1, 2, 2, 1], ones, ones, [[0, 0]] * 4, computation=Function("Maximum")
    )


def sorts():
    keys = floats(16, 1000)
    yield op.XlaSort(keys)
    yield op.XlaKeyValueSort(keys, ints(16, 1000))
    less = Function("Less", ("float32", "float32", "int32", "int32"))
    yield op.XlaVariadicSort([keys, ints(16, 1000)], 1, comparator=less, is_stable=True)
