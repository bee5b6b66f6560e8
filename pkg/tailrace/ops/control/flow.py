"""Control flow. graph/control_flow.py lowers these ops: here are their outputs, and the kernels that remain."""

from typing import NoReturn

from tailrace._core.kernels.control import flow as control
from tailrace.errors import ModelFormatError
from tailrace.ops.definition import composite_op, native_op

native_op("Switch", "RefSwitch", inputs=2, outputs="output_false:T output_true:T", references=1)(control.Switch)
native_op("Merge", "RefMerge", inputs=(1, None), outputs="output:T value_index:int32")(control.Merge)


@composite_op("Enter", "RefEnter", "Exit", "RefExit", "NextIteration", "RefNextIteration", inputs=1)
@composite_op("While", "StatelessWhile", inputs=(0, None))
@composite_op("If", "StatelessIf", "Case", "StatelessCase", inputs=(1, None), outputs="Tout")
@composite_op("PartitionedCall", "StatefulPartitionedCall", inputs=(0, None), outputs="Tout")
def structure(*_: object) -> NoReturn:
    raise ModelFormatError("it is outside the structure that it belongs to")
