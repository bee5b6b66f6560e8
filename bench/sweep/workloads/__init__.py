"""Each module has the workloads of some families, as public generators. One should take TensorFlow 0.2 to 5 ms."""

from collections.abc import Iterator
from importlib import import_module
from inspect import getmembers, isgeneratorfunction
from pkgutil import iter_modules

from bench.sweep.nodes import Node


def all_workloads() -> Iterator[Node]:
    for module in iter_modules(__path__):
        for _, generate in getmembers(import_module(f"{__name__}.{module.name}"), isgeneratorfunction):
            yield from generate()
