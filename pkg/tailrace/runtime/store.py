"""Holds each weight, folded constant and packed form of a model once, for all its plans.

A weight is a StoredTensor, and a variable gives a new one for each version. Whatever is made from weights has a key:
the recipe, in which each ingredient stands as its Origin. The store refers to all of it weakly, so a thing lasts
exactly as long as a plan uses it or a weight lives in it.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Protocol, TypeVar
from weakref import WeakValueDictionary, finalize

import numpy as np

from tailrace.dtypes import Array, DType, TensorSpec
from tailrace.errors import LimitError
from tailrace.formats.definitions import Origin, StoredTensor
from tailrace.formats.tensors import read_only

Tensor = Array | StoredTensor
MINOR = 4096  # elements, up to which a copy for each plan costs less than finding a shared one
_MOST_VIEWS = 8  # of each other, since reading one reads all those below it


class Form(Protocol):
    @property
    def nbytes(self) -> int: ...


AnyForm = TypeVar("AnyForm", bound=Form)


class Store:
    """It takes no lock. Two threads may at worst make the same thing twice."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._origins: WeakValueDictionary[Hashable, Origin] = WeakValueDictionary()
        self._made: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        self._held: WeakValueDictionary[Origin, Array] = WeakValueDictionary()  # by plans
        self._sizes: dict[int, int] = {}  # of what is counted and alive, by id
        self._most_bytes = 0  # their sum, plus that of some which have been freed since

    @property
    def nbytes(self) -> int:
        """Of the packed forms, and of the arrays that plans hold."""
        return sum(self._sizes.copy().values())

    def key(self, recipe: Any) -> Hashable:
        """The same for any two recipes that are sure to give the same. A recipe is made of tensors and attrs."""
        if isinstance(recipe, StoredTensor):
            return recipe.origin
        if isinstance(recipe, str | bytes | int | None):
            return recipe
        if isinstance(recipe, list | tuple):
            return tuple(map(self.key, recipe))
        if isinstance(recipe, float):
            return float, recipe.hex()  # since -0.0 equals 0.0
        if isinstance(recipe, np.ndarray) and recipe.size <= MINOR and not recipe.dtype.hasobject:
            return recipe.dtype, recipe.shape, recipe.tobytes()
        if isinstance(recipe, Mapping):
            return tuple((name, self.key(value)) for name, value in recipe.items())
        origin = self._origin((id, id(recipe)))
        origin.pinned = recipe
        return origin

    def _origin(self, key: Hashable) -> Origin:
        return self._origins.setdefault(key, Origin())

    def hold(self, tensor: Tensor) -> Array:
        """The array that a plan's steps read."""
        if isinstance(tensor, StoredTensor):
            array = self._held.get(tensor.origin)
            if array is None:
                array = self._held[tensor.origin] = tensor.keep()
        else:
            array = tensor
        if array.size > MINOR:
            self._count(array)
        return array

    def find_folded(self, recipe: Any, count: int) -> Sequence[Tensor] | None:
        """The `count` results of this recipe, if they are all still there."""
        made_by = self.key(recipe)
        found = [tensor for position in range(count) if (tensor := self._find((made_by, position))) is not None]
        return found if len(found) == count else None

    def add_folded(self, recipe: Any, results: Sequence[Array]) -> Sequence[Tensor]:
        """Gives what takes the place of each result."""
        tensors: list[Tensor] = [read_only(result) for result in results]
        large = [position for position, result in enumerate(results) if result.size > MINOR]
        made_by = self.key(recipe) if large else None
        for position in large:
            tensors[position] = self._enter((made_by, position), StoredTensor.of(results[position]))
        return tensors

    def view(self, base: StoredTensor, axes: Sequence[int], shape: tuple[int, ...]) -> Tensor | None:
        """A weight transposed and then reshaped, which takes no memory of its own. None if it is too far from one."""
        if isinstance(base, _Derived) and base.depth >= _MOST_VIEWS:
            return None
        return self._enter((_View, base.origin, tuple(axes), shape), _View(base, axes, shape))

    def converted(self, base: StoredTensor, dtype: DType) -> Tensor | None:
        """As `view`, for a cast between float32 and a 16-bit float."""
        if isinstance(base, _Derived) and base.depth >= _MOST_VIEWS:
            return None
        kind = _Widened if dtype == np.float32 else _Rounded
        return self._enter((kind, base.origin, dtype), kind(base, dtype))

    def unrounded(self, tensor: Tensor | None) -> Tensor | None:
        """The float32 weight from which this 16-bit one was cast, if there is one."""
        if isinstance(tensor, _View):
            base = self.unrounded(tensor.base)
            return self.view(base, tensor.axes, tensor.shape) if isinstance(base, StoredTensor) else None
        return tensor.base if isinstance(tensor, _Rounded) else None

    def _find(self, key: Hashable) -> Tensor | None:
        """A plan that reads a folded constant as it is keeps only the array."""
        origin = self._origins.get(key)
        if origin is None:
            return None
        if (array := self._held.get(origin)) is not None:
            return self._enter(key, StoredTensor.of(array))
        return self._made.get(key)

    def _enter(self, key: Hashable, tensor: StoredTensor) -> Tensor:
        # The origin outlives the tensor, so that what was made from it is found once it is made again.
        tensor.origin = self._origin(key)
        return self._made.setdefault(key, tensor)

    def packed(self, recipe: Any, empty: AnyForm, fill: Callable[[AnyForm], None]) -> AnyForm:
        """The form that was packed by this recipe before, or else `empty` once it is filled."""
        key = self.key(recipe)
        form = self._made.get(key)
        if form is None:
            self._count(empty)
            fill(empty)
            form = self._made.setdefault(key, empty)
        return form

    def _count(self, item: Form) -> None:
        if id(item) in self._sizes:
            return
        if self._most_bytes + item.nbytes > self._max_bytes:
            self._most_bytes = self.nbytes
        if self._most_bytes + item.nbytes > self._max_bytes:
            raise LimitError(
                f"out of memory: weights need {item.nbytes:,} bytes beside the {self._most_bytes:,} that they have, "
                f"and the limit is {self._max_bytes:,}"
            )
        self._most_bytes += item.nbytes
        self._sizes[id(item)] = item.nbytes
        finalize(item, self._sizes.pop, id(item), None).atexit = False


class _Derived(StoredTensor):
    """It is made from its base whenever it is read."""

    __slots__ = ("base", "depth")

    def __init__(self, base: StoredTensor, spec: TensorSpec, make: Callable[[], Array]) -> None:
        super().__init__(spec, make)
        self.base = base
        self.depth: int = base.depth + 1 if isinstance(base, _Derived) else 1


class _Rounded(_Derived):
    """A float32 weight as 16-bit floats."""

    __slots__ = ()

    def __init__(self, base: StoredTensor, dtype: DType) -> None:
        super().__init__(base, base.spec._replace(dtype=dtype), lambda: _cast(base.read(), dtype))


class _Widened(_Derived):
    """A 16-bit weight as float32. That loses nothing, so its base goes where it goes."""

    __slots__ = ()

    def __init__(self, base: StoredTensor, dtype: DType) -> None:
        super().__init__(base, base.spec._replace(dtype=dtype), lambda: _cast(base.read(), dtype))

    def keep(self) -> Array:
        array = super().keep()
        if not self.base.is_packed:
            self._move_base(lambda: array)
        return array

    def move_to(self, unpack: Callable[[], Array]) -> None:
        super().move_to(unpack)
        self._move_base(unpack)

    def _move_base(self, unpack: Callable[[], Array]) -> None:
        dtype = self.base.spec.dtype
        self.base.move_to(lambda: _cast(unpack(), dtype))


def _cast(array: Array, dtype: DType) -> Array:
    with np.errstate(all="ignore"):
        return read_only(array.astype(dtype))


class _View(_Derived):
    """Where it goes, its base goes too: into the array that a plan keeps, or into a packed form."""

    __slots__ = ("axes", "shape")

    def __init__(self, base: StoredTensor, axes: Sequence[int], shape: tuple[int, ...]) -> None:
        super().__init__(base, TensorSpec(base.spec.dtype, shape), lambda: arranged(base.read(), axes, shape))
        self.axes = axes
        self.shape = shape

    def keep(self) -> Array:
        array = super().keep()
        if not self.base.is_packed:
            move_arranged(self.base, self.axes, lambda: array)
        return array

    def move_to(self, unpack: Callable[[], Array]) -> None:
        super().move_to(unpack)
        move_arranged(self.base, self.axes, unpack)


def plain_matrix(tensor: Tensor) -> tuple[Tensor, bool]:
    """The weight behind views that only transpose a matrix or add axes of length 1, and whether they transpose it."""
    found = (tensor, False)
    is_transposed = False
    while isinstance(tensor, _View):
        shape: Any = tensor.base.spec.shape
        longer = [axis for axis in tensor.axes if shape[axis] != 1]
        if len(longer) != 2 or [shape[axis] for axis in longer] != [size for size in tensor.shape if size != 1]:
            break
        is_transposed ^= longer[0] > longer[1]
        tensor = tensor.base
        if len(shape) == 2:
            found = (tensor, is_transposed)
    return found


def arranged(array: Array, axes: Sequence[int], shape: Sequence[int]) -> Array:
    """Transposed, and then reshaped."""
    return read_only(np.ascontiguousarray(array.transpose(axes))).reshape(shape)


def move_arranged(tensor: StoredTensor, axes: Sequence[int], unpack: Callable[[], Array]) -> None:
    """From now on the tensor lives in `unpack`, which gives it transposed by `axes`, in any shape."""
    shape: Any = tensor.spec.shape
    transposed = [shape[axis] for axis in axes]
    back = [list(axes).index(axis) for axis in range(len(axes))]
    tensor.move_to(lambda: arranged(unpack().reshape(transposed), back, shape))
