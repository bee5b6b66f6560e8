"""Rewrites that keep a graph's results and make it cheaper to run."""

from tailrace.environment import Environment
from tailrace.graph.ir import Block
from tailrace.graph.passes import activations, epilogues, layers, layout, simplify
from tailrace.graph.passes.prune import prune
from tailrace.graph.passes.rewriting import rewrite

_SWEEPS = (simplify.RULES, layout.RULES, activations.RULES | layers.RULES, epilogues.RULES)


def optimize(block: Block, environment: Environment) -> None:
    prune(block)
    for rules in _SWEEPS:
        rewrite(block, rules, environment)
        prune(block)
