"""Variables, tables, lists and tensor arrays."""

from bench.sweep.data import fed, floats, ints, positive, shuffled, vocabulary, words
from bench.sweep.nodes import Const, Node, op

TABLE = floats(10000, 64)


def variable(value) -> Node:
    handle = op.VarHandleOp(dtype=str(value.dtype), shape=list(value.shape), shared_name="variable")
    handle.setup.append(op.AssignVariableOp(op.VarHandleOp(**handle.attrs), value))
    return handle


def table(keys, values) -> Node:
    handle = op.HashTableV2(
        key_dtype="string" if keys.dtype == object else "int64", value_dtype=str(values.dtype), shared_name="table"
    )
    handle.setup.append(op.InitializeTableV2(op.HashTableV2(**handle.attrs), Const(keys), Const(values)))
    return handle


def variables():
    handle, rows, updates = variable(TABLE), shuffled(10000)[:4000], floats(4000, 64, low=0.99, high=1.01)
    some = op.ResourceGather(handle, Const(rows[:8]), dtype="float32")
    yield op.ReadVariableOp(handle, dtype="float32")
    yield op.ResourceGather(handle, rows, dtype="float32")
    yield op.ResourceGatherNd(handle, rows[:, None], dtype="float32")
    for name in ("", "Add", "Sub"):
        yield op[f"Assign{name}VariableOp"](handle, positive(10000, 64)).then(some)
    for name in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Update"):
        yield op[f"ResourceScatter{name}"](handle, rows, updates).then(some)
    for name in ("Add", "Sub", "Min", "Max", "Update"):
        yield op[f"ResourceScatterNd{name}"](handle, rows[:, None], updates).then(some)
    yield op.ResourceStridedSliceAssign(handle, [0], [4000], [1], updates).then(some)


def tables():
    keys = shuffled(20000, "int64")
    yield op.LookupTableFindV2(
        table(vocabulary(), shuffled(len(vocabulary()), "int64")), words(20000), fed(-1, "int64")
    )
    yield op.LookupTableFindV2(table(keys, floats(20000)), ints(100000, below=30000, dtype="int64"), 0.0)
    mutable = op.MutableHashTableV2(key_dtype="int64", value_dtype="int64")
    size = op.LookupTableSizeV2(mutable)
    yield op.LookupTableInsertV2(mutable, keys, keys).then(size)
    yield op.LookupTableImportV2(mutable, Const(keys), Const(keys)).then(size)
    yield op.LookupTableRemoveV2(mutable, shuffled(100000, "int64")).then(size)
    yield op.LookupTableExportV2(table(keys, floats(20000)), Tkeys="int64", Tvalues="float32").within(None)


def lists():
    steps, order, lengths = floats(512, 16, 64), shuffled(512), [4] * 128
    made, floating = op.TensorListFromTensor(steps, [16, 64]), {"element_dtype": "float32"}
    yield op.TensorListStack(made, [16, 64], **floating)
    yield op.TensorListGather(
        op.TensorListScatterV2(steps, order, [16, 64], 512), ints(512, below=512), [16, 64], **floating
    )
    yield op.TensorListStack(op.TensorListScatterIntoExistingList(made, steps, order), [16, 64], **floating)
    yield op.TensorListConcatV2(op.TensorListSplit(steps, [-1, 16, 64], lengths), [-1, 16, 64], [], **floating)
    array = op.TensorArrayV3(512, dtype="float32")
    yield op.TensorArrayGatherV3(array, order, op.TensorArrayScatterV3(array, order, steps, array[1]), dtype="float32")
    array = op.TensorArrayV3(128, dtype="float32")
    yield op.TensorArrayConcatV3(array, op.TensorArraySplitV3(array, steps, lengths, array[1]), dtype="float32")
