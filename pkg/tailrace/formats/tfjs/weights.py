"""Read the weights that a manifest lists. Each gets a buffer of its own, so each can be freed alone."""

import math
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tailrace.dtypes import STRING, Array, DType, TensorSpec
from tailrace.errors import ModelFormatError
from tailrace.formats.definitions import StoredTensor, read_tensor
from tailrace.formats.files import ModelFiles, beside
from tailrace.formats.foreign import refuse_stand_in
from tailrace.formats.nodes import Malformed, partial_shape
from tailrace.formats.tensors import constant_spec, deferred, read_only
from tailrace.formats.tfjs.values import as_int, field, items, name_of

_STORED_TYPES = ("float32", "int32", "bool", "complex64", "string")
_QUANTISED_TYPES = ("uint8", "uint16", "float16")
# `take` first widens its indices to 64 bits: in pieces of this size they stay in the cache.
_LOOKUP_CHUNK = 1 << 14


class Weight(NamedTuple):
    tensor: Array | StoredTensor
    dtype: str  # the manifest's
    shape: tuple[int, ...]

    def as_tensor(self, dtype: str) -> Array | StoredTensor:
        """`dtype` is the graph's, which is wider than the manifest's for int64 and float64."""
        if dtype == self.dtype:
            return self.tensor
        element, shape = constant_spec(dtype, self.shape)
        if (element == STRING) != (self.dtype == "string") or (element.kind == "c") != (self.dtype == "complex64"):
            raise ValueError(f"the graph says {dtype}, but weightsManifest says {self.dtype}")

        def convert() -> Array:
            with np.errstate(all="ignore"):
                return read_only(read_tensor(self.tensor).astype(element))

        return deferred(TensorSpec(element, shape), math.prod(shape), convert)


def _expand(flat: Array, spec: TensorSpec, affine: tuple[float, float] | None) -> Array:
    """From the elements as the shards have them. `affine` is the scale and the minimum of quantised integers."""
    if flat.dtype != spec.dtype:
        with np.errstate(all="ignore"):
            flat = _widen(flat, spec.dtype, affine)
    return read_only(flat).reshape(spec.shape)


def _widen(flat: Array, dtype: DType, affine: tuple[float, float] | None) -> Array:
    if affine is not None:
        codes = 1 << 8 * flat.itemsize
        if flat.size > codes:
            return _look_up(_dequantise(np.arange(codes), dtype, *affine), flat)
        return _dequantise(flat, dtype, *affine)
    if flat.size >= _LOOKUP_CHUNK:
        flat = _look_up(_every_float16(), flat.view(np.uint16))
    return flat.astype(dtype, copy=False)


def _dequantise(codes: Array, dtype: DType, scale: float, minimum: float) -> Array:
    """As JavaScript computes it: in float64, with ties between integers rounded upwards."""
    values = codes.astype(np.float64) * scale + minimum
    return (np.floor(values + 0.5) if dtype == np.int32 else values).astype(dtype)


@cache
def _every_float16() -> Array:
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _look_up(table: Array, codes: Array) -> Array:
    values = np.empty(codes.size, table.dtype)
    for start in range(0, codes.size, _LOOKUP_CHUNK):
        piece = slice(start, start + _LOOKUP_CHUNK)
        table.take(codes[piece], out=values[piece], mode="wrap")
    return values


class _Shards(ExitStack):
    """The shards of one group, as the single stream of bytes that they were cut from."""

    def __init__(self, files: ModelFiles, names: list[str]) -> None:
        super().__init__()
        for name in names:
            if not files.exists(name):
                raise ModelFormatError(
                    f"the weight file {files.describe(name)} is missing: "
                    "a TF.js model needs every file that its weightsManifest lists, beside its .json"
                )
        self._files, self._names = files, names
        self._sizes = [files.size(name) for name in names]
        self._left = sum(self._sizes)
        self._unopened = iter(names)
        self._file: Any = None

    def require(self, count: int, weight: str) -> None:
        if count > self._left:
            self._refuse(f"too short for the weight {weight!r}")

    def read(self, count: int, weight: str) -> Array:
        self.require(count, weight)
        data = np.empty(count, np.uint8)
        unfilled = data.data
        while unfilled:
            filled = self._file.readinto(unfilled) if self._file else 0
            unfilled = unfilled[filled:]
            if not filled:
                self._open_next()
        self._left -= count
        return data

    def _open_next(self) -> None:
        self.close()
        name = next(self._unopened, None)
        if name is None:
            self._refuse("shorter than when reading began")
        self._file = self.enter_context(self._files.open(name))

    def finish(self) -> None:
        if self._left:
            self._refuse(f"{self._left} bytes longer than the weights that weightsManifest lists")

    def _refuse(self, problem: str) -> NoReturn:
        for name in self._names:
            refuse_stand_in(self._files, name)
        # The converter cuts at a fixed size, so an odd one before the last is the damaged one.
        usual = max(self._sizes, default=0)
        odd = [(name, size) for name, size in zip(self._names[:-1], self._sizes) if size != usual]
        suspects = odd or list(zip(self._names, self._sizes))
        listed = ", ".join(f"{self._files.describe(name)} ({size} bytes)" for name, size in suspects[-4:])
        raise ModelFormatError(
            f"the weight data in {listed or 'no file'} is {problem}: "
            "a file is incomplete or belongs to another model, so download the model again"
        )


def read_weights(files: ModelFiles, model_file: str, manifest: list[dict[str, Any]]) -> dict[str, Weight]:
    origin, weights = files.describe(model_file), {}
    for group in manifest:
        with _Shards(files, [beside(model_file, path) for path in items(group, "paths", str)]) as shards:
            for entry in items(group, "weights", dict):
                name = name_of(entry)
                with Malformed(f"{origin}: weight {name!r}"):
                    weights[name] = _read_weight(entry, name, shards)
            shards.finish()
    return weights


def _read_weight(entry: dict[str, Any], name: str, shards: _Shards) -> Weight:
    dtype = stored_type = name_of(entry, "dtype")
    if dtype not in _STORED_TYPES:
        raise ValueError(f"its dtype is {dtype!r}, not one of {', '.join(_STORED_TYPES)}")
    affine = None
    if quantization := field(entry, "quantization", dict):
        stored_type = name_of(quantization, "dtype")
        if stored_type not in _QUANTISED_TYPES or dtype not in ("float32", "int32"):
            raise ValueError(f"{dtype} cannot be quantised as {stored_type!r}")
        if stored_type != "float16":
            affine = float(quantization["scale"]), float(quantization["min"])
    sizes = map(as_int, field(entry, "shape", list))
    element, shape = constant_spec(stored_type, partial_shape(sizes, unknown_rank="shape" not in entry))
    count = math.prod(shape)
    if element == STRING:
        flat = _read_strings(count, name, shards)
    else:
        data = read_only(shards.read(count * element.itemsize, name))
        flat = data != 0 if dtype == "bool" else data.view(element)
    spec = TensorSpec(*constant_spec(dtype, shape))
    return Weight(deferred(spec, count, lambda: _expand(flat, spec, affine)), dtype, shape)


def _read_strings(count: int, name: str, shards: _Shards) -> Array:
    """Each string comes after its length, which takes four bytes."""
    shards.require(4 * count, name)
    strings = np.empty(count, STRING)
    for index in range(count):
        length = int.from_bytes(shards.read(4, name).data, "little")
        strings[index] = shards.read(length, name).tobytes()
    return strings
