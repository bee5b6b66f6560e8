import json

import pytest

from tailrace.errors import InvalidArgumentError, ModelFormatError
from tailrace.formats import read_model
from tailrace.formats.files import FolderFiles, MemoryFiles
from tfjs_files import scaling_model, write_files

WEIGHT = [0, 1, 2, 3, 4, 5]


def weight_of(source):
    return read_model(source).weights["w"].tolist()


def test_a_model_is_found_among_other_files(tmp_path):
    files = scaling_model()
    files["Net.JSON"] = b"\xef\xbb\xbf" + files.pop("model.json")
    files |= {"labels.json": b"[]", "labels.pbtxt": b"item { id: 1 }", "._Net.JSON": b"\0"}
    nested = {f"unpacked/{name}": data for name, data in files.items()}
    write_files(tmp_path, nested)
    for source in (files, nested, tmp_path, str(tmp_path / "unpacked"), tmp_path / "unpacked" / "Net.JSON"):
        assert weight_of(source) == WEIGHT


def test_a_bare_name_is_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, scaling_model()))
    assert weight_of("model.json") == weight_of(".") == WEIGHT


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.txt": b""}, "holds no model"),
        ({"a.pb": b"", "model.json": b""}, r"several models \(a.pb, model.json\)"),
        ({"m.pb": b"\x89HDF\r\n\x1a\n"}, "HDF5 file that is damaged or cut short"),
        ({"m.H5": b"\x89HDF"}, "m.H5 is not a Keras file, or is cut short"),
        ({"m.keras": b"PK"}, "m.keras is not a Keras file, or is cut short"),
        ({"m.keras": b"version https://git-lfs.github.com/spec/v1\n"}, "git lfs pull"),
        ({"m.zip": b"<!DOCTYPE html>"}, "web page"),
        ({"model.json": b'{"format": "layers-model", "modelTopology": {}}'}, "layers model without layers"),
        ({"model.json": b'{"modelTopology": {"model_config": {}}}'}, "layers model without layers"),
        ({"m.tflite": b""}, "TensorFlow Lite"),
        ({"m.pb": b"\x1c\0\0\0TFL3\0\0"}, "TensorFlow Lite"),
        ({"m.pb": b"\x08\x07\x12\x07pytorch"}, "ONNX"),
        ({"m.pb": b"version https://git-lfs.github.com/spec/v1\n"}, "git lfs pull"),
        ({"m.pb": b""}, "is empty"),
        ({"m.pb": b"\n\x20\n\x01x"}, "cut short"),
        ({"m.pb": b'node { name: "x" }'}, "ends in .pbtxt"),
        ({"m.pbtxt": b'node { name: "x" '}, "not a text GraphDef"),
        ({"model.json": b"\n<html><body>Not found"}, "web page"),
        ({"model.json": b'{"modelTopology": {'}, "not valid JSON"),
        ({"model.json": b"[" * 100_000}, "not valid JSON"),
        ({"model.json": b"[]"}, "no modelTopology"),
    ],
)
def test_other_files_are_named_for_what_they_are(tmp_path, files, message):
    for source in (files, write_files(tmp_path, files)):
        with pytest.raises(ModelFormatError, match=message):
            read_model(source)


def test_wrong_arguments(tmp_path):
    with pytest.raises(ModelFormatError, match="does not exist"):
        read_model(tmp_path / "absent")
    with pytest.raises(InvalidArgumentError, match="not int"):
        read_model(3)
    with pytest.raises(InvalidArgumentError, match="maps to str"):
        read_model({"model.json": "{}"})
    with pytest.raises(InvalidArgumentError, match="takes no `checkpoint`"):
        read_model(scaling_model(), checkpoint="model.ckpt")


@pytest.mark.parametrize("path", ["../shard0", "a/../../shard0", "..\\shard0", "{}/shard0", "file://{}/shard0", "C:s"])
def test_a_manifest_cannot_leave_the_folder(tmp_path, path):
    files = scaling_model()
    model = json.loads(files["model.json"])
    model["weightsManifest"][0]["paths"] = [path.format(tmp_path)]
    write_files(tmp_path, {"shard0": files["shard0"], "model/model.json": json.dumps(model).encode()})
    with pytest.raises(ModelFormatError, match="outside the model's folder"):
        read_model(tmp_path / "model")


def test_a_link_cannot_leave_the_folder(tmp_path):
    folder = write_files(tmp_path / "model", scaling_model())
    (folder / "shard0").rename(tmp_path / "model-private")
    (folder / "shard0").symlink_to(tmp_path / "model-private")
    with pytest.raises(ModelFormatError, match="link that leads outside"):
        read_model(folder)


def test_a_folder_of_links_into_a_cache(tmp_path):
    (tmp_path / "snapshot").mkdir()
    for index, (name, data) in enumerate(scaling_model(shard_size=10).items()):
        write_files(tmp_path, {f"blobs/{index}": data})
        (tmp_path / "snapshot" / name.replace("model", "net")).symlink_to(f"../blobs/{index}")
    (tmp_path / "latest").symlink_to("snapshot")
    assert weight_of(tmp_path / "latest") == weight_of(tmp_path / "snapshot" / "net.json") == WEIGHT


def test_the_files_that_were_read_are_a_source(tmp_path):
    files = scaling_model(shard_size=10)
    model = read_model(write_files(tmp_path, files | {"other.json": b"{}"}))
    assert model.request.files.contents() == files
    (tmp_path / "shard0").write_bytes(b"changed")
    with pytest.raises(ModelFormatError, match="shard0 has changed"):
        model.request.files.contents()


def test_parts_of_files(tmp_path):
    contents = {"a/b": b"0123456789", "c": b""}
    for files in (MemoryFiles(contents), FolderFiles(str(write_files(tmp_path, contents)))):
        assert (files.list(), files.list("a")) == (("a/", "c"), ("a/b",))
        assert files.exists("./a/b") and not files.exists("a")
        buffer = bytearray(3)
        files.readinto("a/b", 7, memoryview(buffer))
        assert (buffer, files.read_range("a/b", 2, 2)) == (b"789", b"23")
        with pytest.raises(ModelFormatError, match="has 10 bytes"):
            files.read_range("a/b", 8, 1 << 60)


def test_a_linked_main_file_does_not_open_the_folders_beside_it(tmp_path):
    files = scaling_model()
    write_files(tmp_path, {"model.json": files["model.json"], "private/key": files["shard0"]})
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "model.json").symlink_to("../model.json")
    (tmp_path / "model" / "shard0").symlink_to("../private/key")
    with pytest.raises(ModelFormatError, match="link that leads outside"):
        read_model(tmp_path / "model")


def in_folder(folder, files):
    return {folder + name: data for name, data in files.items()}


def test_the_highest_version_is_loaded(tmp_path):
    files = {"9/model.json": b"", "notes/a.txt": b"", **in_folder("10/", scaling_model())}
    assert weight_of(files) == weight_of(write_files(tmp_path, files)) == WEIGHT


def test_an_export_comes_before_the_weights_beside_it():
    files = {"config.json": b"{}", "tf_model.h5": b"\x89HDF\r\n\x1a\n", **in_folder("saved_model/1/", scaling_model())}
    assert weight_of(files) == WEIGHT


def test_the_chunked_form_is_named():
    with pytest.raises(ModelFormatError, match=r"saved_model\.cpb is the chunked form"):
        read_model({"saved_model.cpb": b"x", "fingerprint.pb": b"x"})
