"""How much each op cares whether its 16-bit inputs were rounded. An op that is not named here runs as it is."""

from tailrace.dtypes import HALVES
from tailrace.graph.ir import Node


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


PRODUCTS = _names("""
    BatchMatMul BatchMatMulV2 BatchMatMulV3 Conv2D Conv2DBackpropInput Conv3D Conv3DBackpropInputV2
    DepthwiseConv2dNative Einsum MatMul
""")
# Their other inputs, and their outputs, may be float32 when the first input has 16 bits.
BESIDE_FLOAT32 = _names("CropAndResize FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 ResizeBilinear")
# A small change of an input is a small change of the result, so the inputs need no rounding.
SMOOTH = (
    PRODUCTS
    | BESIDE_FLOAT32
    | _names("""
        Abs Add AddN AddV2 Asinh Atan AvgPool AvgPool3D BiasAdd BiasAddV1 ClipByValue Cos Cosh Cumprod Cumsum Div Elu
        Erf Erfc EuclideanNorm Exp Expm1 Inv L2Loss LRN LeakyRelu Log Log1p LogSoftmax Max MaxPool MaxPool3D MaxPoolV2
        Maximum Mean Min Minimum Mul Neg Pow Prelu Prod RealDiv Reciprocal Relu Relu6 Rsqrt SegmentMean
        SegmentSum SegmentSumV2 Selu Sigmoid Sin Sinh Softmax Softplus Softsign SparseSegmentMean
        SparseSegmentMeanWithNumSegments SparseSegmentSqrtN SparseSegmentSqrtNWithNumSegments SparseSegmentSum
        SparseSegmentSumWithNumSegments SparseTensorDenseMatMul Sqrt Square SquaredDifference Sub Sum Tanh
        TensorScatterAdd TensorScatterSub UnsortedSegmentSum
    """)
)
# They decide something, or have an edge to their domain. They run in float32 on rounded inputs.
ABRUPT = _names("""
    Acos Acosh ArgMax ArgMin Asin Atan2 Atanh Ceil DivNoNan Equal Floor FloorDiv FloorMod Greater GreaterEqual IsFinite
    IsInf IsNan Less LessEqual MulNoNan NotEqual Rint Round Sign Tan TopK TopKV2 Xdivy Xlog1py Xlogy
""")
# They compute nothing with the elements, and so take whichever form their inputs are in.
MOVING = _names("""
    BatchToSpace BatchToSpaceND BroadcastTo Concat ConcatV2 DepthToSpace EnsureShape ExpandDims ExtractImagePatches
    Gather GatherNd GatherV2 MatrixBandPart Merge MirrorPad OnesLike Pack Pad PadV2 Rank Reshape ResizeNearestNeighbor
    ReverseSequence ReverseV2 Roll Select SelectV2 Shape ShapeN Size Slice SpaceToBatch SpaceToBatchND SpaceToDepth
    Split SplitV Squeeze StridedSlice TensorScatterUpdate Tile Transpose Unpack ZerosLike _Guarded
""")


def casts_up(node: Node) -> bool:
    return node.op == "Cast" and node.inputs[0].dtype in HALVES and node.outputs[0].dtype == "float32"


def casts_down(node: Node) -> bool:
    if node.op != "Cast" or node.attrs["Truncate"]:
        return False
    return node.inputs[0].dtype == "float32" and node.outputs[0].dtype in HALVES
