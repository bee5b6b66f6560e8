#include "layer.h"

#include "vec_math.h"

#include "layer_epilogue.h"

#include "layer_depthwise.h"
#include "layer_gemm.h"

const LayerKernels TR_TABLE(layer_kernels) = {VL, count_panels, pack, gemm, depthwise, finish};
