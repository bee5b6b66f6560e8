"""cuDNN's recurrent networks, as loops of plain ops.

The parameters are one vector. For each layer and direction it has the gates' input matrices, their recurrent ones and
the projection, each as [outputs, inputs]. Two biases for each gate follow, in the same order. Sizes are worked out in
the graph, so they fold with constant parameters, and the matrices are then packed like any others.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, FlowBuilder, Value, counted_loop, integers, require, size_along
from tailrace.ops.definition import composite_op, op
from tailrace.ops.numeric import scalar_integer

_GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}
_DIRECTIONS = {"unidirectional": 1, "bidirectional": 2}
_OUTPUTS = "output:T output_h:T output_c:T reserve_space:T"
_MOST_UNROLLED_LAYERS = 64

Number = Value | int


def _counts(rnn_mode: str, direction: str, input_mode: str) -> tuple[int, int]:
    """Of gates and of directions."""
    if rnn_mode not in _GATES or direction not in _DIRECTIONS or input_mode not in ("linear_input", "auto_select"):
        raise InvalidArgumentError(f"a {direction!r} {rnn_mode!r} with {input_mode!r} is not supported")
    return _GATES[rnn_mode], _DIRECTIONS[direction]


class _Network:
    """Its inputs and states have the time, or the layer, as their first axis."""

    def __init__(
        self, build: FlowBuilder, mode: str, counts: tuple[int, int], projects: bool, inputs: Sequence[Value]
    ) -> None:
        self.build, self.mode, self.projects = build, mode, projects
        self.gates, self.directions = counts
        self.h, self.c, self.parameters, *lengths = inputs
        self.lengths = lengths[0] if lengths else None
        self.width = size_along(build, self.h, 2)
        self.units = size_along(build, self.c, 2) if projects else self.width
        self.rows = self.fold("Mul", self.gates, self.units)
        self.recurrent_size = self.fold("Mul", self.gates + projects, self.units, self.width)
        self.later_width = self.fold("Mul", self.directions, self.width)
        self.later_size = self.fold("AddV2", self.fold("Mul", self.rows, self.later_width), self.recurrent_size)
        cells, total = size_along(build, self.h, 0), build("Size", self.parameters)
        self.layers = self.fold("FloorDiv", cells, self.directions)
        self.first_bias = self.fold("Sub", total, self.fold("Mul", cells, 2, self.rows))
        later = self.fold("Mul", self.fold("Sub", cells, self.directions), self.later_size)
        self.first_size = self.fold("FloorDiv", self.fold("Sub", self.first_bias, later), self.directions)

    def number(self, number: Number) -> Value:
        return integers(self.build, number) if isinstance(number, int) else number

    def fold(self, op: str, *numbers: Number) -> Value:
        return reduce(lambda a, b: self.build(op, a, b), map(self.number, numbers))

    def vector(self, *numbers: Number) -> Value:
        return self.build("Pack", *map(self.number, numbers))

    def part(self, start: Value, size: Value, *shape: Number) -> Value:
        flat = self.build("Slice", self.parameters, self.vector(start), self.vector(size))
        return self.build("Reshape", flat, self.vector(*shape))

    def weights(self, cell: Value) -> list[Value]:
        """The input matrix and its bias, the recurrent one and its bias, and any projection."""
        fold, rows = self.fold, self.rows
        firsts = fold("Minimum", cell, self.directions)
        start = fold(
            "AddV2", fold("Mul", firsts, self.first_size), fold("Mul", fold("Sub", cell, firsts), self.later_size)
        )
        size = self.build("SelectV2", fold("Less", cell, self.directions), self.first_size, self.later_size)
        input_size, hidden_size = fold("Sub", size, self.recurrent_size), fold("Mul", rows, self.width)
        bias = fold("AddV2", self.first_bias, fold("Mul", cell, 2, rows))
        parts = [
            self.part(start, input_size, rows, -1),
            self.part(bias, rows, -1),
            self.part(fold("AddV2", start, input_size), hidden_size, rows, -1),
            self.part(fold("AddV2", bias, rows), rows, -1),
        ]
        if self.projects:
            start = fold("AddV2", start, input_size, hidden_size)
            parts.append(self.part(start, fold("Mul", self.width, self.units), self.width, -1))
        return parts

    def step(self, x: Value, states: Sequence[Value], matrix: Value, bias: Value, *projection: Value) -> list[Value]:
        build, h = self.build, states[0]

        def split(summed: Value) -> Sequence[Value]:
            return build.add("Split", self.number(1), summed, num_split=self.gates, T=x.dtype)

        recurred = build("BiasAdd", build("MatMul", h, matrix, transpose_b=True), bias)
        if self.mode == "gru":
            (x_reset, x_update, x_new), (h_reset, h_update, h_new) = split(x), split(recurred)
            reset = build("Sigmoid", build("AddV2", x_reset, h_reset))
            update = build("Sigmoid", build("AddV2", x_update, h_update))
            new = build("Tanh", build("AddV2", x_new, build("Mul", reset, h_new)))
            return [build("AddV2", new, build("Mul", update, build("Sub", h, new)))]
        summed = build("AddV2", recurred, x)
        if self.mode != "lstm":
            return [build("Tanh" if self.mode == "rnn_tanh" else "Relu", summed)]
        enter, keep, new, show = split(summed)
        kept = build("Mul", build("Sigmoid", keep), states[1])
        c = build("AddV2", kept, build("Mul", build("Sigmoid", enter), build("Tanh", new)))
        h = build("Mul", build("Sigmoid", show), build("Tanh", c))
        return [build("MatMul", h, *projection, transpose_b=True) if projection else h, c]

    def reverse(self, x: Value) -> Value:
        if self.lengths is None:
            return self.build("ReverseV2", x, self.vector(0))
        return self.build("ReverseSequence", x, self.lengths, seq_dim=0, batch_dim=1)

    def scan(self, x: Value, cell: Value) -> list[Value]:
        """One direction of one layer: its outputs, and its last states with a first axis of 1."""
        build, zero, any_shape, typed = self.build, self.number(0), self.number(-1), {"element_dtype": x.dtype}
        matrix, bias, *recurrent = self.weights(cell)
        steps, batch = size_along(build, x, 0), size_along(build, x, 1)
        flat = build("Reshape", x, self.vector(self.fold("Mul", steps, batch), size_along(build, x, 2)))
        products = build("BiasAdd", build("MatMul", flat, matrix, transpose_b=True), bias)
        products = build("Reshape", products, self.vector(steps, batch, self.rows))
        listed = build("TensorListFromTensor", products, any_shape, **typed)
        ends = None if self.lengths is None else build("ExpandDims", self.lengths, self.number(1))

        def body(time: Value, outputs: Value, *states: Value) -> list[Value]:
            new = self.step(build("TensorListGetItem", listed, time, any_shape, **typed), states, *recurrent)
            output = new[0]
            if ends is not None:
                live = build("Less", time, ends)
                output = build("SelectV2", live, output, integers(build, 0, x.dtype), T=x.dtype)
                new = [build("SelectV2", live, now, before, T=x.dtype) for now, before in zip(new, states)]
            return [build("TensorListSetItem", outputs, time, output), *new]

        shape = self.vector(batch, self.width)
        starts = [build("GatherV2", state, cell, zero) for state in (self.h, self.c)[: 1 + (self.mode == "lstm")]]
        outputs, *states = counted_loop(
            build, steps, body, [build("TensorListReserve", shape, steps, **typed), *starts]
        )
        return [build("TensorListStack", outputs, shape, **typed), *(build("ExpandDims", s, zero) for s in states)]

    def layer(self, index: Number, x: Value, *finished: Value) -> list[Value]:
        """The layer's output, and the last states of all layers up to it."""
        cell = self.fold("Mul", index, self.directions)
        y, *states = self.scan(x, cell)
        parts = [finished, states]
        if self.directions == 2:
            backward, *states = self.scan(self.reverse(x), self.fold("AddV2", cell, 1))
            y = self.build("ConcatV2", y, self.reverse(backward), self.number(2))
            parts.append(states)
        return [y, *(self.build("ConcatV2", *each, self.number(0)) for each in zip(*parts))]

    def run(self, x: Value, cells: int | None) -> Sequence[Value]:
        nothing = (self.vector(0, 0, 0), self.vector(0, -1, -1))
        results = [
            x,
            *(self.build("Slice", state, *nothing) for state in (self.h, self.c)[: 1 + (self.mode == "lstm")]),
        ]
        if cells is None or cells > _MOST_UNROLLED_LAYERS * self.directions:
            return counted_loop(self.build, self.layers, self.layer, results)
        if not cells or cells % self.directions:
            raise InvalidArgumentError(f"input_h has {cells} states, for {self.directions} in each layer")
        for index in range(cells // self.directions):
            results = self.layer(index, *results)
        return results


@composite_op("CudnnRNN", inputs=4, outputs=_OUTPUTS)
@composite_op("CudnnRNNV2", inputs=4, outputs=f"{_OUTPUTS} host_reserved:int8")
@composite_op("CudnnRNNV3", inputs=5, outputs=f"{_OUTPUTS} host_reserved:int8")
def cudnn_rnn(
    build: FlowBuilder,
    x: Value,
    h: Value,
    c: Value,
    *others: Value,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    dropout: float = 0.0,
    is_training: bool = True,
    num_proj: int = 0,
    time_major: bool = True,
) -> list[Value]:
    def in_order(value: Value) -> Value:
        return value if time_major else build("Transpose", value, integers(build, [1, 0, 2]))

    counts, has_cell = _counts(rnn_mode, direction, input_mode), rnn_mode == "lstm"
    x, h, c = in_order(x), in_order(h), in_order(c) if has_cell else c
    network = _Network(build, rnn_mode, counts, has_cell and num_proj > 0, [h, c, *others])
    if dropout and is_training:
        require(build, network.fold("Equal", network.layers, 1), "dropout between layers is for training")
    if input_mode == "auto_select":
        require(build, build("NotEqual", size_along(build, x, 2), network.units), "skip_input is not supported")
    results = [in_order(value) for value in network.run(x, (build.known_shape(h) or [None])[0])]
    if not has_cell:
        results.append(integers(build, 0, x.dtype))
    return [*results, integers(build, [], x.dtype), integers(build, [], "int8")]


@composite_op("CudnnRNNCanonicalToParams", "CudnnRNNCanonicalToParamsV2", inputs=(4, None))
def canonical_to_parameters(build: Builder, layers: Value, units: Value, features: Value, *parts: Value) -> Value:
    flat = [build("Reshape", part, integers(build, [-1])) for part in parts]
    return build("ConcatV2", *flat, integers(build, 0))


def _shapes(sizes: Sequence[Array], counts: tuple[int, int], projected: int, index: int) -> Sequence[tuple[int, ...]]:
    """Of the matrices of one direction of a layer."""
    (gates, directions), (_, units, features) = counts, _sizes(sizes)
    width = projected or units
    inputs = directions * width if index else features
    return [(units, inputs)] * gates + [(units, width)] * gates + [(width, units)] * bool(projected)


def _sizes(sizes: Sequence[Array]) -> list[int]:
    numbers = [scalar_integer(size, name) for size, name in zip(sizes, ("num_layers", "num_units", "input_size"))]
    if min(numbers) < 1:
        raise InvalidArgumentError(f"the sizes must be positive, but are {numbers}")
    return numbers


def _total(sizes: Sequence[Array], counts: tuple[int, int], projected: int) -> int:
    (gates, directions), (layers, units, _) = counts, _sizes(sizes)
    first, later = (sum(rows * columns for rows, columns in _shapes(sizes, counts, projected, i)) for i in (0, 1))
    return directions * (first + (layers - 1) * later + layers * 2 * gates * units)


@op("CudnnRNNParamsSize", outputs="S")
def parameters_size(
    layers: Array,
    units: Array,
    features: Array,
    *,
    S: str,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    num_proj: int = 0,
) -> Array:
    return np.array([_total((layers, units, features), _counts(rnn_mode, direction, input_mode), num_proj)], S)


@op("CudnnRNNParamsToCanonical", outputs="weights:T*num_params biases:T*num_params")
@op("CudnnRNNParamsToCanonicalV2", outputs="weights:T*num_params_weights biases:T*num_params_biases")
def parameters_to_canonical(
    layers: Array,
    units: Array,
    features: Array,
    parameters: Array,
    *,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    num_proj: int = 0,
) -> list[Array]:
    sizes, counts = (layers, units, features), _counts(rnn_mode, direction, input_mode)
    if parameters.shape != (total := _total(sizes, counts, num_proj),):
        raise InvalidArgumentError(f"the network has {total} parameters, but their shape is {parameters.shape}")
    gates, directions = counts
    cells = range(layers.item() * directions)
    shapes = [shape for cell in cells for shape in _shapes(sizes, counts, num_proj, cell // directions)]
    shapes += [(units.item(),)] * (2 * gates * len(cells))
    parts = np.split(parameters, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes)]
