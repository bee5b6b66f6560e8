"""Embeddings. Keras merges LoRA's matrices into them when it saves."""

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, transpose, where
from tailrace.formats.keras.layers.core import LORA, matmul
from tailrace.formats.keras.layers.quantized import embeddings, rounded_input
from tailrace.formats.keras.table import Call, Masked, layer


@layer("Embedding", casts=False, ignores=f"{LORA} quantization_config input_length sparse use_one_hot_matmul")
def embedding(call: Call, inputs: Tensor, *, input_dim: int, output_dim: int, mask_zero: bool = False) -> Masked:
    ids = inputs if inputs.dtype == "int64" else cast(inputs, "int32")
    if not call.is_keras_2:
        ids = where(call.op("Less", ids, call.graph.tensor(0, ids.dtype)), ids + input_dim, ids)
    rows = embeddings(call, "embeddings", input_dim, output_dim, lambda table: call.op("GatherV2", table, ids, 0))
    if ids.shape is not None:
        rows = rows.known_as((*ids.shape, output_dim))
    if not mask_zero:
        return Masked(rows, None)
    compared = cast(inputs, inputs.dtype or "float32")
    return Masked(rows, call.op("NotEqual", compared, call.graph.tensor(0, compared.dtype)))


def _turned(table: Tensor) -> Tensor:
    return transpose(table, range(table.rank)[::-1])


@layer("ReversibleEmbedding", casts=False, ignores=f"{LORA} quantization_config")
def reversible_embedding(
    call: Call,
    inputs: Tensor,
    reverse: bool = False,
    *,
    input_dim: int,
    output_dim: int,
    mask_zero: bool = False,
    tie_weights: bool = True,
    reverse_dtype: str | None = None,
    logit_soft_cap: float | None = None,
) -> Tensor | Masked:
    table = embeddings(call, "embeddings", input_dim, output_dim, lambda stored: stored)
    if not tie_weights:
        table = embeddings(call, "reverse_embeddings", input_dim, output_dim, _turned)
    if not reverse:
        return embedding(call, inputs, input_dim=input_dim, output_dim=output_dim, mask_zero=mask_zero)
    dtype = reverse_dtype or call.dtype
    logits = matmul(rounded_input(call, cast(inputs, dtype), [-1]), cast(transpose(table, (1, 0)), dtype))
    return logits if logit_soft_cap is None else call.op("Tanh", logits / logit_soft_cap) * logit_soft_cap
