import gzip
import io
import json
import pickle
import sys
import zipfile

import h5py
import numpy as np
import pytest

import tailrace
from archive_files import zipped
from keras_files import KerasModel
from tailrace import LimitError, Limits, ModelFormatError
from tfjs_files import write_files

X = np.array([[1, 2]], np.float32)
A = np.array([[1, 2], [3, 4]], np.float32)
B = np.array([[0, 1], [5, 0]], np.float32)
FIRST = "model_weights/a/a/0"


def two_layers(version="3.16.0"):
    model = KerasModel(version)
    y = model.input("x", (None, 2))
    for name, kernel in (("a", A), ("b", B)):
        y = model.add("Dense", y, name=name, units=2, use_bias=False, weights=[kernel])
    return model, y


def whole_h5():
    model, y = two_layers()
    return model.h5(y)


def architecture():
    model, y = two_layers()
    return json.dumps({**model.config(y), "module": "keras"}).encode()


def edited(data, edit):
    file = io.BytesIO(data)
    with h5py.File(file, "r+" if data else "w") as root:
        edit(root)
    return file.getvalue()


def by_path(arrays):
    return edited(b"", lambda root: root.update(arrays))


def by_layer(groups):
    def write(root):
        root.attrs["layer_names"] = list(groups)
        for layer, arrays in groups.items():
            group = root.create_group(layer)
            group.attrs["weight_names"] = list(arrays)
            group.update(arrays)

    return edited(b"", write)


def keras_parts():
    weights = by_path({"layers/dense/vars/0": A, "layers/dense_1/vars/0": B, "optimizer/vars/0": 7})
    return {"metadata.json": b'{"keras_version": "3.16.0"}', "config.json": architecture(), "model.weights.h5": weights}


def check(model, expected=X @ A @ B):
    for each in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(*each.predict(X).values(), expected)


@pytest.mark.parametrize("name", ["m.h5", "M.HDF5", "m.keras", "m.pb", "m"])
@pytest.mark.parametrize(
    "make",
    [
        whole_h5,
        lambda: gzip.compress(whole_h5()),
        lambda: zipped(keras_parts()),
        lambda: zipped(keras_parts(), zipfile.ZIP_DEFLATED),
        lambda: zipped({"keras_model.h5": whole_h5(), "labels.txt": b"0 cat\n"}),
        lambda: zipped({"top/m.keras": zipped(keras_parts()), "top/labels.txt": b""}, zipfile.ZIP_DEFLATED),
        lambda: zipped({"model.json": architecture(), "weights.h5": keras_parts()["model.weights.h5"]}),
    ],
)
def test_content_tells_the_container(tmp_path, name, make):
    check(tailrace.load(write_files(tmp_path, {name: make()}) / name))


def test_bytes_and_folders(tmp_path):
    for source in (whole_h5(), zipped(keras_parts()), keras_parts(), write_files(tmp_path, keras_parts())):
        check(tailrace.load(source))
    check(tailrace.load({"config.json": b"{}", "m.h5": whole_h5(), "w.h5": keras_parts()["model.weights.h5"]}))


WEIGHTS = {
    "by name": lambda: {"w.h5": by_layer({"b": {"k": B}, "a": {"k": A}})},
    "by position": lambda: {"w.h5": by_layer({"b": {"k": A}, "none": {}, "c": {"k": B}})},
    "random state": lambda: {"w.h5": by_layer({"a": {"k": A}, "b": {"k": B}, "x": {"x/StateVar:0": [1, 2, 3]}})},
    "whole": lambda: {"w.h5": whole_h5()},
    "packed": lambda: {"w.keras": zipped(keras_parts())},
    "early": lambda: {
        "w.h5": by_path(
            {"_layer_checkpoint_dependencies\\dense/vars/0": A, "_layer_checkpoint_dependencies\\dense_2/vars/0": B}
        )
    },
    "shards": lambda: {
        "w.weights.json": b'{"weight_map": {"/layers/dense/vars": "0.h5", "/layers/dense_1/vars": ["1.h5"]}}',
        "0.h5": by_path({"layers/dense/vars/0": A}),
        "1.h5": by_path({"layers/dense_1/vars/0": B}),
    },
}


@pytest.mark.parametrize("kind", WEIGHTS)
def test_an_architecture_with_its_weights(tmp_path, kind):
    files = WEIGHTS[kind]()
    folder = write_files(tmp_path / "weights", files)
    path = write_files(tmp_path, {"net.txt": b"\xef\xbb\xbf" + architecture()}) / "net.txt"
    for checkpoint in (files, folder, folder / next(iter(files))):
        check(tailrace.load(path, checkpoint=checkpoint))


def test_json_as_people_save_it():
    text = architecture().decode()
    for data in (text.encode("utf-16"), json.dumps(text).encode(), f"\r\n{text}\r\n".encode()):
        check(tailrace.load(data, checkpoint=whole_h5()))


@pytest.mark.parametrize(("data", "message"), [(b"", "is empty"), (b'{"class_name": "Model",}', "not valid JSON")])
def test_a_broken_architecture_is_not_blamed_on_its_checkpoint(data, message):
    with pytest.raises(ModelFormatError, match=message):
        tailrace.load({"model.json": data}, checkpoint=whole_h5())


def test_a_checkpoint_replaces_a_models_own_weights():
    for source in (whole_h5(), zipped(keras_parts())):
        check(tailrace.load(source, checkpoint=by_layer({"a": {"k": B}, "b": {"k": B}})), X @ B @ B)


def test_a_quantised_tfjs_model_needs_no_h5py(monkeypatch):
    model, y = two_layers("2.15.0")
    quantization = {"dtype": "uint8", "scale": 0.5, "min": 0}
    listed = [{"name": f"{n}/kernel", "shape": [2, 2], "dtype": "float32", "quantization": quantization} for n in "ba"]
    stated = {"modelTopology": model.config(y), "weightsManifest": [{"paths": ["w.bin"], "weights": listed}]}
    h5 = whole_h5()
    monkeypatch.setitem(sys.modules, "h5py", None)
    check(tailrace.load({"net.json": json.dumps(stated).encode(), "w.bin": np.uint8([B * 2, A * 2]).tobytes()}))
    with pytest.raises(tailrace.TailraceError, match=r"m\.h5 needs the module h5py.*extra 'keras'"):
        tailrace.load({"m.h5": h5})


def nested(version):
    """`a`, and then a model of the same `a` and of `b`."""
    inner, y = two_layers(version)
    outer = KerasModel(version)
    first = outer.add("Dense", outer.input("x", (None, 2)), name="a", units=2, use_bias=False)
    last = outer.add("Functional", first, **{**inner.config(y)["config"], "name": "inner"})
    return json.dumps({**outer.config(last), "keras_version": version}).encode()


@pytest.mark.parametrize(("version", "place"), [("2.15.0", "dense"), ("3.16.0", "dense_1")])
def test_a_layer_that_two_models_share(version, place):
    weights = by_path({"layers/dense/vars/0": A, f"layers/functional/layers/{place}/vars/0": B})
    check(tailrace.load(nested(version), checkpoint=weights), X @ A @ A @ B)


@pytest.mark.parametrize("inner", [{"b/kernel:0": B, "a/kernel:0": A}, {"p/kernel:0": A, "q/kernel:0": B}])
def test_a_nested_model_goes_by_names_or_else_by_position(inner):
    check(tailrace.load(nested("2.15.0"), checkpoint=by_layer({"a": {"k": A}, "inner": inner})), X @ A @ A @ B)


def test_a_layer_that_a_sequential_has_twice():
    dense = {"class_name": "Dense", "config": {"name": "a", "units": 2, "use_bias": False}}
    config = {"class_name": "Sequential", "config": {"layers": [dense, dense], "build_input_shape": [None, 2]}}
    check(tailrace.load(json.dumps(config).encode(), checkpoint=by_layer({"a": {"k": A}})), X @ A @ A)


def test_theanos_kernels_are_mirrored():
    model = KerasModel("2.1.0")
    kernel = np.float32([1, 10]).reshape(2, 1, 1)
    y = model.add(
        "Conv1D", model.input("x", (None, 2, 1)), filters=1, kernel_size=[2], use_bias=False, weights=[kernel]
    )
    data = edited(model.h5(y), lambda root: root.attrs.update(backend="theano"))
    assert next(iter(tailrace.load(data).predict(X[..., None]).values())).item() == 12


def test_a_model_on_dask():
    arrays = pytest.importorskip("dask.array")
    from tailrace import distributed

    model = tailrace.load(architecture(), checkpoint=zipped(keras_parts()))
    results = distributed.predict(model, arrays.from_array(A, chunks=1))
    np.testing.assert_array_equal(results["b"].compute(scheduler="sync"), A @ A @ B)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: by_layer({"a": {"k": A}, "b": {"k": B[:1]}}), r"'b' needs a kernel of \[2, 2\], but \[1, 2\]"),
        (lambda: by_layer({"a": {"k": A}, "b": {"k": B, "bias": X[0]}}), "'b' needs 1 weights, but 2"),
        (lambda: by_layer({"a": {"k": A}}), "none is for the layer 'b'"),
        (lambda: by_layer({"a": {"k": A}, "b": {"k": B}, "c": {"k": B}}), "no layer 'c'"),
        (lambda: by_layer({"a": {"k": A}, "b": {"k": A.astype("S3")}}), "'b' needs a kernel of float32"),
        (lambda: by_path({"layers/dense/vars/0": A}), "'b' needs 1 weights, but 0"),
        (lambda: by_path({f"layers/dense{n}/vars/0": A for n in ("", "_1", "_2")}), "layers/dense_2"),
    ],
)
def test_weights_that_do_not_fit(make, message):
    with pytest.raises(ModelFormatError, match=rf"w\.h5 do not fit net\.json: .*{message}.*: use the weights"):
        tailrace.load({"net.json": architecture()}, checkpoint={"w.h5": make()})


def with_attribute(name, value):
    return edited(whole_h5(), lambda root: root.attrs.update({name: value}))


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("w.h5", lambda: keras_parts()["model.weights.h5"], "holds no architecture.*checkpoint="),
        ("net.json", architecture, "only an architecture, and the layer 'a' needs weights"),
        ("m.h5", lambda: whole_h5()[:-20], "cut short.*download or save it again"),
        ("m.keras", lambda: zipped(keras_parts())[:-40], "cut short.*download or save it again"),
        ("m.h5", lambda: with_attribute("model_config", "[" * 100_000), "model_config is not valid"),
        ("m.h5", lambda: with_attribute("model_config", '{"class_name": "Model", "config": 1}'), "cannot be read"),
        ("m.h5", lambda: with_attribute("keras_version", "1.2.2"), "written by Keras '1.2.2'"),
        ("m.h5", lambda: edited(whole_h5(), lambda root: root.pop(FIRST)), "a/a/0' is missing"),
    ],
)
def test_incomplete_files(name, make, message):
    with pytest.raises(ModelFormatError, match=f"{name}.*{message}"):
        tailrace.load({name: make()})


@pytest.mark.parametrize(("position", "message"), [(-1, "not a layer, a call and an output"), (1, "malformed")])
def test_an_output_that_a_layer_lacks(position, message):
    model, y = two_layers()
    with pytest.raises(ModelFormatError, match=message):
        model.load(y[position])


def with_first(make):
    def edit(root):
        del root[FIRST]
        make(root)

    return edited(whole_h5(), edit)


def virtual(root):
    layout = h5py.VirtualLayout((2, 2), "f4")
    layout[:] = h5py.VirtualSource("absent.h5", "w", (2, 2))
    root.create_virtual_dataset(FIRST, layout)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda root: root.update({FIRST: h5py.ExternalLink("absent.h5", "w")}), "an external link"),
        (lambda root: root.update({FIRST: h5py.SoftLink(f"/{FIRST}")}), "a soft link"),
        (lambda root: root.update({FIRST: root["model_weights"]}), "a second link"),
        (lambda root: root.create_group(FIRST + "/g" * 300), "groups more than 256 deep"),
        (lambda root: root.create_dataset(FIRST, (2, 2), "f4", external="absent.bin"), "external storage"),
        (
            lambda root: root.create_dataset(FIRST, (2, 2), "f4", compression=32001, allow_unknown_filter=True),
            "filter plug-in 32001",
        ),
        (lambda root: root.create_dataset(FIRST, (1 << 30,), "f4"), "declares 4,294,967,296 bytes"),
    ],
)
def test_hdf5_that_keras_never_writes(make, message):
    with pytest.raises(ModelFormatError, match=rf"m\.h5: .*{message}"):
        tailrace.load({"m.h5": with_first(make)})


def test_a_virtual_dataset(tmp_path):
    path = write_files(tmp_path, {"m.h5": whole_h5()}) / "m.h5"
    with h5py.File(path, "r+") as root:
        del root[FIRST]
        virtual(root)
    with pytest.raises(ModelFormatError, match="virtual dataset"):
        tailrace.load(path)


@pytest.mark.parametrize("compression", ["gzip", "lzf"])
def test_built_in_filters(compression):
    options = {"compression": compression, "shuffle": True, "fletcher32": True}
    check(tailrace.load(with_first(lambda root: root.create_dataset(FIRST, data=A.astype(">f8"), **options))))


def test_declared_sizes_count_against_the_limit():
    data = with_first(lambda root: root.create_dataset(FIRST, (1 << 20,), "f4", compression="gzip"))
    with pytest.raises(LimitError, match=r"a/a/0' brings the weights to 4,194,304 bytes"):
        tailrace.load(data, limits=Limits(max_bytes=1 << 20))
