"""Ops that tell sequences apart: their edit distance, and their fingerprints."""

from tailrace._core.kernels.text.comparing import EditDistance, Fingerprint
from tailrace._core.runtime.kernel import Kernel
from tailrace.ops.definition import native_op

native_op("Fingerprint", inputs=2, outputs="uint8")(Fingerprint)


@native_op("EditDistance", inputs=6, outputs="float32")
def edit_distance(*, normalize: bool = True) -> Kernel:
    return EditDistance(normalize)
