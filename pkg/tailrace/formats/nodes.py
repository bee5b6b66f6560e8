"""What graphs have in common, whether a file spells them in JSON or in protobuf."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

from tailrace.dtypes import NAMES, PartialShape
from tailrace.errors import ModelFormatError
from tailrace.formats.definitions import NodeDef, Ref

Value = TypeVar("Value")

DEFAULT_SIGNATURE = "serving_default"
TABLE_INITIALIZERS = ("InitializeTable", "LookupTableImport")
_REFERENCE_TYPE_OFFSET = 100
UNSUPPORTED_TYPES = {
    24: "float8_e5m2", 25: "float8_e4m3fn", 26: "float8_e4m3fnuz", 27: "float8_e4m3b11fnuz", 28: "float8_e5m2fnuz",
    29: "int4", 30: "uint4", 31: "int2", 32: "uint2", 33: "float4_e2m1fn",
}  # fmt: skip
_LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS = 21


class Malformed:
    """Within this context, whatever fails on a file's contents is a ModelFormatError that names the place."""

    def __init__(self, place: str) -> None:
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, KeyError):
            raise ModelFormatError(f"{self._place} is malformed: {error} is missing") from error
        if isinstance(error, ValueError | TypeError | IndexError | OverflowError | RecursionError):
            raise ModelFormatError(f"{self._place} is malformed: {error}") from error


class LazyMapping(Mapping[str, Value], Generic[Value]):
    """Converts an entry when it is first asked for, and then lets go of the original. Safe for many threads."""

    def __init__(self, place: str, entries: Iterable[tuple[str, Any]], convert: Callable[[Any], Value]) -> None:
        self._place, self._convert = place, convert
        self._converted: dict[str, Value] = {}
        self._originals: dict[str, Any] = {}
        for name, original in entries:
            if name in self._originals:
                raise ModelFormatError(f"{place} {name!r} is defined twice")
            self._originals[name] = original

    def __getitem__(self, name: str) -> Value:
        original = self._originals[name]
        if name not in self._converted:
            with Malformed(f"{self._place} {name!r}"):
                self._converted.setdefault(name, self._convert(original))
            self._originals[name] = None
        return self._converted[name]

    def __contains__(self, name: object) -> bool:
        return name in self._originals

    def __iter__(self) -> Iterator[str]:
        return iter(self._originals)

    def __len__(self) -> int:
        return len(self._originals)


def type_name(code: int) -> str:
    """A type that tailrace lacks gets a name too, since it matters only if its node runs."""
    return NAMES.get(code) or NAMES.get(code - _REFERENCE_TYPE_OFFSET) or UNSUPPORTED_TYPES.get(code) or f"type {code}"


def partial_shape(sizes: Iterable[int], unknown_rank: bool) -> PartialShape:
    return None if unknown_rank else tuple(None if size < 0 else size for size in sizes)


def parse_ref(text: str) -> Ref:
    """Parse "node", "node:1", or in a function "node:port:1" or "node:port"."""
    if ":" not in text:
        return Ref(text)
    node, *rest = text.split(":")
    position = int(rest.pop()) if rest[-1].isdecimal() else 0
    if len(rest) > 1 or (rest and not rest[0].isidentifier()):
        raise ValueError(f"{text!r} does not name a tensor")
    return Ref(node, position, rest[0] if rest else None)


def node_name(text: str) -> str:
    return text.removeprefix("^").partition(":")[0]


def make_node(name: str, op: str, inputs: Sequence[str], attrs: dict[str, Any], producer: int) -> NodeDef:
    """`producer` is the version of the GraphDef format that the file states."""
    if op == "Placeholder" and producer <= _LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS and attrs.get("shape") == ():
        attrs["shape"] = None
    data = tuple(parse_ref(text) for text in inputs if not text.startswith("^"))
    return NodeDef(name, op, data, tuple(node_name(text) for text in inputs if text.startswith("^")), attrs)


def is_annotation(attr: str) -> bool:
    """Attrs such as `_class` and `_output_shapes` are TensorFlow's notes to itself, and change no result."""
    return attr.startswith("_")
