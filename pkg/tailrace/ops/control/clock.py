"""The time of day."""

import time

import numpy as np

from tailrace.dtypes import Array
from tailrace.ops.definition import op


@op("Timestamp", outputs="float64", state="reads")
def timestamp() -> Array:
    return np.array(time.time())
