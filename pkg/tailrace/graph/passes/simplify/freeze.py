"""Makes constants of the variables that a plan reads and does not write."""

from typing import TYPE_CHECKING, NamedTuple

from tailrace.formats.tensors import stored
from tailrace.graph.ir import Block, Node, Value, constant
from tailrace.graph.passes.rewriting import Rewrite, Rules, rewrite
from tailrace.runtime.environment import Environment

if TYPE_CHECKING:
    from tailrace._core.kernels.state.variables import Variable

_WRITES = ("_WriteVariable", "DestroyResourceOp")
_USES = ("_ReadVariable", "VarIsInitializedOp", "IsVariableInitialized", *_WRITES)


class Usage(NamedTuple):
    """What a plan does with variables."""

    frozen: "frozenset[Variable]" = frozenset()  # it was made for the versions that these have now
    written: "frozenset[Variable]" = frozenset()
    is_live: bool = False  # whether its steps touch any


def _variable(node: Node, environment: Environment) -> "Variable | None":
    handle = node.inputs[0]
    is_handle = handle.is_constant and handle.size == 1 and handle.array.dtype.names
    return environment.state.variables_by_handle.get(handle.array.view("int64").item()) if is_handle else None


def written_variables(block: Block, environment: Environment) -> "frozenset[Variable]":
    """All of them, if a handle is known only when the plan runs."""
    targets = {_variable(node, environment) for node in block.walk() if node.op in _WRITES}
    return frozenset(filter(None, environment.state.variables.values() if None in targets else targets))


def touches_variables(block: Block) -> bool:
    return any(node.op in _USES for node in block.walk())


def freeze(block: Block, environment: Environment) -> "frozenset[Variable]":
    """Gives those too that have no value yet, since a plan that is made later can do better."""
    live = written_variables(block, environment) | environment.restless
    rules = Rules()
    frozen: dict[Variable, Value | None] = {}

    @rules.on("_ReadVariable")
    def read_now(node: Node, build: Rewrite) -> Value | None:
        variable = _variable(node, environment)
        if variable is None or variable in live:
            return None
        if variable not in frozen:
            frozen[variable] = constant(variable.freeze(stored)) if variable.has_array else None
        value = frozen[variable]
        return value if value is not None and node.outputs[0].dtype in (None, value.dtype) else None

    rewrite(block, rules, environment)
    return frozenset(frozen)
