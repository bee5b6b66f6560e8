#include "layer.h"

#include "vec_math.h"

#include "layer_epilogue.h"

#include "layer_depthwise.h"
#include "layer_dot.h"
#include "layer_sparse.h"

#include "layer_gemm.h"
#include "layer_winograd.h"

const LayerKernels TR_TABLE(layer_kernels) = {VL,
                                              count_panels,
                                              pack,
                                              gemm,
                                              depthwise,
                                              pack_panels,
                                              finish,
                                              spare_floats,
                                              survey_weights,
                                              winograd_filter,
                                              winograd_input,
                                              winograd_output};
