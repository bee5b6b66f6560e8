import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tailrace
from graphs import Graph, run_op, strings

KEYS = {
    "int32": lambda n: n - 150,
    "int64": lambda n: (n - 150) << 48,
    "string": lambda n: b"a long common prefix " * (n % 5) + b"\0" * (n // 5),
}
VALUES = {
    "float32": lambda n: n / 2,
    "string": lambda n: b"v" * (n % 7),
    "int64": lambda n: [n, -n, 2**40],
    "bool": lambda n: n % 3 == 0,
}


@pytest.mark.parametrize("value_dtype", VALUES)
@pytest.mark.parametrize("key_dtype", KEYS)
def test_table_matches_a_dict(key_dtype, value_dtype):
    chance, table, reference = random.Random(1), tailrace.HashTable(key_dtype, value_dtype), {}
    key, value = KEYS[key_dtype], VALUES[value_dtype]
    for _ in range(150):
        keys = [key(chance.randrange(300)) for _ in range(chance.choice([0, 1, 5, 100]))]
        if chance.random() < 0.55:
            values = [value(chance.randrange(1000)) for _ in keys]
            table.insert(keys, values if keys else np.array([value(0)])[:0])
            reference.update(zip(keys, values))
        else:
            table.remove(keys)
            reference = {name: item for name, item in reference.items() if name not in keys}
        asked = [key(n) for n in range(300)]
        assert table.find(asked, value(1)).tolist() == [reference.get(name, value(1)) for name in asked]
        assert len(table) == len(reference)
        assert dict(zip(*(part.tolist() for part in table.export()))) == reference


def test_find_keeps_the_shape_and_takes_a_default_for_each_key():
    table = tailrace.HashTable("string", "int64")
    table.insert(["é", "b"], [1, 2])
    assert table.find("é".encode(), -1).shape == ()
    assert table.find([["b", "x"], ["y", "é"]], [[5, 6], [7, 8]]).tolist() == [[2, 6], [7, 1]]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda table: table.insert([1, 2], [1.0]),
        lambda table: table.insert([1], [[1.0, 2.0]]),
        lambda table: table.insert([1.5], [1.0]),
        lambda table: table.find(["a"], 0),
        lambda table: table.find([1, 2, 3], [0, 0]),
        lambda table: tailrace.HashTable("float32", "int32"),
    ],
)
def test_misuse_is_refused_and_changes_nothing(misuse):
    table = tailrace.HashTable("int64", "float32")
    table.insert([1], [3.0])
    with pytest.raises(tailrace.InvalidArgumentError):
        misuse(table)
    assert [part.tolist() for part in table.export()] == [[1], [3]]


def test_readers_see_whole_writes():
    table, keys, torn = tailrace.HashTable("int64", "string"), np.arange(500), []
    table.insert(keys, [b"0"] * 500)

    def write():
        for turn in range(1, 200):
            table.insert(np.r_[keys, 1000 * turn + keys], [b"%d" % turn] * 1000)

    writer = threading.Thread(target=write)
    writer.start()
    while writer.is_alive():
        torn += [found for found in [set(table.find(keys, b"?").tolist())] if len(found) > 1]
    assert (torn, len(table)) == ([], 500 * 200)


def test_resource_manager():
    resources, tables = tailrace.ResourceManager(), [tailrace.HashTable("int32", "int32") for _ in range(50)]
    for number, table in enumerate(tables):
        resources.add_hash_table(f"t{number}", table)
    assert resources.get_hash_table_by_id(resources.get_hash_table_handle_by_name("t7")) is tables[7]
    assert resources.get_hash_table_handle_by_name("other") is resources.get_hash_table_by_id(-1) is None
    resources.dispose()
    with pytest.raises(tailrace.TailraceError, match="disposed"):
        tables[0].find([1], 0)


def table_graph(op, *inputs):
    g, attrs = Graph(), {"key_dtype": "string", "value_dtype": "int32", "shared_name": "words"}
    g.node(op, *inputs, name="table", **attrs)
    g.LookupTableFindV2(g.node(op, *inputs, **attrs), g.placeholder("keys", "string"), -1, name="find")
    for change in ("Insert", "Import"):
        g.const(
            0, "^" + g.node(f"LookupTable{change}V2", "table", "keys", g.placeholder("values", "int32")), name=change
        )
    return g.load()


def test_a_mutable_table_is_shared_with_the_host_and_reset():
    model = table_graph("MutableHashTableV2")
    model.execute({"keys": ["a"], "values": [1]}, "Insert")
    model.resources.hash_tables["words"].insert(["b"], [2])
    assert model.execute({"keys": ["a", "b", "c"]}, "find").tolist() == [1, 2, -1]
    model.reset()
    assert model.execute({"keys": ["a"]}, "find").tolist() == [-1]


def test_a_static_table_is_filled_once_and_without_conflict():
    model = table_graph("HashTableV2")
    for output, values, cause in [
        ("find", [], "not initialised"),
        ("Import", [1, 2], "another"),
        ("Insert", [1, 1], "static"),
    ]:
        with pytest.raises(tailrace.InvalidArgumentError, match=cause):
            model.execute({"keys": ["a", "a"], "values": values}, output)
    model.execute({"keys": ["b", "b"], "values": [4, 4]}, "Import")
    assert model.execute({"keys": ["a", "b"]}, "find").tolist() == [-1, 4]


def test_a_dense_table_refuses_its_reserved_keys():
    model = table_graph("MutableDenseHashTableV2", strings("<empty>"), strings("<deleted>"))
    model.execute({"keys": [["<empty>"], ["a"], ["<deleted>"]], "values": [[0], [1], [0]]}, "Import")
    assert len(model.resources.hash_tables["words"]) == 1
    with pytest.raises(tailrace.InvalidArgumentError, match="empty key"):
        model.execute({"keys": ["<deleted>"]}, "find")


def test_who_waits_for_a_writer_sleeps_and_keeps_its_deadline():
    def clocked(action, *arguments):
        started = time.thread_time()
        action(*arguments)
        return time.thread_time() - started

    g = Graph()
    found = g.LookupTableFindV2(g.MutableHashTableV2(key_dtype="int32", value_dtype="int32", name="t"), 1, 0)
    model = g.load()
    assert model.execute({}, found) == 0
    table = model.resources.hash_tables["t"]
    with ThreadPoolExecutor(2) as pool:
        table._hold_for_fork()  # as a writer that takes long
        try:
            waiters = [pool.submit(clocked, table.find, [1], 0), pool.submit(clocked, table.insert, [1], [5])]
            with pytest.raises(tailrace.LimitError):
                model.execute({}, found, timeout=0.3)
            assert not any(waiter.done() for waiter in waiters)
        finally:
            table._release_after_fork()
    assert max(waiter.result() for waiter in waiters) < 0.06
    assert model.execute({}, found) == 5


def test_text_of_every_length_is_told_apart_by_each_byte():
    keys = {bytes(length) for length in range(100)}
    keys |= {bytes(at) + b"x" + bytes(length - at - 1) for length in range(100) for at in range(length)}
    keys, table = np.array(sorted(keys), object), tailrace.HashTable("string", "int64")
    table.insert(keys, np.arange(len(keys)))
    assert table.find(keys, -1).tolist() == list(range(len(keys)))


def keys_of_one_farmhash(count):
    """Its hash of 32 bytes depends on two sums. The first word and the third can make up for any second one."""
    k1, k2 = 0xB492B66FBE98F273, 0x9AE16A3B2F90404F

    def rotated(words, bits):
        return words >> np.uint64(bits) | words << np.uint64(64 - bits)

    def divided(words, factor):
        return words * np.uint64(pow(factor, -1, 1 << 64))

    second = np.arange(count, dtype=np.uint64)
    first = -rotated(second + np.uint64(k2), 18)
    third = -rotated(first + second, 43)
    words = np.stack([divided(first, k1), second, divided(third, k2), 0 * second], axis=1).astype("<u8")
    return np.array([row.tobytes() for row in words], object)


def test_keys_that_collide_under_farmhash_do_not_collide_in_a_table():
    keys, table = keys_of_one_farmhash(60_000), tailrace.HashTable("string", "int64")
    assert len(set(run_op("StringToHashBucketFast", keys, num_buckets=2**62).tolist())) == 1
    started = time.thread_time()
    table.insert(keys, np.arange(len(keys)))
    assert len(table) == len(keys) and time.thread_time() - started < 1  # if they did, it would take billions of probes
