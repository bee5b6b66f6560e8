import tracemalloc

import numpy as np
import pytest

import tailrace
from checkpoint_files import write_v1, write_v2
from graphs import strings
from tailrace.formats.checkpoint.parts import slice_key

VARIABLES = {
    "table": np.arange(24, dtype=np.float32).reshape(6, 4),
    "words": strings([b"", b"a\0", "é", b"x" * 300]),
    "step": np.array(2**40),
    "flags": np.array([True, False]),
    "empty": np.zeros((0, 3), np.int32),
}
PARTITIONS = {"table": ["0,2:-", "2,4:0,1", "2,4:1,3"], "words": ["0,1", "1,3"]}
both_versions = pytest.mark.parametrize("write", [write_v1, write_v2])


@both_versions
@pytest.mark.parametrize(("shards", "snappy"), [(1, False), (3, True)])
def test_every_variable_and_slice_reads_back(tmp_path, write, shards, snappy):
    write(tmp_path / "model.ckpt-7", VARIABLES, PARTITIONS, shards, snappy)
    for source in (tmp_path / "model.ckpt-7", *tmp_path.iterdir()):
        checkpoint = tailrace.open_checkpoint(source)
        assert checkpoint.variables == {name: (array.dtype, array.shape) for name, array in VARIABLES.items()}
        for name, array in VARIABLES.items():
            assert (checkpoint.read(name).dtype, checkpoint.read(name).tolist()) == (array.dtype, array.tolist())
    for part in ("1,3:1,2", tailrace.TensorSlice("1,3:1,2"), np.s_[1:-2, 1:3]):
        assert checkpoint.read("table", part).tolist() == VARIABLES["table"][1:4, 1:3].tolist()
    assert checkpoint.read("words", slice(2)).tolist() == [b"", b"a\0"]


def test_slice_keys_are_in_ordered_code():
    key = slice_key("a", tailrace.TensorSlice("64,8192:-"))
    assert key == b"\x00a\x00\x01\x01\x02" + b"\xc0\x40" + b"\xe0\x20\x00" + b"\x80\x7f"


@pytest.mark.parametrize("recorded", ["new", "/home/elsewhere/new", r"C:\\runs\\new", "../runs/new", "runs/new"])
def test_a_folder_opens_the_checkpoint_that_it_records(tmp_path, recorded):
    for value, name in enumerate(("old", "new")):
        write_v2(tmp_path / name, {"x": np.array(value)})
    (tmp_path / "checkpoint").write_bytes(f'\ufeffmodel_checkpoint_path: "{recorded}"\r\n'.encode())
    assert tailrace.open_checkpoint(tmp_path).read("x") == 1


@both_versions
def test_no_damaged_byte_goes_unnoticed(tmp_path, write):
    write(tmp_path / "model", {name: VARIABLES[name] for name in PARTITIONS}, PARTITIONS)
    for path in list(tmp_path.iterdir()):
        clean = path.read_bytes()
        for at in range(0, len(clean), 5):
            for damaged in (clean[:at], clean[:at] + bytes([clean[at] ^ 4]) + clean[at + 1 :]):
                path.write_bytes(damaged)
                try:
                    read = {name: tailrace.open_checkpoint(tmp_path / "model").read(name) for name in PARTITIONS}
                except tailrace.ModelFormatError as error:
                    assert path.name in str(error)
                else:  # padding
                    assert all(np.array_equal(read[name], VARIABLES[name]) for name in read)
        path.write_bytes(clean)


def test_only_the_shards_of_a_query_are_read(tmp_path):
    write_v2(tmp_path / "model", {"table": VARIABLES["table"]}, {"table": ["0,3:-", "3,3:-"]}, shards=2)
    (tmp_path / "model.data-00000-of-00002").unlink()
    checkpoint = tailrace.open_checkpoint(tmp_path)
    assert checkpoint.read("table", "0,1:-").tolist() == [[0, 1, 2, 3]]
    with pytest.raises(tailrace.ModelFormatError, match=r"'table'.*data-00000-of-00002 is missing"):
        checkpoint.read("table")


def test_a_few_rows_take_little_memory(tmp_path):
    table = np.arange(8 << 20, dtype=np.int32).reshape(-1, 64)
    write_v2(tmp_path / "model", {"table": table}, {"table": ["0,65536:-", "65536,65536:-"]})
    checkpoint = tailrace.open_checkpoint(tmp_path)
    tracemalloc.start()
    rows, peak = checkpoint.read("table", "65000,1000:-"), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(rows, table[65000:66000]) and peak < table.nbytes // 8


def test_gaps_and_unknown_names_are_refused(tmp_path):
    write_v2(tmp_path / "model", VARIABLES, {"table": ["0,2:-"]})
    checkpoint = tailrace.open_checkpoint(tmp_path)
    with pytest.raises(tailrace.ModelFormatError, match="lacks a part of 'table'"):
        checkpoint.read("table", "1,2:-")
    with pytest.raises(tailrace.InvalidArgumentError, match="'table'"):
        checkpoint.read("tabel")
