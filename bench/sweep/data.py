"""Seeded inputs. Equal arguments give the same array, so pass a `seed` for a second one."""

from functools import cache

import ml_dtypes  # noqa: F401  (names bfloat16)
import numpy as np

Array = np.ndarray


@cache
def floats(*shape: int, dtype: str = "float32", low: float = -1, high: float = 1, seed: int = 0) -> Array:
    values = np.random.default_rng(seed).uniform(low, high, shape)
    if "complex" in dtype:
        values = values + 1j * np.random.default_rng(seed + 100).uniform(low, high, shape)
    return np.asarray(values).astype(dtype)


def positive(*shape: int, dtype: str = "float32", seed: int = 0) -> Array:
    return floats(*shape, dtype=dtype, low=0.05, high=0.95, seed=seed)


@cache
def ints(*shape: int, below: int = 100, dtype: str = "int32", low: int = 0, seed: int = 0) -> Array:
    return np.asarray(np.random.default_rng(seed).integers(low, below, shape)).astype(dtype)


def numbers(*shape: int, dtype: str, seed: int = 0) -> Array:
    """Of any dtype, and not zero."""
    if dtype == "string":
        return words(*shape, seed=seed)
    if dtype == "bool":
        return flags(*shape, seed=seed)
    return ints(*shape, low=1, dtype=dtype, seed=seed) if "int" in dtype else positive(*shape, dtype=dtype, seed=seed)


def flags(*shape: int, share: float = 0.5, seed: int = 0) -> Array:
    return floats(*shape, low=0, seed=seed) < share


def shuffled(count: int, dtype: str = "int32") -> Array:
    return np.random.default_rng(0).permutation(count).astype(dtype)


def fed(value: object, dtype: str = "int32") -> Array:
    """For a node whose inputs would all be constants, which neither engine would run."""
    return np.array(value, dtype)


def strings(items: object) -> Array:
    return np.array(items, object)


@cache
def vocabulary() -> Array:
    letters = ints(5000, 10, low=97, below=123, dtype="uint8")
    return strings(sorted({row[: 2 + number % 9].tobytes() for number, row in enumerate(letters)}))


def words(*shape: int, seed: int = 0) -> Array:
    return vocabulary()[ints(*shape, below=len(vocabulary()), seed=seed)]


@cache
def sentences(count: int, accents: bool = False) -> Array:
    lines = [b" ".join(row).capitalize() + b", %d." % number for number, row in enumerate(words(count, 16))]
    return strings([line.replace(b"e", "é".encode()) for line in lines] if accents else lines)


def splits(rows: int, total: int) -> Array:
    return np.concatenate([[0], np.sort(ints(rows - 1, below=total)), [total]]).astype(np.int64)


@cache
def sparse(*shape: int, count: int, dtype: str = "float32", seed: int = 0) -> tuple[Array, Array, Array]:
    """In row-major order."""
    places = np.sort(np.random.default_rng(seed).choice(np.prod(shape), count, replace=False))
    return np.stack(np.unravel_index(places, shape), 1), numbers(count, dtype=dtype, seed=seed), np.array(shape)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def field(number: int, *values: bytes | int | float) -> bytes:
    """A field of a protobuf message, once for each value."""
    encoded = b""
    for value in values:
        if isinstance(value, bytes):
            encoded += _varint(number << 3 | 2) + _varint(len(value)) + value
        elif isinstance(value, float):
            encoded += _varint(number << 3 | 5) + np.float32(value).tobytes()
        else:
            encoded += _varint(number << 3) + _varint(value)
    return encoded
