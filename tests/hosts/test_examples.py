import os
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import tailrace
from asgi import ask
from graphs import Graph

EXAMPLES = Path(__file__).parents[2] / "examples"
IMAGES, LABELS = (EXAMPLES / "digits" / name for name in ("images.npy", "labels.npy"))


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(not sysconfig.get_config_var("Py_ENABLE_SHARED"), reason="this Python has no shared library")
def test_the_c_program(tmp_path):
    config = sysconfig.get_config_vars()
    flags = [f"-I{config['INCLUDEPY']}", f"-L{config['LIBDIR']}", f"-Wl,-rpath,{config['LIBDIR']}"]
    source, host = EXAMPLES / "c_host", tmp_path / "host"
    run(*shlex.split(config["CC"]), source / "host.c", *flags, f"-lpython{config['LDVERSION']}", "-o", host)
    path = os.pathsep.join([str(Path(tailrace.__file__).parents[1]), *sys.path])
    printed = run(host, source / "model.pbtxt", env={**os.environ, "PYTHONPATH": path, "PYTHONHOME": sys.base_prefix})
    assert printed == "Cube reads the host's own array\n2\n10\n30\n68\n"


def test_every_released_cimport_compiles(tmp_path):
    shutil.copy(EXAMPLES / "cython_host" / "setup.py", tmp_path)
    shutil.copy(EXAMPLES.parent / "tests" / "stored" / "cimports.pyx", tmp_path / "bags.pyx")
    run(sys.executable, "setup.py", "build_ext", "--inplace", cwd=tmp_path)
    assert run(sys.executable, "-c", "import bags; print(bags.__name__)", cwd=tmp_path) == "bags\n"


@pytest.mark.parametrize("paths", ["current", "released"])
def test_the_cython_extension(tmp_path, monkeypatch, paths):
    shutil.copytree(EXAMPLES / "cython_host", tmp_path, dirs_exist_ok=True)
    if paths == "released":
        source = tmp_path / "bags.pyx"
        source.write_text(source.read_text().replace("_core.parts.", "_core.").replace("_core.runtime.", "_core."))
    run(sys.executable, "setup.py", "build_ext", "--inplace", cwd=tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "bags", raising=False)
    import bags

    table, matrix = tailrace.HashTable("int64", "int64"), tailrace.TensorSliceSet([2, 3])
    table.insert([7], [1])
    assert bags.find(table, np.array([7, 8]), -1).tolist() == [1, -1]
    picked = bags.pick(np.array([0, 1, 3]), np.array([4, 5, 6]), np.array([1, 0]))
    assert [part.tolist() for part in picked] == [[0, 2, 3], [5, 6, 4]]
    with pytest.raises(tailrace.InvalidArgumentError):
        bags.pick(np.array([0, 1, 3]), np.array([4, 5, 6]), np.array([2]))
    matrix.register("1,1:0,1", "left", np.float32([1]))
    matrix.register("1,1:1,2", "right", np.float32([2, 3]))
    assert (bags.row(matrix, 0), bags.row(matrix, 1).tolist()) == (None, [1, 2, 3])


def cubed(op):
    g = Graph()
    node = g.Cube([1.0, 2.0])
    return g.load(ops={"Cube": op}).execute({}, node).tolist()


def test_an_op_in_cython(tmp_path, monkeypatch):
    shutil.copy(EXAMPLES / "native_ops" / "cython_ops.pyx", tmp_path)
    script = (EXAMPLES / "cython_host" / "setup.py").read_text()
    (tmp_path / "setup.py").write_text(script.replace("bags", "cython_ops"))
    run(sys.executable, "setup.py", "build_ext", "--inplace", cwd=tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    import cython_ops

    assert cubed(cython_ops.CUBE) == [1, 8]


def test_an_op_in_numba():
    pytest.importorskip("numba")
    assert cubed(runpy.run_path(EXAMPLES / "native_ops" / "numba_ops.py")["CUBE"]) == [1, 8]


def test_the_web_service():
    app = runpy.run_path(EXAMPLES / "web_service" / "service.py")["app"]
    status, answer = ask(app, "/ml/v1/models/digits:predict", {"instances": np.load(IMAGES).tolist()})
    assert (status, [row["digit"] for row in answer["predictions"]]) == (200, np.load(LABELS).tolist())
    status, refusal = ask(app, "/ml/v1/models/digits:predict", {"instances": [1]})
    assert status == 400 and "float32[?, 8, 8]" in refusal["error"]
    assert ask(app, "/health") == (200, "ok")


def test_the_frozen_app(tmp_path):
    options = ["--add-data", f"{EXAMPLES / 'digits' / 'model'}{os.pathsep}model", "--log-level", "WARN"]
    # The test environment has every extra, which the app does not need.
    options += [f"--exclude-module={name}" for name in ("dask", "pandas", "pyarrow", "setuptools", "Cython", "tkinter")]
    run(sys.executable, "-m", "PyInstaller", *options, EXAMPLES / "frozen_app" / "app.py", cwd=tmp_path)
    bare = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    assert run(tmp_path / "dist" / "app" / "app", IMAGES, env=bare).split() == [*map(str, np.load(LABELS))]
