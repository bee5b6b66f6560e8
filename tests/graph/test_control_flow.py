import random

import numpy as np
import pytest

import tailrace
from graphs import Graph
from loops import counting, functional_branch, functional_loop, v1_branch, v1_loop

both_loops = pytest.mark.parametrize("loop", [v1_loop, functional_loop])


def random_program(chance, depth, count):
    """An expression over `count` values, as a tree that both `evaluate` and `build` walk."""
    kind = chance.choice(["value", "add", "mix"] + ["loop", "loop", "branch"] * (depth > 0))
    if kind == "value":
        return kind, chance.randrange(count)
    if kind in ("add", "mix"):
        return kind, chance.randrange(count), random_program(chance, depth - 1, count)
    inner = count + 2 * (kind == "loop")
    parts = [random_program(chance, depth - 1, inner) for _ in range(2)]
    return kind, chance.randrange(count), chance.random() < 0.5, *parts


def evaluate(program, values):
    kind, index, *rest = program
    if kind == "value":
        return values[index]
    if kind in ("add", "mix"):
        return (values[index] * (7 if kind == "mix" else 1) + evaluate(rest[0], values) + 1) % 1009
    if kind == "branch":
        return evaluate(rest[1] if values[index] % 2 else rest[2], values)
    a, b = values[0], values[-1]
    for _ in range(values[index] % 4):
        a, b = evaluate(rest[1], [*values, a, b]), evaluate(rest[2], [*values, a, b])
    return a + b


def build(g, program, values):
    kind, index, *rest = program
    if kind == "value":
        return g.Identity(values[index])
    if kind in ("add", "mix"):
        scaled = g.Mul(values[index], 7 if kind == "mix" else 1)
        return g.FloorMod(g.AddV2(g.AddV2(scaled, build(g, rest[0], values)), 1), 1009)
    is_v1, *parts = rest
    if kind == "branch":
        sides = [lambda g, inside, part=part: build(g, part, inside) for part in parts]
        return (v1_branch if is_v1 else functional_branch)(g, g.Equal(g.FloorMod(values[index], 2), 1), values, *sides)
    _, a, b = (v1_loop if is_v1 else functional_loop)(
        g,
        [g.FloorMod(values[index], 4), values[0], values[-1]],
        lambda g, v, c: g.Greater(v[0], 0),
        lambda g, v, c: [g.Sub(v[0], 1), *(build(g, part, [*c, *v[1:]]) for part in parts)],
        values,
    )
    return g.AddV2(a, b)


@pytest.mark.parametrize("seed", range(150))
def test_nested_loops_and_branches_match_python(seed):
    chance, g = random.Random(seed), Graph()
    program = random_program(chance, 4, 3)
    output = build(g, program, [g.placeholder("a", "int32"), g.placeholder("b", "int32"), g.const(seed)])
    model = g.load()
    for _ in range(6):
        a, b = chance.randrange(100), chance.randrange(100)
        assert model.execute({"a": a, "b": b}, output) == evaluate(program, [a, b, seed])


@both_loops
def test_a_million_iterations_fit_in_the_memory_of_ten(loop):
    g = Graph()
    (total,) = counting(loop, g, g.placeholder("n", "int32"), [0], lambda g, i, v: [g.BitwiseXor(v[0], i)])
    model = g.load(limits=tailrace.Limits(max_bytes=2048))
    for n in (10, 1_000_001):
        assert model.execute({"n": n}, total) == np.bitwise_xor.reduce(np.arange(n))


@both_loops
def test_writing_an_element_does_not_copy_the_list(loop):
    """The limit has room for one list of this size, and not for two."""
    g, size = Graph(), 20_000
    start = g.TensorListReserve(np.zeros(0, np.int32), size, element_dtype="int32")
    (items,) = counting(loop, g, size, [start], lambda g, i, v: [g.TensorListSetItem(v[0], i, i)], ["variant"])
    stacked = g.TensorListStack(items, -1, element_dtype="int32")
    assert g.load(limits=tailrace.Limits(max_bytes=size * 320)).execute({}, stacked).tolist() == list(range(size))


def test_a_list_that_is_still_needed_keeps_its_elements():
    g = Graph()
    first = g.TensorListFromTensor(g.placeholder("x"), -1, element_dtype="float32")
    stacks = [
        g.TensorListStack(items, -1, element_dtype="float32") for items in (g.TensorListSetItem(first, 0, 9.0), first)
    ]
    assert [result.tolist() for result in g.load().execute({"x": [1, 2]}, stacks)] == [[9, 2], [1, 2]]


@both_loops
def test_an_error_names_its_iteration_and_frees_everything(loop):
    g = Graph()
    step = lambda g, i, v: [g.AddV2(g.Fill([100], g.GatherV2([1, 2, 3], i, 0, name="pick")), v[0])]  # noqa: E731
    (total,) = counting(loop, g, g.placeholder("n", "int32"), [0], step)
    model = g.load(limits=tailrace.Limits(max_bytes=4096))
    for _ in range(100):
        with pytest.raises(tailrace.InvalidArgumentError, match=r"pick.*iteration '/\w+-3'"):
            model.execute({"n": 5}, total)
    assert model.execute({"n": 3}, total).tolist() == [6] * 100


def test_a_registered_op_sees_its_frames():
    g, seen = Graph(), []

    def outer(g, i, v):
        return counting(v1_loop, g, 2, v, lambda g, j, w: [g.Note(w[0])])

    def note(node):
        seen.append([frame[2] for frame in node.context.current_context[1:]])
        return node.inputs[0] + 1

    (total,) = counting(v1_loop, g, 2, [0], outer)
    assert g.load(ops={"Note": note}).execute({}, total) == 4
    assert seen == [[0, 0], [0, 1], [1, 0], [1, 1]]


def test_context_numbers_its_frames():
    context = tailrace.ExecutionContext({"w": 1})
    assert (context.current_context_id, context.get_weight("w")) == ("", 1)
    context.enter_frame("outer")
    context.next_iteration()
    context.enter_frame("inner")
    assert context.current_context_ids == ["/outer-1/inner-0", "/outer-1", ""]
    saved = context.current_context
    assert saved == [(0, "", 0), (2, "outer", 1), (3, "inner", 0)]
    context.exit_frame()
    context.exit_frame()
    with pytest.raises(tailrace.InvalidArgumentError, match="root"):
        context.exit_frame()
    context.current_context = saved
    assert context.current_context_id == "/outer-1/inner-0"


def test_dispose_closes_all_but_the_kept():
    context, array, items = tailrace.ExecutionContext(), tailrace.TensorArray("int32", 2), tailrace.TensorList("string")
    context.add_tensor_array(array)
    context.add_tensor_list(items)
    array.write(1, 5)
    items.append("a")
    assert context.get_tensor_array(array.id).read(1) == 5
    context.dispose(keep_ids=[items.id])
    assert context.get_tensor_list(items.id).stack().tolist() == [b"a"]
    with pytest.raises(tailrace.TailraceError, match="closed"):
        array.write(0, 1)
