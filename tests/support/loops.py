"""Loops and branches in both of TensorFlow's forms, over int32 scalars unless said otherwise."""

from graphs import Graph


def v1_loop(g, starts, condition, body, captured=(), types=None):
    """`condition` and `body` get the graph, the variables and the captured values."""
    frame, types = f"loop_{len(g.nodes)}", types or ["int32"] * len(starts)
    constants = [g.Enter(value, frame_name=frame, is_constant=True) for value in captured]
    entered = [g.Enter(value, frame_name=frame) for value in starts]
    merges = [g.Merge(value, f"{frame}_next_{i}", T=types[i]) for i, value in enumerate(entered)]
    test = g.LoopCond(condition(Inside(g, merges[0]), merges, constants))
    switches = [g.Switch(merge, test, T=kind) for merge, kind in zip(merges, types)]
    inside = [g.Identity(f"{switch}:1") for switch in switches]
    for i, value in enumerate(body(Inside(g, inside[0]), inside, constants)):
        g.NextIteration(value, f"^{inside[0]}", name=f"{frame}_next_{i}")
    return [g.Exit(switch) for switch in switches]


class Inside(Graph):
    """Ties each constant to a pivot, as TensorFlow does inside a v1 loop or branch."""

    def __init__(self, g, pivot):
        self.nodes, self.functions, self.pivot = g.nodes, g.functions, pivot

    def const(self, value, *controls, name=None):
        return super().const(value, f"^{self.pivot}", *controls, name=name)


def v1_branch(g, test, values, then, otherwise):
    switches, pivot = [g.Switch(value, test, T="int32") for value in values], g.Switch(test, test, T="bool")
    results = [
        build(Inside(g, g.Identity(f"{pivot}:{side}")), [f"{switch}:{side}" for switch in switches])
        for side, build in enumerate((otherwise, then))
    ]
    return g.Merge(*results, T="int32")


def _function(g, count, build):
    inner, parameters = Graph(), [f"p{i}" for i in range(count)]
    inner.functions = g.functions
    results = build(inner, parameters)
    return g.function(f"function_{len(g.functions)}", parameters, inner, results)


def functional_loop(g, starts, condition, body, captured=(), types=None):
    n, total = len(starts), len(starts) + len(captured)
    cond = _function(g, total, lambda inner, p: [condition(inner, p[:n], p[n:])])
    step = _function(g, total, lambda inner, p: [*body(inner, p[:n], p[n:]), *p[n:]])
    node = g.While(*starts, *captured, cond=cond, body=step)
    return [f"{node}:{i}" for i in range(n)]


def functional_branch(g, test, values, then, otherwise):
    names = [_function(g, len(values), lambda inner, p, build=build: [build(inner, p)]) for build in (then, otherwise)]
    return g.If(test, *values, then_branch=names[0], else_branch=names[1])


def counting(loop, g, limit, starts, step, types=()):
    """Applies `step(g, i, values)` for i in range(limit)."""
    return loop(
        g,
        [0, *starts],
        lambda g, v, c: g.Less(v[0], c[0]),
        lambda g, v, c: [g.AddV2(v[0], 1, T="int32"), *step(g, v[0], v[1:])],
        [limit],
        ["int32", *(types or ["int32"] * len(starts))],
    )[1:]
