"""The op that a pass makes of a transposed convolution with a constant float32 filter."""

from collections import defaultdict
from itertools import product
from typing import Any

import numpy as np

from tailrace._core.kernels.nn.packed_weights import PackedWeights
from tailrace._core.kernels.nn.transposed import TransposedConvolution
from tailrace._core.runtime.cpu import instruction_set
from tailrace.dtypes import Array
from tailrace.formats.definitions import StoredTensor, read_tensor
from tailrace.ops.definition import native_op
from tailrace.ops.nn.layers import Layer
from tailrace.ops.nn.window import Window
from tailrace.runtime.environment import Environment
from tailrace.runtime.store import move_arranged

TRANSPOSED_LAYER = "_TransposedLayer"


def _taps_of_phases(size: int, stride: int, dilation: int) -> list[list[int]]:
    """Along one axis, the taps that reach the same outputs, from the last to the first."""
    phases = defaultdict(list)
    for tap in reversed(range(size)):
        phases[tap * dilation % stride].append(tap)
    return list(phases.values())


class _PackedPhases:
    """Each tap of the filter is in one phase, so together they are an exact form of it."""

    def __init__(self, shape: tuple[int, ...], window: Window) -> None:
        *sizes, outputs, inputs = self._shape = shape
        self.forms: dict[int, PackedWeights] = {}
        self._taps: dict[int, Any] = {}
        for taps in product(*map(_taps_of_phases, sizes, window.strides, window.dilations)):
            last = int(np.ravel_multi_index([along[0] for along in taps], sizes))
            phase = window._replace(sizes=tuple(map(len, taps)))
            self.forms[last] = PackedWeights(Layer(np.empty(0), phase, len(shape), (inputs,), (outputs,)), 1, 0)
            self._taps[last] = np.ix_(*taps)

    @property
    def nbytes(self) -> int:
        return sum(form.nbytes for form in self.forms.values())

    def fill(self, weights: Array) -> None:
        for last, form in self.forms.items():
            form.fill(weights.swapaxes(-1, -2)[self._taps[last]], None)

    def unpack(self) -> Array:
        weights = np.empty(self._shape, np.float32)
        *_, outputs, inputs = self._shape
        for last, form in self.forms.items():
            sizes = [along.size for along in self._taps[last]]
            weights.swapaxes(-1, -2)[self._taps[last]] = form.unpack().reshape(*sizes, inputs, outputs)
        return weights


@native_op(TRANSPOSED_LAYER, inputs=2, outputs="float32")
def transposed_layer(
    *, weights: Array | StoredTensor, window: Window, environment: Environment
) -> TransposedConvolution:
    """Its inputs are the output's sizes and the images. `weights` must have the window's axes and two more."""
    shape: Any = weights.spec.shape if isinstance(weights, StoredTensor) else weights.shape

    def fill(phases: _PackedPhases) -> None:
        phases.fill(read_tensor(weights))
        if isinstance(weights, StoredTensor):
            move_arranged(weights, range(len(shape)), phases.unpack)

    recipe = (TRANSPOSED_LAYER, weights, window.strides, window.dilations, instruction_set())
    phases = environment.store.packed(recipe, _PackedPhases(shape, window), fill)
    return TransposedConvolution(window, shape, phases)
