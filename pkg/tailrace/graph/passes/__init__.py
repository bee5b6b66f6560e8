"""Rewrites that keep a graph's results and make it cheaper to run."""

from tailrace.environment import Environment
from tailrace.graph.ir import Block
from tailrace.graph.passes import activations, chains, epilogues, layers, layout, simplify
from tailrace.graph.passes.freeze import Usage, freeze, touches_variables, written_variables
from tailrace.graph.passes.hoisting import hoist
from tailrace.graph.passes.prune import prune
from tailrace.graph.passes.rewriting import Rules, rewrite

_FUSIONS = (layout.RULES, activations.RULES | layers.RULES, epilogues.RULES)


def optimize(block: Block, environment: Environment) -> Usage:
    def sweep(rules: Rules) -> None:
        if rewrite(block, rules, environment) or rules is simplify.RULES:  # those also shed a loop's variables
            prune(block)

    prune(block)
    sweep(simplify.RULES)
    usage = Usage()
    if touches_variables(block):
        frozen = freeze(block, environment)
        sweep(simplify.RULES)
        usage = Usage(frozen, written_variables(block, environment), touches_variables(block))
    for rules in _FUSIONS:
        sweep(rules)
    if hoist(block):
        sweep(simplify.RULES)
    sweep(chains.RULES)
    return usage
