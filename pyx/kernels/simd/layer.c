#include "layer.h"

#include <string.h>

#include "vec_math.h"

#include "layer_epilogue.h"

#include "layer_depthwise.h"
#include "layer_dot.h"
#include "layer_sparse.h"

#include "layer_gemm.h"
#include "layer_winograd.h"

const LayerKernels TR_TABLE(layer_kernels) = {
    .lanes = VL,
    .count_panels = count_panels,
    .pack = pack,
    .unpack = unpack,
    .unpack_column = unpack_column,
    .gemm = gemm,
    .depthwise = depthwise,
    .pack_depthwise = pack_panels,
    .unpack_depthwise = unpack_panels,
    .all_finite = all_finite,
    .finish = finish,
    .spare_floats = spare_floats,
    .survey_weights = survey_weights,
    .winograd_filter = winograd_filter,
    .winograd_input = winograd_input,
    .winograd_output = winograd_output,
};
