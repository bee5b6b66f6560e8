"""Trials of the Keras readers and of archives: a conformance case, damaged in its bytes, its config or its datasets."""

import io
import tarfile
import zipfile

import h5py
import numpy as np
from files import damaged, damaged_json, files_around
from nodes import LIMITS, read_cases

import tailrace

ARRAYS = [np.zeros(0), np.float32(1), np.ones((1, 1), "i1"), np.array([b"x"]), np.ones(2, "f4,f4"), h5py.Empty("f4")]


def read_seeds(folder):
    cases, found = read_cases(folder, "keras")
    seeds = []
    for case, path in found:
        if "files" in case["model"]:
            files = files_around(cases.locate(case["model"], path))
            if weights := case.get("load", {}).get("checkpoint"):
                files |= files_around(cases.locate(weights, path))
            seeds.append((case["id"], files, [cases.decode(each) for each in case["runs"][0]["feeds"].values()]))
    return seeds


def packed(files, kind):
    data = io.BytesIO()
    if kind in ("w", "w:gz"):
        with tarfile.open(fileobj=data, mode=kind) as archive:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    else:
        with zipfile.ZipFile(data, "w") as archive:
            for name, content in files.items():
                archive.writestr(zipfile.ZipInfo(name), content, kind)
    return data.getvalue()


def damaged_hdf5(chance, data):
    """A sound HDF5 file with a wrong config, attribute or dataset."""
    file = io.BytesIO(data)
    with h5py.File(file, "r+") as root:
        paths = []
        root.visit(paths.append)
        path = chance.choice(paths or ["/"])
        config = root.attrs.get("model_config")
        if config is not None and chance.random() < 0.7:
            root.attrs["model_config"] = damaged_json(chance, config).decode()
        elif not paths or chance.random() < 0.3:
            attributes = root[chance.choice([path, "/"])].attrs
            attributes[chance.choice([*attributes, "layer_names"])] = chance.choice(ARRAYS)
        else:
            del root[path]
            if chance.random() < 0.8:
                root[path] = chance.choice(ARRAYS)
    return file.getvalue()


def with_damage(chance, files):
    name = chance.choice([*files])
    data = files[name]
    if name.endswith(".keras") and chance.random() < 0.9:  # behind the checksums
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {each: archive.read(each) for each in archive.namelist()}
        data = packed(with_damage(chance, members), zipfile.ZIP_STORED)
    elif name.endswith(".h5") and chance.random() < 0.7:
        data = damaged_hdf5(chance, data)
    else:
        data = damaged(chance, name, data)
    return {**files, name: data}


def trial(chance, seeds, show=lambda *_: None):
    title, files, feeds = chance.choice(seeds)
    if chance.random() < 0.15:
        archive = packed(files, chance.choice(["w", "w:gz", zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]))
        source = damaged(chance, "archive", archive)
    else:
        source = with_damage(chance, files)
    show(title)
    with tailrace.load(source, limits=LIMITS) as model:
        repr(model)
        dict(model.weights)
        model.predict(dict(zip(model.inputs, feeds)))
