"""Builds every module in pyx/ into one library, for the package tailrace._core. The metadata is in pyproject.toml."""

import compileall
import functools
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path("pyx")
SIMD = SOURCES / "kernels" / "simd"
MODULES = sorted(SOURCES.rglob("*.pyx"))
PLATFORM = SOURCES / "runtime" / "platform.h"
INSTRUCTION_SETS = ("generic", "avx2", "avx512", "neon")

# A host's `cimport` of these released paths goes on working.
ONCE_AT_THE_TOP = {
    "parts": "containers context hash_table ragged resources sequence slice_set table",
    "runtime": "arena boundary cpu executor fingerprint kernel platform recorder tensor threads watch",
}
MOVED_KERNELS = {
    "kernels/broadcast": "kernels.math.broadcast",
    "kernels/sparse/__init__": "kernels.sparse.tensors",
    "kernels/text/__init__": "kernels.text.spans",
    "kernels/window": "kernels.nn.window",
}

# TAILRACE_CHECKED=1 turns on Cython's bounds checks, AddressSanitizer and UndefinedBehaviorSanitizer.
CHECKED = os.environ.get("TAILRACE_CHECKED") == "1"
SANITIZERS = [
    "-O1",
    "-g1",
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=undefined",
    "-fno-sanitize=pointer-overflow",
]
# Kernels say where they fuse a multiply and an add, so that a result never depends on the compiler.
COMPILER_FLAGS = ["-O2", "-ftree-vectorize", "-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-fno-strict-aliasing"]
COMPILER_FLAGS += ["-fvisibility=hidden", "-Werror=implicit-function-declaration"]  # or it fails at import
GENERATED = Path("build", "checked" if CHECKED else "release")
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "binding": False,
}
MACROS = [
    ("NPY_TARGET_VERSION", "NPY_1_23_API_VERSION"),  # NumPy 2.2 and older would hide PyDataMem_SetHandler
    ("NPY_NO_DEPRECATED_API", "NPY_1_23_API_VERSION"),
    ("CYTHON_CLINE_IN_TRACEBACK", "0"),
    # These inline shortcuts for Python objects cost a twentieth of the library's size, and no kernel runs them.
    *((f"CYTHON_{name}", "0") for name in ("USE_DICT_VERSIONS", "USE_PYLONG_INTERNALS", "UNPACK_METHODS")),
]


def write_if_changed(path: Path, text: str) -> None:
    """An untouched file keeps its time stamp, which keeps rebuilds incremental."""
    if not path.exists() or path.read_text("utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")


def stage_declarations(root: Path) -> Path:
    """Lay the .pxd files out as the package they describe, where `cimport tailrace._core...` finds them."""
    core = root / "tailrace" / "_core"
    write_if_changed(root / "tailrace" / "__init__.pxd", "")
    for path in SOURCES.rglob("*.pxd"):
        relative = path.relative_to(SOURCES)
        write_if_changed(core / relative, path.read_text("utf-8"))
        for package in relative.parents:
            write_if_changed(core / package / "__init__.pxd", "")
    return root


def stage_for_hosts(root: Path) -> None:
    """Also the headers that the declarations need, and the paths that earlier releases had."""
    core = stage_declarations(root) / "tailrace" / "_core"
    write_if_changed(root / "runtime" / "platform.h", PLATFORM.read_text("utf-8"))
    write_if_changed(root / "kernels" / "simd" / "isa.h", (SIMD / "isa.h").read_text("utf-8"))
    write_if_changed(root / "tailrace_op.h", (SOURCES / "tailrace_op.h").read_text("utf-8"))
    moved = [(name, f"{folder}.{name}") for folder, names in ONCE_AT_THE_TOP.items() for name in names.split()]
    for old, new in [*moved, *MOVED_KERNELS.items()]:
        write_if_changed(core / f"{old}.pxd", f"from tailrace._core.{new} cimport *\n")


def module_name(module: Path) -> str:
    return ".".join(("tailrace", "_core", *module.relative_to(SOURCES).with_suffix("").parts))


def init_function(module: Path) -> str:
    """Cython's own name for it has only the module's last name, which two modules may share."""
    return "init_" + module_name(module).replace(".", "_")


def translate(workers: int) -> list[Path]:
    """The C file of each module."""
    translated = cythonize(
        [Extension(module_name(module), [module.as_posix()]) for module in MODULES],
        build_dir=str(GENERATED),
        include_path=[str(stage_declarations(GENERATED / "include"))],
        compiler_directives=DIRECTIVES,
        nthreads=workers,
        quiet=True,
    )
    return [Path(each.sources[0]) for each in translated]


def simd_units() -> list[Path]:
    """One translation unit for each family of micro-kernels and each instruction set."""
    units = []
    for family in sorted(SIMD.glob("*.c")):
        for isa in INSTRUCTION_SETS:
            unit = GENERATED / "simd" / f"{family.stem}_{isa}.c"
            source = f'#define TR_BUILD_{isa.upper()}\n#define TR_SOURCE "{family.name}"\n#include "simd/unit.h"\n'
            write_if_changed(unit, source)
            units.append(unit)
    return units


@functools.cache
def included_files(path: Path) -> frozenset[Path]:
    names = re.findall(r'^#(?:include|define TR_SOURCE) "(.+)"', path.read_text("utf-8"), re.MULTILINE)
    candidates = [folder / name for name in set(names) for folder in (SOURCES, SIMD.parent, SIMD)]
    return frozenset([path]).union(*(included_files(each) for each in candidates if each.exists()))


class BuildCore(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def run(self) -> None:
        if self.inplace or self.editable_mode:
            # pip gives an editable install a temporary folder, from which no later build could start.
            self.build_lib = str(GENERATED / "lib")
            self.build_temp = str(GENERATED / sys.implementation.cache_tag)
            compileall.compile_dir("pkg", quiet=1)  # as pip does for other installs; it halves the time to import
        stage_for_hosts(Path("pkg" if self.inplace or self.editable_mode else self.build_lib, "tailrace", "include"))
        super().run()

    def build_extension(self, library: Extension) -> None:
        if self.compiler.compiler_type != "msvc":
            library.extra_compile_args = COMPILER_FLAGS + (SANITIZERS if CHECKED else ["-g0"])
            library.extra_link_args = SANITIZERS if CHECKED else ["-s"] * (sys.platform == "linux")
        listing = GENERATED / "modules.h"
        write_if_changed(listing, "".join(f'MODULE("{module_name(m)}", {init_function(m)})\n' for m in MODULES))
        renames = [[(f"PyInit_{module.stem}", init_function(module))] for module in MODULES]
        jobs = [(unit, []) for unit in simd_units()] + list(zip(translate(int(self.parallel)), renames))
        with ThreadPoolExecutor(int(self.parallel)) as pool:
            library.extra_objects = list(pool.map(lambda job: self.compile(library, *job), jobs))
        library.depends = [str(listing), *library.extra_objects]
        super().build_extension(library)

    def compile(self, library: Extension, source: Path, macros: list) -> str:
        """setuptools would compile all of an extension's sources at each change, and one at a time."""
        (target,) = self.compiler.object_filenames([str(source)], output_dir=self.build_temp)
        changed = max(path.stat().st_mtime for path in included_files(source))
        if self.force or not os.path.exists(target) or os.path.getmtime(target) < changed:
            self.compiler.compile(
                [str(source)],
                output_dir=self.build_temp,
                macros=MACROS + macros,
                include_dirs=library.include_dirs,
                extra_postargs=library.extra_compile_args,
            )
        return target


if __name__ == "__main__":  # Cython's worker processes may import this file
    folders = [str(SOURCES), str(SIMD.parent), str(GENERATED), numpy.get_include()]
    library = Extension("tailrace._core.library", [(SOURCES / "library.c").as_posix()], include_dirs=folders)
    setup(ext_modules=[library], cmdclass={"build_ext": BuildCore})
