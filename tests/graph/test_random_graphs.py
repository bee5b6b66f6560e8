"""Random graphs give the same with every rewrite as with none, and what the facts say of them is true."""

import numpy as np
import pytest

from random_graphs import RandomGraph
from tailrace import InvalidArgumentError
from tailrace._core.runtime.cpu import available_instruction_sets
from tailrace.graph.facts import facts_of
from tailrace.ops.sizes import Symbolic
from unrewritten import node_by_node

SIZES = [(2, 6), (1, 1), (3, 17), (0, 4), (0, 0)]


def runs(graph):
    """Each input that the graph's nodes accept, with all their values."""
    for sizes in SIZES:
        feeds = {"x": graph.input(*sizes)}
        try:
            yield feeds, node_by_node(graph.g, feeds)
        except InvalidArgumentError:
            assert sizes != SIZES[0]


@pytest.mark.parametrize("seed", range(60))
def test_rewrites_keep_the_results(seed, monkeypatch):
    graph = RandomGraph(seed)
    expected = list(runs(graph))
    for isa in available_instruction_sets():
        monkeypatch.setenv("TAILRACE_ISA", isa)
        model = graph.g.load(threads=graph.pick([1, 3]))
        fetches = [graph.tensors[-1], *(graph.pick(list(graph.g.nodes)) for _ in range(graph.pick([0, 2])))]
        for feeds, values in expected:
            for name, result in zip(fetches, model.execute(feeds, fetches)):
                assert (result.dtype, result.shape) == (values[name].dtype, values[name].shape)
                np.testing.assert_allclose(result, values[name], rtol=1e-4, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("seed", range(60, 100))
def test_the_facts_are_true(seed):
    graph = RandomGraph(seed)
    names = tuple(graph.g.nodes)
    block = graph.g.load()._runner.lower((("x",), names, None))
    for _, values in runs(graph):
        claims = []
        for name, value in zip(names, block.results):
            shape, items = facts_of(value)
            if shape is not None:
                claims += zip(shape, values[name].shape, strict=True)
            if items is not None:
                claims += zip(items, values[name].ravel().tolist(), strict=True)
        symbols = {}
        for size, actual in claims:
            if isinstance(size, Symbolic) and len(size.symbols) == 1:
                symbols.setdefault(size.symbols[0], actual / size.factor)
        for size, actual in claims:
            if isinstance(size, Symbolic):
                size = size.factor * np.prod([symbols[symbol] for symbol in size.symbols])
            assert size in (None, actual)
