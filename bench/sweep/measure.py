"""Times one workload in both engines, and compares their answers."""

import pickle
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from bench.sweep.nodes import Node

import tailrace
from tailrace.ops.index import MODULES

FAMILY_OF = {name: module for module, names in MODULES.items() for name in names.split()}
_SAMPLES = 2000  # elements of each answer that are saved
_BUDGET = 0.015  # seconds of repeats


class Row(NamedTuple):
    name: str
    family: str
    problem: str = ""
    seconds: float = 0.0
    peer_seconds: float = 0.0
    kernels: str = ""

    @property
    def ratio(self) -> float:
        return self.seconds / self.peer_seconds if self.peer_seconds else 0.0


class Sample(NamedTuple):
    shape: tuple[int, ...]
    elements: np.ndarray


class Record(NamedTuple):
    """What TensorFlow did."""

    setup: list[str]
    fetches: list[str]
    answers: list[Sample]
    seconds: float


def least_time(call: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 20 and sum(times) < (_BUDGET if len(times) > 2 else 5 * _BUDGET):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def sample(answer: Any) -> Sample:
    array = np.asarray(answer, object if isinstance(answer, bytes) else None)
    if array.dtype.names:  # a quantised dtype
        array = array[array.dtype.names[0]]
    places = np.linspace(0, array.size - 1, min(array.size, _SAMPLES)).astype(int)
    return Sample(array.shape, array.ravel()[places])


def difference(ours: Sample, theirs: Sample, tolerance: float | None) -> str:
    if tolerance is None:
        return "" if len(ours.shape) == len(theirs.shape) else "the ranks differ"
    if (ours.shape, ours.elements.dtype) != (theirs.shape, theirs.elements.dtype):
        return f"{ours.elements.dtype}{list(ours.shape)} is not {theirs.elements.dtype}{list(theirs.shape)}"
    if ours.elements.dtype.kind in "Oiub" and tolerance < 0.01:
        same = ours.elements == theirs.elements
    else:
        if "float16" in ours.elements.dtype.name:
            tolerance = max(tolerance, 0.02)
        a, b = ours.elements.astype(complex), theirs.elements.astype(complex)
        scale = np.abs(b[np.isfinite(b)]).mean() if np.isfinite(b).any() else 0
        same = np.isclose(a, b, tolerance, tolerance * scale, equal_nan=True)
    return "" if same.all() else f"{np.mean(~same):.1%} of the answer differs"


def recorded(workload: Node, graph: Path, fresh: bool) -> Record:
    path = graph.with_suffix(".pickle")
    if fresh or not path.exists():
        from bench.sweep.peer import prepare

        stored, setup, fetches, call = prepare(workload)
        answers = [*map(sample, call())]
        path.parent.mkdir(parents=True, exist_ok=True)
        graph.write_bytes(stored)
        path.write_bytes(pickle.dumps(Record(setup, fetches, answers, least_time(call))))
    return pickle.loads(path.read_bytes())


def measure(workload: Node, saved: Path, fresh: bool) -> Row:
    row, graph, feeds = Row(str(workload), FAMILY_OF[workload.op]), saved / f"{workload.key()}.pb", workload.feeds()
    try:
        record = recorded(workload, graph, fresh)
    except Exception as error:
        return row._replace(problem=f"in TensorFlow: {' '.join(str(error).split())[-300:]}")
    try:
        with tailrace.load(graph, threads=1) as model:
            model.execute(feeds, record.setup)
            answers = [*map(sample, model.execute(feeds, record.fetches))]
            seconds = least_time(lambda: model.execute(feeds, record.fetches))
            profile = model.profile(feeds, record.fetches, runs=1)
    except tailrace.TailraceError as error:
        return row._replace(problem=str(error))
    differences = (difference(*pair, workload.tolerance) for pair in zip(answers, record.answers))
    kernels = {step.kernel.partition(":")[0] for step in profile.steps if step.seconds > profile.seconds / 10}
    problem = "; ".join(f"output {index}: {text}" for index, text in enumerate(differences) if text)
    return Row(row.name, row.family, problem, seconds, record.seconds, "+".join(sorted(kernels)))
