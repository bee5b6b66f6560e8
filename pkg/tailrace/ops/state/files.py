"""Ops that read a model's own files: its checkpoint, its vocabularies and its other assets. None writes a file."""

import codecs
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from tailrace._core.kernels.state.lookup import GraphTable
from tailrace._core.kernels.text.numbers import number_in
from tailrace.dtypes import Array, DType, dtype_code, dtype_name, numpy_dtype
from tailrace.errors import InvalidArgumentError, LimitError, ModelFormatError
from tailrace.formats.definitions import attr_bytes
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
from tailrace.ops.text.items import one_string
from tailrace.runtime.environment import Environment

_LINE_NUMBER, _WHOLE_LINE = -1, -2


def _string(text: Array, what: str) -> str:
    return one_string(text.reshape(()) if text.size == 1 else text, what).decode(errors="surrogateescape")


def _read(path: Array, environment: Environment) -> bytes:
    name = environment.files.name_for_graph(_string(path, "the file's name"))
    if environment.files.size(name) > environment.limits.max_bytes:
        raise LimitError(f"{environment.files.describe(name)} is larger than the limit on memory")
    return environment.files.read(name)


@op("ReadFile", outputs="string")
def read_file(path: Array, *, environment: Environment) -> Array:
    return np.array(_read(path, environment), object)


@op("WriteFile", "Save", "SaveV2", "SaveSlices", "MergeV2Checkpoints", outputs="", state="writes")
def write_file(*_: Array) -> NoReturn:
    raise InvalidArgumentError("a model may not write files")


@op("RestoreSlice", "_Restore", outputs="dt", state="reads")
def restore_slice(prefix: Array, name: Array, spec: Array, *, dt: str, environment: Environment) -> Array:
    checkpoint, key = environment.checkpoint_at(_string(prefix, "the prefix")), _string(name, "the name")
    if key not in checkpoint.variables:
        raise ModelFormatError(f"the checkpoint {checkpoint.prefix} lacks the variable {key!r}")
    *sizes, part = _string(spec, "the slice").split() or [""]
    stored = checkpoint.variables[key]
    if stored.dtype != numpy_dtype(dt) or (part and stored.shape != tuple(map(int, sizes))):
        wanted = f"{dt}[{', '.join(sizes)}]" if part else dt
        raise ModelFormatError(f"{key!r} is {stored} in the checkpoint {checkpoint.prefix}, but {wanted} in the graph")
    return checkpoint.read(key, part)


@composite_op("Restore", inputs=2, outputs="dt")
def restore(build: Builder, prefix: Value, name: Value, *, dt: str) -> Value:
    return build("_Restore", prefix, name, build.constant(np.array(b"", object)), dt=dt)


@composite_op("RestoreV2", inputs=3, outputs="dtypes")
def restore_many(build: Builder, prefix: Value, names: Value, specs: Value, *, dtypes: Sequence[str]) -> Any:
    """One node for each tensor, so that one which nothing needs is not read."""

    def items(vector: Value) -> Sequence[Value]:
        if not vector.is_constant:
            return build.add("Unpack", vector, num=len(dtypes))
        return [build.constant(np.array(item, object)) for item in vector.array.ravel()]

    triples = zip(items(names), items(specs), dtypes, strict=True)
    return [build("_Restore", prefix, name, spec, dt=dtype) for name, spec, dtype in triples]


def _column(lines: list[bytes], index: int, dtype: DType, delimiter: bytes, offset: int) -> Array:
    if index == _LINE_NUMBER:
        return np.arange(offset, offset + len(lines), dtype=np.int64)
    words: list[Any] = []
    code = dtype_code(dtype_name(dtype))
    for number, line in enumerate(lines, 1):
        try:
            word = line if index == _WHOLE_LINE else line.split(delimiter)[index]
            words.append(word if dtype.hasobject else number_in(word, code))
        except IndexError:
            raise InvalidArgumentError(f"line {number} has no column {index}") from None
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"in line {number}, {error}") from None
    column = np.array(words, dtype)
    return column + offset if dtype == np.int32 else column  # as in TensorFlow, for this dtype alone


@op("InitializeTableFromTextFile", "InitializeTableFromTextFileV2", outputs="", state="writes")
def initialize_from_file(
    handle: Array,
    path: Array,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int = -1,
    delimiter: str = "\t",
    offset: int = 0,
    environment: Environment,
) -> tuple[()]:
    table = environment.state.resources.get_hash_table_by_id(handle)
    if not isinstance(table, GraphTable) or not table.static or min(key_index, value_index) < _WHOLE_LINE:
        raise InvalidArgumentError("it needs a static table, and indices of -2 or more")
    lines = _read(path, environment).removeprefix(codecs.BOM_UTF8).replace(b"\r", b"").removesuffix(b"\n").split(b"\n")
    lines = lines[:vocab_size] if vocab_size >= 0 else lines
    try:
        if b"" in lines or len(lines) < vocab_size:
            raise InvalidArgumentError(f"line {[*lines, b''].index(b'') + 1} is empty or missing")
        keys = _column(lines, key_index, table.key_dtype, attr_bytes(delimiter), offset)
        table.initialize(keys, _column(lines, value_index, table.value_dtype, attr_bytes(delimiter), offset))
    except InvalidArgumentError as error:
        raise ModelFormatError(f"{_string(path, 'the name')!r} does not fill its table: {error}") from None
    return ()
