# Each name that release 0.1 let a host cimport, at the path that it had. It must go on compiling.

from tailrace._core.arena cimport (
    ALIGNMENT, Arena, Buffer, Chunk, SMALL_CLASSES, arena_admit, arena_clear, arena_init, arena_trim, buffer_data,
    buffer_free, buffer_new, buffer_release
)
from tailrace._core.boundary cimport (
    ADOPT, BORROW, COPY, Ownership, Tensors, copy_into, copy_to_array, dtype_code_of, is_adopted, numpy_dtype_of,
    readopt, tensor_from_array, tensor_spec, view_as_array
)
from tailrace._core.containers cimport (
    Container, export_tensor, import_tensor
)
from tailrace._core.context cimport (
    ContextFrame, ContextStack, ExecutionContext, context_advance, context_enter, context_exit, context_reset
)
from tailrace._core.cpu cimport (
    current_isa
)
from tailrace._core.executor cimport (
    JUMP
)
from tailrace._core.fingerprint cimport (
    fingerprint64, fingerprint_cat, murmur64, siphash
)
from tailrace._core.hash_table cimport (
    HashTable, put
)
from tailrace._core.kernel cimport (
    Call, DECLINED, DONE, Kernel, broadcast_shapes, int_at, is_last_reference, new_matrix, new_output, new_scalar,
    new_vector, normal_axis, output_slot, overwrite_output, owns_input, read_dims, read_int, read_ints,
    require_index_type, require_rank, require_same_dtype, scratch, set_int, view_output
)
from tailrace._core.kernels.broadcast cimport (
    Body, Broadcast, GRAIN, MAX_OPERANDS, Operand, SHORT_ROW, TILE_BYTES, TILE_WORDS, Tile, broadcast_task,
    collapse_axes, repeat_bytes, run_broadcast, run_tiled, spread_column
)
from tailrace._core.kernels.sparse cimport (
    check_sparse
)
from tailrace._core.kernels.text cimport (
    DECIMAL_BYTES, append, decimal, is_ascii, is_space, require_scalar_string, scalar_string, span_of, strings_of,
    total_length
)
from tailrace._core.kernels.window cimport (
    Axis, Window, axis_reach, window_axis, window_fit, window_init
)
from tailrace._core.ragged cimport (
    RaggedGather, check_nested_splits, check_splits, fill_gather, gathered_levels, measure_gather
)
from tailrace._core.recorder cimport (
    Recorder, Sample
)
from tailrace._core.resources cimport (
    Directory, Resource, ResourceManager, TABLE, VARIABLE
)
from tailrace._core.sequence cimport (
    LIST, Rules, Sequence, merge_shapes, sequence_append, sequence_assign, sequence_at, sequence_close, sequence_concat,
    sequence_copy, sequence_gather, sequence_in, sequence_new, sequence_of, sequence_read, sequence_resize,
    sequence_scatter, sequence_split, sequence_write, shape_from_python, tensor_clone, variants_new, without_first_axis
)
from tailrace._core.slice_set cimport (
    Piece, SliceSet, TensorSlice, TensorSliceSet, slices_find, slices_query
)
from tailrace._core.table cimport (
    INITIALIZE, InsertMode, OVERWRITE, REPLACE_ALL, Slot, Table, found_shape, table_dispose, table_export, table_find,
    table_init, table_insert, table_lock, table_remove, table_unlock
)
from tailrace._core.tensor cimport (
    BFLOAT16, BOOL, COMPLEX128, COMPLEX64, DEAD, FLOAT16, FLOAT32, FLOAT64, INT16, INT32, INT64, INT8, MAX_RANK,
    RESOURCE, STRING, Shape, Span, Tensor, UINT16, UINT32, UINT64, UINT8, VARIANT, Variant, append_dim, byte_size,
    checked_product, copy_shape, dims_product, element_count, fail, item_size, same_shape, tensor_allocate, tensor_move,
    tensor_release, tensor_seal, tensor_share, variant_release, vector_over
)
from tailrace._core.threads cimport (
    Task, parallel_for
)
from tailrace._core.watch cimport (
    Canceller, Watch, watch_poll, watch_start
)
