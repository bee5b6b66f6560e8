"""The ops that have no workload, and why."""

from tailrace.ops.index import MODULES

_EVERY_OP = [name for names in MODULES.values() for name in names.split()]


def _all_of(*modules: str) -> str:
    return " ".join(MODULES[module] for module in modules)


REASONS = {
    "it is a part of another op, or a pass makes it": " ".join(name for name in _EVERY_OP if name[0] == "_"),
    "it steers the flow of a graph, or passes a value on": _all_of("control.basic", "control.flow", "control.counting")
    + " XlaOptimizationBarrier XlaSharding DestroyTemporaryVariable DisableCopyOnRead",
    "it becomes a loop of other ops": _all_of("data.consumers", "data.groups", "data.orders", "data.transforms"),
    "its time is that of the disk": _all_of("state.files"),
    "it works on a shape, a seed or a few scalars": """
        Bitcast BroadcastArgs BroadcastGradientArgs ConcatOffset CountUpTo DataFormatDimMap DataFormatVecPermute
        EnsureShape ExpandDims ExtractJpegShape QuantizedReshape Rank Reshape ResourceCountUpTo RngReadAndSkip RngSkip
        SampleDistortedBoundingBox SampleDistortedBoundingBoxV2 SentencepieceVocabSizeOp Shape ShapeN Size Squeeze
        StatelessRandomGetAlg StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg
        StatelessSampleDistortedBoundingBox Timestamp ToBool VariableShape XlaBroadcastHelper
    """,
    "it makes, asks about or passes on a handle or an item": _all_of("control.stacks")
    + """
        AnonymousHashTable AnonymousMutableDenseHashTable AnonymousMutableHashTable AnonymousMutableHashTableOfTensors
        DestroyResourceOp EmptyTensorList IsVariableInitialized LookupTableSizeV2 MutableDenseHashTableV2
        MutableHashTableOfTensorsV2 OptionalFromValue OptionalGetValue OptionalHasValue OptionalNone TemporaryVariable
        TensorArrayCloseV3 TensorArrayReadV3 TensorArraySizeV3 TensorArrayWriteV3 TensorListConcatLists
        TensorListElementShape TensorListGetItem TensorListLength TensorListPopBack TensorListPushBack
        TensorListReserve TensorListResize TensorListSetItem VarIsInitializedOp
    """,
    "it is an earlier form of an op that has a workload, and runs the same code": """
        AdjustContrast Assign AssignAdd AssignSub BatchCholesky BatchMatrixBandPart BatchMatrixDeterminant
        BatchMatrixDiag BatchMatrixDiagPart BatchMatrixInverse BatchMatrixSetDiag BatchMatrixSolve BatchMatrixSolveLs
        BatchMatrixTriangularSolve BatchNormWithGlobalNormalization BatchSelfAdjointEig BatchSelfAdjointEigV2 BatchSvd
        Conv3DBackpropFilter Conv3DBackpropInput HashTable InitializeTable LookupTableExport LookupTableFind
        LookupTableImport LookupTableInsert LookupTableRemove LookupTableSize MutableDenseHashTable MutableHashTable
        MutableHashTableOfTensors ParseSequenceExample ParseSingleExample ParseSingleSequenceExample
        QuantizeAndDequantize RandomPoisson ScatterAdd ScatterDiv ScatterMax ScatterMin ScatterMul ScatterNdAdd
        ScatterNdMax ScatterNdMin ScatterNdSub ScatterNdUpdate ScatterSub ScatterUpdate SelfAdjointEig
        StatefulStandardNormal StridedSliceAssign TensorArrayCloseV2 TensorArrayConcatV2 TensorArrayGatherV2
        TensorArrayReadV2 TensorArrayScatterV2 TensorArraySizeV2 TensorArraySplitV2 TensorArrayV2 TensorArrayWriteV2
        TensorListConcat TensorListScatter TopK Variable VariableV2 XlaConv XlaDot XlaVariadicReduce
    """,
    "TensorFlow does not run it on a CPU": _all_of("nn.cudnn")
    + """
        Conv1D Conv2DBackpropFilterV2 Conv2DBackpropInputV2 CTCLossV2 DepthwiseConv2d FusedDepthwiseConv2dNative
        MatrixExponential Ones Prelu SegmentMaxV2 SegmentMinV2 SegmentProdV2 SegmentSumV2 TileGrad Zeros
    """,
}
EXCUSED = {name: reason for reason, names in REASONS.items() for name in names.split()}
