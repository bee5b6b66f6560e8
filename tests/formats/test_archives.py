import gzip
import io
import pickle
import stat
import struct
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tailrace
from archive_files import tarred, zipped
from tailrace import LimitError, Limits, ModelFormatError
from tailrace.formats import read_model
from tfjs_files import scaling_model

WEIGHT = [0, 1, 2, 3, 4, 5]
PACKERS = {
    "stored.zip": zipped,
    "DEFLATED.ZIP": lambda files: zipped(files, zipfile.ZIP_DEFLATED),
    "plain.tar": tarred,
    "packed.tar.gz": lambda files: gzip.compress(tarred(files)),
    "packed.tgz": lambda files: gzip.compress(tarred(files)),
    "misnamed.h5": zipped,
    "twice.zip": lambda files: zipped({"inner.tar": tarred(files), "labels.txt": b"0 cat"}),
}


@pytest.mark.parametrize("name", PACKERS)
def test_an_archive_opens_from_a_path_and_from_bytes(tmp_path, name):
    files = {f"top/{each}": data for each, data in scaling_model(shard_size=10).items()}
    data = PACKERS[name]({**files, "top/labels.txt": b"0 cat", "__MACOSX/top/._model.json": b"\0"})
    (tmp_path / name).write_bytes(data)
    for source in (tmp_path / name, tmp_path, data, {name: data}):
        model = tailrace.load(source)
        assert model.weights["w"].tolist() == pickle.loads(pickle.dumps(model)).weights["w"].tolist() == WEIGHT
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["stored.zip", "packed.tgz"])
def test_a_saved_model_with_its_variables_and_assets(name):
    folder = Path(__file__).parents[2] / "examples" / "sentiment" / "model"
    files = {path.relative_to(folder.parent).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    model = tailrace.load(PACKERS[name]({each: path.read_bytes() for each, path in files.items()}))
    model.reset()
    expected = tailrace.load(folder).predict(["a fine film"])
    for each in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_equal(each.predict(["a fine film"]), expected)


def test_what_was_unpacked_is_not_kept():
    data = PACKERS["packed.tgz"]({**scaling_model(), "notes": bytes(8 << 20)})
    tailrace.load(data)  # for its imports
    tracemalloc.start()
    model = tailrace.load(data)
    pickle.dumps(model)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1 << 20


@pytest.mark.parametrize("pack", [*PACKERS.values(), lambda files: gzip.compress(files["big"])])
def test_the_unpacked_size_counts_against_the_limit(pack):
    with pytest.raises(LimitError, match="max_bytes is 100,000"):
        tailrace.load(pack({"big": bytes(200_000), **scaling_model()}), limits=Limits(max_bytes=100_000))


def test_a_declared_size_is_refused_before_its_data_is_needed():
    entry = tarfile.TarInfo("model.pb")
    entry.size = 1 << 40
    with pytest.raises(LimitError, match="1,099,511,627,776 bytes"):
        read_model(gzip.compress(entry.tobuf(tarfile.GNU_FORMAT)))
    entry.type, entry.size = tarfile.GNUTYPE_LONGNAME, 1 << 30
    with pytest.raises(ModelFormatError, match="headers are too long"):
        read_model(gzip.compress(entry.tobuf(tarfile.GNU_FORMAT)))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("size", [10, 5000])
def test_a_false_size_is_caught(method, size):
    data = bytearray(zipped({"model.pb": bytes(1000)}, method))
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, size)
    with pytest.raises(ModelFormatError, match="damaged or cut short"):
        read_model(data)


@pytest.mark.parametrize("name", PACKERS)
def test_an_archive_that_is_cut_short(name):
    with pytest.raises(ModelFormatError, match=f"{name} is an archive that is damaged or cut short"):
        read_model({name: PACKERS[name]({"model.pb": np.random.default_rng(0).bytes(5000)})[:3000]})


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize("name", ["../model.pb", "/model.pb", "a/../../model.pb", "C:\\model.pb"])
def test_a_member_cannot_lead_outside(pack, name):
    with pytest.raises(ModelFormatError, match="leads outside the archive"):
        read_model(pack({name: b"x"}))


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_a_member_that_is_there_twice(pack):
    with pytest.raises(ModelFormatError, match="is there twice"):
        read_model(pack({"model.pb": b"x", "./model.pb": b"y"}))


def test_links():
    link = zipfile.ZipInfo("model.pb")
    link.external_attr = stat.S_IFLNK << 16
    with pytest.raises(ModelFormatError, match=r"'model\.pb' is a link"):
        read_model(zipped({link: b"other"}))
    entry = tarfile.TarInfo("model.pb")
    entry.type, entry.linkname = tarfile.SYMTYPE, "other"
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        archive.addfile(entry)
    with pytest.raises(ModelFormatError, match=r"'model\.pb' is a link"):
        read_model(data.getvalue())


def test_members_that_cannot_be_unpacked():
    for offset, value, message in ((8, 1, "is encrypted"), (10, 12, "other than deflate")):
        data = bytearray(zipped({"model.pb": b"x"}))
        data[data.index(b"PK\x01\x02") + offset] = value
        with pytest.raises(ModelFormatError, match=message):
            read_model(data)


def test_archives_without_one_model():
    with pytest.raises(ModelFormatError, match=r"a\.zip holds no model"):
        read_model({"a.zip": zipped({"labels.txt": b"0 cat"})})
    with pytest.raises(ModelFormatError, match=r"a\.zip holds several models"):
        read_model({"a.zip": zipped({"a.pb": b"", "b.pb": b""})})
    with pytest.raises(ModelFormatError, match="too many archives"):
        read_model(gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"x")))))
