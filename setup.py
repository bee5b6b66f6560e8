"""Builds every module in pyx/ into the package tailrace._core. The metadata is in pyproject.toml."""

import compileall
import os
import re
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path("pyx")
SIMD = SOURCES / "kernels" / "simd"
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
    moved = [(name, f"{folder}.{name}") for folder, names in ONCE_AT_THE_TOP.items() for name in names.split()]
    for old, new in [*moved, *MOVED_KERNELS.items()]:
        write_if_changed(core / f"{old}.pxd", f"from tailrace._core.{new} cimport *\n")


def simd_sources(module: Path) -> list[str]:
    """One translation unit for each instruction set, for every simd/NAME.h that the module declares."""
    text = "".join(p.read_text("utf-8") for p in (module, module.with_suffix(".pxd")) if p.exists())
    units = []
    for family in sorted(set(re.findall(r'cdef extern from "simd/(\w+)\.h"', text))):
        for isa in INSTRUCTION_SETS if (SIMD / f"{family}.c").exists() else ():
            unit = GENERATED / "simd" / module.relative_to(SOURCES).with_suffix("") / f"{family}_{isa}.c"
            source = f'#define TR_BUILD_{isa.upper()}\n#define TR_SOURCE "{family}.c"\n#include "simd/unit.h"\n'
            write_if_changed(unit, source)
            units.append(unit.as_posix())
    return units


def included_files(path: Path) -> set[Path]:
    names = re.findall(r'#include "(\w+\.h)"', path.read_text("utf-8"))
    return {path}.union(*(included_files(path.with_name(name)) for name in names if path.with_name(name).exists()))


def extension(module: Path) -> Extension:
    units = simd_sources(module)
    families = {SIMD / (Path(unit).stem.rpartition("_")[0] + ".c") for unit in units}
    headers = set().union(*map(included_files, [*families, SIMD / "unit.h"] if families else []))
    return Extension(
        ".".join(("tailrace", "_core", *module.relative_to(SOURCES).with_suffix("").parts)),
        [module.as_posix(), *units],
        depends=sorted(path.as_posix() for path in headers | {PLATFORM}),
        include_dirs=[str(SOURCES), str(SIMD.parent), numpy.get_include()],
        define_macros=MACROS,
    )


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

    def build_extensions(self) -> None:
        translated = cythonize(
            self.extensions,
            build_dir=str(GENERATED),
            include_path=[str(stage_declarations(GENERATED / "include"))],
            compiler_directives=DIRECTIVES,
            nthreads=int(self.parallel),
            quiet=True,
        )
        for module, done in zip(self.extensions, translated):
            module.sources, module.depends = done.sources, done.depends
            if self.compiler.compiler_type != "msvc":
                # Kernels say where they fuse a multiply and an add, so that a result never depends on the compiler.
                module.extra_compile_args = ["-O2", "-ftree-vectorize", "-ffp-contract=off", "-fno-math-errno"]
                module.extra_compile_args += ["-fwrapv", "-fno-strict-aliasing", *(SANITIZERS if CHECKED else ["-g0"])]
                module.extra_compile_args += ["-Werror=implicit-function-declaration"]  # or it fails at import
                module.extra_link_args = SANITIZERS if CHECKED else ["-s"] * (sys.platform == "linux")
        super().build_extensions()


if __name__ == "__main__":  # Cython's worker processes may import this file
    modules = [extension(module) for module in sorted(SOURCES.rglob("*.pyx"))]
    setup(ext_modules=modules, cmdclass={"build_ext": BuildCore})
