"""Rewrites that keep a graph's results and make it cheaper to run."""

from tailrace.environment import Environment
from tailrace.graph.ir import Block
from tailrace.graph.passes import activations, chains, epilogues, gelu, layers, layout, simplify
from tailrace.graph.passes.freeze import Usage, freeze, touches_variables, written_variables
from tailrace.graph.passes.hoisting import hoist
from tailrace.graph.passes.prune import prune
from tailrace.graph.passes.rewriting import rewrite

_FUSIONS = (layout.RULES, activations.RULES | gelu.RULES | layers.RULES, epilogues.RULES)


def _simplify(block: Block, environment: Environment) -> None:
    rewrite(block, simplify.RULES, environment)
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


def fuse(block: Block, environment: Environment) -> None:
    for rules in _FUSIONS:
        if rewrite(block, rules, environment):
            prune(block)
    if hoist(block):
        _simplify(block, environment)
    if rewrite(block, chains.RULES, environment):
        prune(block)
