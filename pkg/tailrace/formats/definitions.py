"""What every reader gives: a model as its file states it, in plain Python values.

An attr is a bool, an int, a float, a str, a FunctionName, a shape, a tensor, or a list of these.

- Bytes are a str, decoded as UTF-8 with "surrogateescape", so `attr_bytes` gives them back exactly.
- A type is its name in `dtypes.NAMES`; a reference type has its base type's name.
- A shape is a `PartialShape`.
- A tensor is a read-only array, or a StoredTensor.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol
from weakref import ref

from tailrace.dtypes import Array, TensorSpec
from tailrace.formats.files import ModelFiles
from tailrace.limits import Limits


class FunctionName(str):
    """An attr that names a function of the graph's library."""

    __slots__ = ()


class Origin:
    """Stands for one version of one tensor in a key, without keeping its elements alive."""

    __slots__ = ("__weakref__", "pinned")

    pinned: object  # whatever its key names by an id


class StoredTensor:
    """A tensor that never changes, and is kept in one place: at first as the file had it, later perhaps packed.

    `make` gives a read-only array from that place. All who read it share one array for as long as any of them holds it.
    """

    __slots__ = ("__weakref__", "_last_read", "_make", "is_packed", "origin", "spec")

    def __init__(self, spec: TensorSpec, make: Callable[[], Array]) -> None:
        self.spec = spec
        self.origin = Origin()
        self.is_packed = False
        self._make = make
        self._last_read: ref[Array] | None = None

    @staticmethod
    def of(array: Array) -> "StoredTensor":
        return StoredTensor(TensorSpec(array.dtype, array.shape), lambda: array)

    def read(self) -> Array:
        array = None if self._last_read is None else self._last_read()
        if array is None:
            array = self._make()
            self._last_read = ref(array)
        return array

    def keep(self) -> Array:
        """Read it for a long time. The array takes the place of what the file had."""
        array = self.read()
        if not self.is_packed:
            self._make = lambda: array
        return array

    def move_to(self, unpack: Callable[[], Array]) -> None:
        """Let go of the place where it was kept. `unpack` must give the same bits."""
        self.is_packed = True
        self._make = unpack


class Ref(NamedTuple):
    """An output of a node, or a function's parameter.

    Inside a function, `port` names one of the op's outputs and `position` counts within that one.
    """

    node: str
    position: int = 0
    port: str | None = None


class NodeDef(NamedTuple):
    name: str
    op: str
    inputs: tuple[Ref, ...]
    controls: tuple[str, ...]
    attrs: Mapping[str, Any]


CUSTOM_LAYER = "_CustomLayer"  # the op of a node whose attr `layer` is a CustomLayer


class CustomLayer(NamedTuple):
    """A Keras layer that is not built in. The op that the host registers under its `kind` runs it."""

    kind: str
    name: str
    config: dict[str, Any]
    dtype: str  # that it computes in
    weights: Mapping[str, Array | StoredTensor]  # in Keras's order
    masked: tuple[int, ...] = ()  # the inputs that have masks, which follow all the inputs


class LayerSummary(NamedTuple):
    name: str
    kind: str
    outputs: Sequence[TensorSpec | None]
    parameters: int
    inputs: Sequence[str]  # the layers that feed it


class FunctionDef(NamedTuple):
    name: str
    parameters: tuple[str, ...]
    nodes: Mapping[str, NodeDef]
    results: tuple[Ref, ...]
    result_ports: tuple[str, ...]  # the results' names, by which a caller that uses the function as an op knows them
    control_results: tuple[str, ...]  # nodes that run whether or not a result needs them


class GraphDef(NamedTuple):
    """The mappings may convert an entry when it is first asked for: most of a file's functions never are."""

    nodes: Mapping[str, NodeDef]
    functions: Mapping[str, FunctionDef]
    op_outputs: Mapping[str, str]  # of ops that the file itself describes, in the notation of `ops.definition.op`
    custom_classes: frozenset[str] = frozenset()  # an op that is registered as one of these overrides no built-in op


class Port(NamedTuple):
    """An input or an output of a signature. Without a `spec`, the graph is asked."""

    tensor: str  # "node" or "node:1"
    spec: TensorSpec | None = None
    unsupported_dtype: str | None = None  # that the file states, and that no spec can hold


class SignatureDef(NamedTuple):
    inputs: Mapping[str, Port]
    outputs: Mapping[str, Port]

    @property
    def has_aliases(self) -> bool:
        """Whether several keys of the inputs name one tensor."""
        return len({port.tensor.removesuffix(":0") for port in self.inputs.values()}) < len(self.inputs)


class Entry:
    """A way into the graph that is not one of its signatures, with the nodes that it adds. Equal only to itself."""

    __slots__ = ("feeds", "fetches", "has_aliases", "nodes", "parsing", "ports")

    def __init__(self, nodes: Mapping[str, NodeDef], ports: SignatureDef, parsing: Any = None) -> None:
        self.nodes, self.ports = nodes, ports
        self.parsing = parsing  # a feeds.features.Parsing, if its features are fed in the place of Examples
        self.has_aliases = ports.has_aliases
        self.feeds = tuple(port.tensor for port in ports.inputs.values())
        self.fetches = tuple(port.tensor for port in ports.outputs.values())


class StartupRun(NamedTuple):
    """Nodes that run once, at load, for their effects."""

    targets: tuple[str, ...]
    feeds: Mapping[str, Array]


class WeightsFile(NamedTuple):
    """The weights of a Keras model, apart from its architecture."""

    files: ModelFiles
    name: str


class ModelSource(NamedTuple):
    """What a reader is given."""

    files: ModelFiles
    name: str  # of the main file
    tags: frozenset[str] | None  # None if the caller names none
    checkpoint: Any  # what `open_checkpoint` takes, a WeightsFile, or None
    limits: Limits = Limits()
    defined_ops: frozenset[str] = frozenset()  # those that the host has registered, or passes to `load`


class SavedVariables(Protocol):
    """What a model needs of its checkpoint."""

    files: ModelFiles
    prefix: str  # as messages and the graph name it
    variables: dict[str, TensorSpec]

    @property
    def location(self) -> tuple[Any, ...]:
        """The files, and then plain values from which the checkpoint can be opened again."""

    def read(self, name: str, slice: str | None = None) -> Array: ...


class ModelDef(NamedTuple):
    origin: str  # names the model in messages
    graph: GraphDef
    signatures: Mapping[str, SignatureDef]  # a format without named signatures has one, "serving_default"
    metadata: dict[str, Any]
    weights: Mapping[str, Array | StoredTensor]
    startup: Sequence[StartupRun] = ()
    request: ModelSource | None = None  # what it was read from
    checkpoint: SavedVariables | None = None  # what the first startup run restores
    layers: Sequence[LayerSummary] = ()  # of a Keras model
    objects: Callable[[], Any] | None = None  # gives a SavedModel's ObjectGraph, which it reads when first called
    main_signature: str | None = None  # of a format that has its own name for "serving_default"
    method_names: Mapping[str, str] = {}  # of signatures, such as "tensorflow/serving/classify"


def attr_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def read_tensor(tensor: Array | StoredTensor) -> Array:
    return tensor.read() if isinstance(tensor, StoredTensor) else tensor
