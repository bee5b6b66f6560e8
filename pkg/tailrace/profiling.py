"""Where the time of a call goes."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import Any, NamedTuple

from tailrace._core.runtime.recorder import Recorder
from tailrace.dtypes import TensorSpec
from tailrace.errors import InvalidArgumentError, printable


class StepProfile(NamedTuple):
    """A step of the plan, which may stand for several fused nodes. In a loop, its figures are totals."""

    name: str
    op: str
    kernel: str  # "NumPy" or "registered" for a Python function; a layer adds its paths, as in "PackedLayer: Winograd"
    inputs: tuple[TensorSpec, ...]  # at its first run
    outputs: tuple[TensorSpec, ...]
    calls: int
    start: float  # of its first run, in seconds from that of the call
    seconds: float
    flops: int  # of convolutions and matrix products, as the graph states them
    bytes: int  # of its inputs and outputs

    @property
    def in_numpy(self) -> bool:
        """Whether a built-in op had no native kernel for these inputs."""
        return self.kernel.partition(":")[0] == "NumPy"

    @property
    def gflops(self) -> float:
        return self.flops / max(self.seconds, 1e-9) / 1e9

    @property
    def gigabytes_per_second(self) -> float:
        return self.bytes / max(self.seconds, 1e-9) / 1e9


class Profile(NamedTuple):
    """`print` shows it as tables."""

    steps: tuple[StepProfile, ...]  # those that ran, in the plan's order

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)

    def by_op(self) -> dict[str, float]:
        """Seconds, the largest first."""
        return _by_op(self.steps)

    def numpy_ops(self) -> dict[str, float]:
        """As `by_op`, for the steps that NumPy served. These hold the GIL, and run on one thread."""
        return _by_op(step for step in self.steps if step.in_numpy)

    def trace(self) -> dict[str, Any]:
        """For chrome://tracing and Perfetto, as JSON. A step in a loop is one event of its total time."""
        events, end = [], 0.0
        for step in sorted(self.steps, key=lambda step: step.start):
            start = max(step.start, end)
            end = start + step.seconds
            about = {"kernel": step.kernel, "calls": step.calls, "shapes": _shapes(step)}
            times = {"ph": "X", "ts": start * 1e6, "dur": step.seconds * 1e6, "pid": 0, "tid": 0}
            events.append({"name": step.name, "cat": step.op, "args": about, **times})
        shares = {op: seconds / max(self.seconds, 1e-12) for op, seconds in self.numpy_ops().items()}
        return {"traceEvents": events, "otherData": {"numpy_ops": shares}}

    def table(self, top: int | None = 20) -> str:
        def share(seconds: float) -> str:
            return f"{seconds * 1e3:9.{3 if self.seconds > 1e-3 else 4}f} {seconds / max(self.seconds, 1e-12):6.1%}"

        lines = [f"{self.seconds * 1e3:.3f} ms in {len(self.steps)} steps", "", "       ms  share  op"]
        lines += [f"{share(seconds)}  {op}" for op, seconds in self.by_op().items()][:top]
        lines += ["", f"       ms  share  {'calls':>6}  {'rate':>14}  step"]
        for step in sorted(self.steps, key=lambda step: -step.seconds)[:top]:
            rate = f"{step.gflops:.1f} GFLOP/s" if step.flops else f"{step.gigabytes_per_second:.1f} GB/s"
            lines.append(f"{share(step.seconds)}  {step.calls:6}  {rate:>14}  {step.name}")
            lines.append(f"{'':42}{step.op} ({step.kernel}): {_shapes(step)}")
        if in_numpy := self.numpy_ops():
            lines += ["", f"NumPy served {sum(in_numpy.values()) / max(self.seconds, 1e-12):.1%} of the time:"]
            lines += [f"{share(seconds)}  {op}" for op, seconds in in_numpy.items()][:top]
        return "\n".join(map(printable, lines))

    def __str__(self) -> str:
        return self.table()


def _by_op(steps: Iterable[StepProfile]) -> dict[str, float]:
    totals: Counter[str] = Counter()
    for step in steps:
        totals[step.op] += step.seconds  # type: ignore[assignment]
    return dict(totals.most_common())


def _shapes(step: StepProfile) -> str:
    return f"{_first_few(step.inputs)} -> {_first_few(step.outputs)}"


def _first_few(specs: Sequence[TensorSpec]) -> str:
    shown = ", ".join(map(str, specs[:4]))
    return f"{shown}, ..." if len(specs) > 4 else shown


def _take_paths(kernel: Any) -> list[str]:
    return kernel.take_paths() if hasattr(kernel, "take_paths") else []


def profile(call: Callable[[Recorder | None], object], runs: int) -> Profile:
    """One call warms up, and each step gets its median time of the next `runs`."""
    if not isinstance(runs, int) or runs < 1:
        raise InvalidArgumentError(f"runs must be a positive integer, but is {runs!r}")
    recorder = Recorder()
    call(recorder)
    for step, *_ in recorder.samples():
        _take_paths(step.kernel)  # those of earlier calls
    samples: dict[Any, list[Sequence[Any]]] = {}
    for _ in range(runs):
        recorder = Recorder()
        call(recorder)
        for step, *figures in recorder.samples():
            samples.setdefault(step, []).append(figures)
    steps = []
    for step, rows in samples.items():
        inputs, outputs, in_python, calls, start, _, flops, size = rows[-1]
        seconds = median(row[5] for row in rows) / 1e9
        kernel = step.function.title if in_python else step.kernel.title
        if paths := _take_paths(step.kernel):
            kernel += f": {', '.join(paths)}"
        steps.append(StepProfile(step.name, step.op, kernel, inputs, outputs, calls, start / 1e9, seconds, flops, size))
    return Profile(tuple(steps))
