"""The loop over a range."""

from collections.abc import Sequence

from tailrace.ops.builder import FlowBuilder, Value, integers, require
from tailrace.ops.definition import composite_op


@composite_op("For", inputs=(3, None), outputs="T")
def for_(build: FlowBuilder, start: Value, limit: Value, delta: Value, *starts: Value, body: str) -> Sequence[Value]:
    def goes_on(index: Value, *states: Value) -> Value:
        return build("SelectV2", rises, build("Less", index, limit), build("Greater", index, limit), T="bool")

    def step(index: Value, *states: Value) -> Sequence[Value]:
        return [build("AddV2", index, delta), *build.call(body, index, *states)]

    rises = build("Greater", delta, integers(build, 0))
    falls = build("Less", delta, integers(build, 0))
    approaches = build("SelectV2", build("Less", start, limit), rises, falls, T="bool")
    require(build, build("LogicalOr", approaches, build("Equal", start, limit)), "its delta does not lead to its limit")
    return build.loop(goes_on, step, [start, *starts])[1:]
