import numpy as np
import pytest

from tailrace._core.runtime.cpu import available_instruction_sets


@pytest.fixture(params=available_instruction_sets())
def isa(request, monkeypatch):
    """Runs a test once for each instruction set that this machine has."""
    monkeypatch.setenv("TAILRACE_ISA", request.param)
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
