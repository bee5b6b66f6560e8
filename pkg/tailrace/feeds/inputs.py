"""A signature's inputs as a caller may give them: ragged and sparse ones whole, and Examples by their features."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from tailrace.dtypes import TensorSpec
from tailrace.errors import InvalidArgumentError
from tailrace.feeds.columns import Spec, feeds_of
from tailrace.feeds.composites import Ragged, Sparse
from tailrace.feeds.conversion import REFUSALS, Converter, refuse_repeats
from tailrace.feeds.features import Feature, Parsing, gather_examples
from tailrace.feeds.groups import Group, find_groups
from tailrace.feeds.rows import in_row_order

EXAMPLES = ("the features",)  # their key among gathered feeds, which no input can have


class Inputs:
    def __init__(self, specs: Mapping[str, TensorSpec], find_parsing: Callable[[], Parsing | None]) -> None:
        self.specs, self.groups, self._find_parsing = specs, find_groups(specs), find_parsing

    @cached_property
    def parsing(self) -> Parsing | None:
        """Finding it costs about as much as a plan."""
        return self._find_parsing() if any(spec.dtype.hasobject for spec in self.specs.values()) else None

    @cached_property
    def features(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.parsing.all_features()} if self.parsing else {}

    @cached_property
    def columns_of_one(self) -> set[str]:
        return {key for key, spec in self.specs.items() if (spec.shape or ())[1:] == (1,) and key not in self.groups}

    def takes(self, name: Any) -> bool:
        """Also a name that differs from a feature's only in letter case, so that a call refuses it."""
        if name in self.specs or name in self.groups or name is EXAMPLES:
            return True
        return str(name).casefold() in self._folded_features

    @cached_property
    def _folded_features(self) -> set[str]:
        return {name.casefold() for name in self.features}

    def named(self, given: Collection[Any] = ()) -> dict[str, Spec]:
        """With one name for each group, unless one of its other keys is given."""
        specs: dict[str, Spec] = dict(self.specs)
        for name, group in self.groups.items():
            if not any(key in given for key in group.keys if key != name):
                specs = {key: spec for key, spec in specs.items() if key not in group.keys}
                specs[name] = group.spec
        return specs

    def features_among(self, names: Collection[Any]) -> list[str]:
        """None of them if the Examples themselves are given."""
        if all(key in names for key in self.specs) and len(names) == len(self.specs):
            return []
        if not any(spec.dtype.hasobject and key not in names for key, spec in self.specs.items()):
            return []
        if self.parsing is None or (self.parsing.key in names and self.parsing.key not in self.features):
            return []
        return [name for name in self.features if name in names]

    def from_table(self, table: Any, names: list[Any]) -> dict[Any, Any]:
        specs, features = self.named(names), self.features_among(names)
        if not features or self.parsing is None:
            return feeds_of(table, names, specs)
        self._refuse_lookalikes(names)
        try:
            refuse_repeats(name for name in names if name in features)
        except ValueError as error:
            raise InvalidArgumentError(str(error)) from None
        del specs[self.parsing.key]
        examples = gather_examples(self.parsing, {name: table[name] for name in features})
        return {**feeds_of(table, names, specs, may_take_all=False), EXAMPLES: examples}

    def _refuse_lookalikes(self, names: Collection[Any]) -> None:
        """A feature with a default would otherwise take it in silence."""
        absent = {name.casefold(): name for name in self.features if name not in names}
        for name in names:
            if name not in self.features and (meant := absent.get(str(name).strip().casefold())):
                raise InvalidArgumentError(f"the column {name!r} must be named {meant!r} to feed that feature")

    def gather(self, given: Mapping[Any, Any]) -> dict[Any, Any]:
        """Features become one value, and lists a Ragged or a Sparse. Any other value stays as it is."""
        feeds = dict(given)
        if EXAMPLES not in feeds and (features := self.features_among(feeds)) and self.parsing:
            feeds[EXAMPLES] = gather_examples(self.parsing, {name: feeds.pop(name) for name in features})
        for name, spec in self.named(feeds).items():
            if name in feeds and not isinstance(spec, TensorSpec) and not isinstance(feeds[name], Ragged | Sparse):
                try:
                    feeds[name] = spec.join(iter(self._components(name, feeds[name])))
                except InvalidArgumentError:
                    if not self._is_one_component(name, feeds[name]):
                        raise
        return feeds

    def _components(self, name: str, value: Any) -> list[Any]:
        keys, spec = self.groups[name]
        try:
            return spec.split(value)
        except REFUSALS as error:
            raise InvalidArgumentError(f"the input {name!r} is {spec}, with the keys {list(keys)}: {error}") from None

    def _is_one_component(self, name: str, value: Any) -> bool:
        """The others may be of no use to the outputs."""
        if name in self.specs:
            with suppress(InvalidArgumentError):
                return Converter(name, self.specs[name])(value) is not None
        return False

    def spread(self, feeds: Mapping[Any, Any]) -> dict[Any, Any]:
        """With a key for each component."""
        spread = dict(feeds)
        for name, group in self.groups.items():
            if isinstance(feeds.get(name), Ragged | Sparse):
                if twice := [key for key in group.keys if key != name and key in feeds]:
                    raise InvalidArgumentError(f"{twice[0]!r} is a part of the input {name!r}, which is given whole")
                spread.update(zip(group.keys, self._components(name, spread.pop(name))))
        return spread

    def as_rows(self, gathered: Mapping[Any, Any]) -> dict[Any, Any]:
        """Converted and checked, so that `rows.cut` can cut them."""
        feeds = self.spread(gathered)
        for key, spec in self.specs.items():
            if key in feeds:
                shape = spec.shape and (None, *spec.shape[1:])
                feeds[key] = Converter(f"the input {key!r}", TensorSpec(spec.dtype, shape))(feeds[key])
        for name, group in self.groups.items():
            if all(key in feeds for key in group.keys) and (whole := _joined(group, feeds)) is not None:
                feeds = {key: value for key, value in feeds.items() if key not in group.keys} | {name: whole}
        return feeds


def _joined(group: Group, feeds: Mapping[Any, Any]) -> Ragged | Sparse | None:
    """None if these are separate inputs after all."""
    try:
        whole = group.spec.join(feeds[key] for key in group.keys)
        group.spec.split(whole)
        return in_row_order(whole) if isinstance(whole, Sparse) else whole
    except REFUSALS:
        return None
