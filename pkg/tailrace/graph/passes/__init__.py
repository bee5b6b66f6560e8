"""Rewrites that keep a graph's results and make it cheaper to run."""

from tailrace.graph.ir import Block
from tailrace.graph.passes import layout
from tailrace.graph.passes.fuse import activations, chains, epilogues, gelu, layers
from tailrace.graph.passes.fuse.hoisting import hoist
from tailrace.graph.passes.prune import prune
from tailrace.graph.passes.rewriting import rewrite
from tailrace.graph.passes.simplify import branches, fold
from tailrace.graph.passes.simplify.freeze import Usage, freeze, touches_variables, written_variables
from tailrace.runtime.environment import Environment

_SIMPLIFICATIONS = fold.RULES | branches.RULES
_FUSIONS = (layout.RULES, activations.RULES | gelu.RULES | layers.RULES, epilogues.RULES)


def _simplify(block: Block, environment: Environment) -> None:
    rewrite(block, _SIMPLIFICATIONS, environment)
    prune(block)


def reduce(block: Block, environment: Environment) -> Usage:
    """Remove what is unused or known beforehand. The nodes that stay are the file's own."""
    prune(block)
    _simplify(block, environment)
    if not touches_variables(block):
        return Usage()
    frozen = freeze(block, environment)
    _simplify(block, environment)
    return Usage(frozen, written_variables(block, environment), touches_variables(block))


def fuse_nodes(block: Block, environment: Environment) -> None:
    for rules in _FUSIONS:
        if rewrite(block, rules, environment):
            prune(block)
    if hoist(block):
        _simplify(block, environment)
    if rewrite(block, chains.RULES, environment):
        prune(block)
