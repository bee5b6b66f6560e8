import gc
import random

import numpy as np
import pytest

import tailrace
from tailrace import TensorSlice, TensorSliceSet


def partition(chance, box, depth):
    """Cuts each half again on its own, so that the parts form no grid."""
    axes = [axis for axis, part in enumerate(box) if part.stop - part.start > 1]
    if not axes or not depth:
        return [box]
    axis = chance.choice(axes)
    cut = chance.randrange(box[axis].start + 1, box[axis].stop)
    halves = (slice(box[axis].start, cut), slice(cut, box[axis].stop))
    return [part for half in halves for part in partition(chance, (*box[:axis], half, *box[axis + 1 :]), depth - 1)]


@pytest.mark.parametrize("seed", range(120))
def test_queries_match_numpy(seed):
    chance = random.Random(seed)
    shape = tuple(chance.randint(1, 9) for _ in range(chance.randrange(5)))
    whole = np.arange(np.prod(shape)).reshape(shape).astype(chance.choice(["f4", "u1", "f2", "c16", "i8", "?"]))
    parts = partition(chance, tuple(slice(0, size) for size in shape), chance.choice([1, 4, 12]))
    chance.shuffle(parts)
    slices, owners = TensorSliceSet(shape, whole.dtype), np.full(shape, -1)
    for number, part in enumerate(parts[seed % 2 :]):
        data = whole[(*part, ...)]
        slices.register(part, number, chance.choice([data, data.copy(), np.flip(np.flip(data).copy("F"))]))
        owners[part] = number
    for _ in range(25):
        box = (*(slice(*sorted(chance.sample(range(size + 1), 2))) for size in shape), ...)
        text = ":".join(f"{part.start},{part.stop - part.start}" for part in box[:-1])
        if (owners[box] < 0).any():
            assert slices.query(text) is slices.query_meta(text) is None
            continue
        out = np.empty_like(whole[box], order="F")
        assert slices.query(text, out) is out
        assert np.array_equal(out, whole[box]) and np.array_equal(slices.query(box), whole[box])
        assert [tag for _, tag in slices.query_meta(text)] == np.unique(owners[box]).tolist()
        with pytest.raises(tailrace.InvalidArgumentError, match="overlaps"):
            slices.register(text, "again")


def test_data_is_borrowed_and_kept_alive():
    slices, data = TensorSliceSet([2, 2]), np.zeros(4, np.float32)
    slices.register("-:-", "all", data)
    data[3] = 5
    del data
    gc.collect()
    assert slices.query("1,1:-").tolist() == [[0, 5]]


def test_ten_thousand_slices():
    slices = TensorSliceSet([100, 100], "int32")
    for number in np.random.default_rng(0).permutation(10_000).tolist():
        slices.register(f"{number // 100},1:{number % 100},1", number, np.int32([number]))
    assert slices.query("-:-").ravel().tolist() == list(range(10_000))


@pytest.mark.parametrize(
    ("text", "out"),
    [
        ("-", np.zeros(4, "f4")),
        ("0,2", np.zeros(2)),
        ("0,2", np.zeros(3, "f4")),
        ("0,2", np.frombuffer(bytes(8), "f4")),
    ],
)
def test_a_refused_query_writes_nothing(text, out):
    slices = TensorSliceSet([4])
    slices.register("0,2", "a", np.ones(2, np.float32))
    slices.register("2,2", "b")
    with pytest.raises(tailrace.InvalidArgumentError):
        slices.query(text, out)
    assert not out.any()


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("3,2:-", None),
        ("-", None),
        ("0,0:-", None),
        ("-1,2:-", None),
        ("x", None),
        ("-:-", np.zeros((4, 2))),
        (5, None),
    ],
)
def test_misfits_are_refused(text, data):
    with pytest.raises(tailrace.InvalidArgumentError):
        TensorSliceSet([4, 2]).register(text, "tag", data)


def test_a_slice_is_a_value():
    assert str(TensorSlice("0,4:-")) == "0,4:-"
    assert len({TensorSlice("0,4:-"), TensorSlice([(0, 4), None]), TensorSlice("0,4:0,1")}) == 2
