"""Layers that join preprocessing layers. A FeatureSpace is saved as the layers that it is made of."""

from collections.abc import Sequence
from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, concat
from tailrace.formats.keras.architecture import LayerSpec
from tailrace.formats.keras.owners import places_of
from tailrace.formats.keras.table import Call, Masked, layer


@layer("Pipeline", casts=False)
def pipeline(call: Call, x: Any, *, layers: Sequence[LayerSpec]) -> Any:
    for spec, place in zip(layers, places_of(layers)):
        x = call.part(f"layers/{place}", f"_pipeline_layers/{place}", spec=spec).apply(x)
    return Masked(x, call.mask_of(x)) if isinstance(x, Tensor) else x


@layer("TFDConcat")
def feature_concat(call: Call, features: Sequence[Tensor], *, axis: int = -1) -> Tensor:
    return concat([cast(each, call.dtype) for each in features], axis)
