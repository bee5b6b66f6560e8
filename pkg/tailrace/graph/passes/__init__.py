"""Rewrites that keep a graph's results, in the order in which they run."""

from tailrace.dtypes import HALVES
from tailrace.graph.ir import Block
from tailrace.graph.passes.fuse import activations, chains, epilogues, integers, layers, multi_hot, reshapes, transposes
from tailrace.graph.passes.fuse.elementwise import fuse_elementwise
from tailrace.graph.passes.fuse.hoisting import hoist
from tailrace.graph.passes.fuse.repeats import merging_repeats
from tailrace.graph.passes.fuse.rows import narrow_rows
from tailrace.graph.passes.fuse.tied import tying_embeddings
from tailrace.graph.passes.patterns import is_product
from tailrace.graph.passes.prune import prune
from tailrace.graph.passes.required import layout
from tailrace.graph.passes.rewriting import Rules, rewrite
from tailrace.graph.passes.simplify import branches, dots, fold, shapes
from tailrace.graph.passes.simplify.freeze import Usage, freeze, touches_variables, written_variables
from tailrace.runtime.environment import Environment

_FOLDING = fold.RULES | branches.RULES
_FUSIONS = (
    transposes.RULES | multi_hot.RULES,
    activations.RULES | layers.RULES | integers.RULES,
    epilogues.RULES | reshapes.RULES,
)


def _sweep(block: Block, rules: Rules, environment: Environment) -> None:
    if rewrite(block, rules, environment):
        prune(block)


def _simplify(block: Block, rules: Rules, environment: Environment) -> None:
    rewrite(block, rules, environment)
    prune(block)  # a loop may have lost variables, though no node was replaced


def reduce(block: Block, environment: Environment) -> Usage:
    """Remove what is unused or known beforehand. The nodes that stay are the file's own."""
    prune(block)
    with_facts = _FOLDING | dots.RULES | shapes.RULES | shapes.sharing_sizes()
    if not touches_variables(block):
        _simplify(block, with_facts, environment)
        return Usage()
    _simplify(block, _FOLDING, environment)  # facts wait for the variables' shapes
    frozen = freeze(block, environment)
    _simplify(block, with_facts, environment)
    return Usage(frozen, written_variables(block, environment), touches_variables(block))


def suit_kernels(block: Block, environment: Environment) -> None:
    """The rewrites that no plan can do without."""
    _sweep(block, layout.RULES, environment)


def _fuse_transformers(block: Block, environment: Environment) -> None:
    """Only a graph that may need these rules imports them."""
    nodes = list(block.walk())
    ops = {node.op for node in nodes}
    if (ops & {"Mean", "Sum"} and ops & {"Rsqrt", "Sqrt", "Pow"}) or any(n.attrs.get("is_training") for n in nodes):
        from tailrace.graph.passes.fuse import normalization

        _sweep(block, normalization.RULES, environment)
    if sum(map(is_product, nodes)) > 1 and "Softmax" in ops:
        from tailrace.graph.passes.fuse import attention, scores

        _sweep(block, scores.RULES, environment)
        _sweep(block, attention.RULES, environment)


def _widen_halves(block: Block, environment: Environment) -> None:
    if any(value.dtype in HALVES for node in block.walk() for value in node.inputs):
        from tailrace.graph.passes.widen.widening import widen  # only such a model loads it

        widen(block, environment.store)
        prune(block)


def fuse_nodes(block: Block, environment: Environment) -> None:
    _widen_halves(block, environment)
    _fuse_transformers(block, environment)
    for rules in _FUSIONS:
        _sweep(block, rules, environment)
    if narrow_rows(block):
        prune(block)
        _sweep(block, _FOLDING, environment)
    if hoist(block):
        _simplify(block, _FOLDING, environment)
    _sweep(block, chains.RULES | tying_embeddings(block), environment)
    _sweep(block, merging_repeats(), environment)
    if environment.precision == "int8":  # after all that fuses layers, which knows only float32 ones
        from tailrace.graph.passes.fuse import quantizing

        _sweep(block, quantizing.RULES, environment)
    fuse_elementwise(block)
