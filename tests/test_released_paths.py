"""What a program or a pickle names by its path in an earlier release is still there."""

import pickle
from importlib import import_module

import pytest

import tailrace
from tailrace._moved import MODULES

HOMES = {
    "_core.containers": "TensorArray TensorList",
    "_core.context": "ExecutionContext",
    "_core.hash_table": "HashTable",
    "_core.ragged": "ragged_gather",
    "_core.resources": "ResourceManager",
    "_core.slice_set": "TensorSlice TensorSliceSet",
    "dtypes": "TensorSpec",
    "errors": "CancelledError InvalidArgumentError LimitError ModelFormatError TailraceError UnsupportedOpError",
    "formats.checkpoint.reader": "Checkpoint open_checkpoint",
    "limits": "Limits",
    "model": "Model load",
    "profiling": "Profile StepProfile",
    "registry": "OpNode deregister_op get_registered_op register_op",
    "signature": "Signature",
}


@pytest.mark.parametrize(("module", "name"), [(module, name) for module in HOMES for name in HOMES[module].split()])
def test_a_pickle_finds_a_public_name_at_its_first_path(module, name):
    assert pickle.loads(f"ctailrace.{module}\n{name}\n.".encode()) is getattr(tailrace, name)


@pytest.mark.parametrize("old", MODULES)
def test_a_moved_module_is_the_same_under_both_paths(old):
    module = import_module(f"tailrace.{old}")
    assert module is import_module(f"tailrace.{MODULES[old]}")
    assert module.__spec__.name == f"tailrace.{MODULES[old]}"
