"""Run a model over Dask collections. It needs the extra `dask`."""

import pickle
from collections.abc import Mapping
from functools import lru_cache
from math import nan
from typing import Any
from uuid import uuid4

import numpy as np

from tailrace.dtypes import Array, TensorSpec
from tailrace.errors import InvalidArgumentError
from tailrace.extras import require
from tailrace.model import Model
from tailrace.runtime.forking import ForkSafeLock

_LOADING = ForkSafeLock()


class _Shipment:
    """A pickled model, which Dask copies to a worker once and may then hand to many tasks."""

    def __init__(self, model: Model) -> None:
        self.key, self.data = uuid4().hex, require("cloudpickle", "dask", "tailrace.distributed").dumps(model)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Shipment) and self.key == other.key


@lru_cache(maxsize=4)
def _loaded(shipment: _Shipment) -> Model:
    model: Model = pickle.loads(shipment.data)
    return model


def _count(block: Any) -> int:
    return len(next(iter(block.values())) if isinstance(block, dict) else block)


def _as_frame(series: Mapping[str, Any]) -> Any:
    """Rows pair up by position. As columns of a table, flat values also feed an input of shape [?, 1]."""
    if len({len(each) for each in series.values()}) > 1:
        raise InvalidArgumentError("the Series must have the same partitions, but their numbers of rows differ")
    pandas = require("pandas", "dask", "tailrace.distributed")
    return pandas.DataFrame({key: each.reset_index(drop=True) for key, each in series.items()})


def _run(model: Model, block: Any, rows: Mapping[str, TensorSpec] | None = None) -> dict[str, Array]:
    count = _count(block)
    if isinstance(block, dict) and all(hasattr(each, "to_frame") for each in block.values()):
        block = _as_frame(block)
    results = model.predict(block)
    for key, result in results.items():
        if result.shape[:1] != (count,) or (rows is not None and result.shape[1:] != rows[key].shape):
            raise InvalidArgumentError(
                f"the output {key!r} needs one row of a fixed shape for each of {count}, but is {list(result.shape)}"
            )
    return results


def _run_block(shipment: _Shipment, block: Any, rows: Mapping[str, Any]) -> dict[str, Array]:
    if not _count(block):
        return {key: np.empty((0, *spec.shape), spec.dtype) for key, spec in rows.items()}
    with _LOADING:
        model = _loaded(shipment)
    return _run(model, block, rows)


def _by_name(data: Any, block: tuple[Any, ...]) -> Any:
    return dict(zip(data, block)) if isinstance(data, Mapping) else block[0]


def _blocks(data: Any) -> tuple[list[Any], list[float]]:
    """The delayed inputs of each call, and their numbers of rows."""
    arrays = data if isinstance(data, Mapping) else {None: data}
    if not arrays or not all(hasattr(each, "to_delayed") for each in arrays.values()):
        raise InvalidArgumentError("the data must be a Dask array, Series or DataFrame, or a dict of arrays or Series")
    are_arrays = {hasattr(each, "chunks") for each in arrays.values()}
    if are_arrays == {True, False}:
        raise InvalidArgumentError("a dict must hold either Dask arrays or Dask Series, and not both")
    if are_arrays == {False}:
        if len({each.npartitions for each in arrays.values()}) > 1:
            raise InvalidArgumentError("the Series must have the same partitions")
        blocks = list(zip(*(each.to_delayed() for each in arrays.values())))
        return [_by_name(data, block) for block in blocks], [nan] * len(blocks)
    sizes = next(iter(arrays.values())).chunks[0]
    parts = [each.rechunk((sizes, *[-1] * (each.ndim - 1))).to_delayed().ravel() for each in arrays.values()]
    return [_by_name(data, block) for block in zip(*parts)], list(sizes)


def _row_specs(model: Model, blocks: list[Any], dask: Any) -> dict[str, TensorSpec]:
    """From the signature if it says, and otherwise from a call on the first block that has rows."""
    if all(spec.shape and None not in spec.shape[1:] for spec in model.outputs.values()):
        return {key: TensorSpec(spec.dtype, (spec.shape or ())[1:]) for key, spec in model.outputs.items()}
    first = next(filter(_count, (dask.compute(block)[0] for block in blocks)), None)
    if first is None:
        raise InvalidArgumentError("the data has no row from which to learn the outputs' shapes")
    return {key: TensorSpec(array.dtype, array.shape[1:]) for key, array in _run(model, first).items()}


def predict(model: Model, data: Any) -> dict[str, Any]:
    """`model.predict` for each block of rows, as {key: lazy Dask array} in the rows' order.

    `data` is a Dask array, Series or DataFrame, or a dict of arrays or Series. A worker loads the model once.
    """
    dask, arrays = (require(name, "dask", "tailrace.distributed") for name in ("dask", "dask.array"))
    blocks, sizes = _blocks(data)
    rows, packed = _row_specs(model, blocks, dask), _Shipment(model)
    shipment = dask.delayed(packed, name=f"tailrace-model-{packed.key}", traverse=False)
    results = [dask.delayed(_run_block)(shipment, block, rows) for block in blocks]
    return {
        key: arrays.concatenate(
            [arrays.from_delayed(result[key], (size, *(shape or ())), dtype) for result, size in zip(results, sizes)]
        )
        for key, (dtype, shape) in rows.items()
    }
