"""What samplers and noise sources share: validated, immutable fields."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from inspect import getattr_static, isroutine
from typing import ClassVar

import numpy as np


@dataclass(frozen=True, eq=False)
class Settings:
    """A frozen dataclass that compares by value, even if a field is an array.

    Its `_claims` are the attributes that say what it does, in theory. A subclass that overrides a
    method may do something else, so it inherits none of them, and has to make them again.
    """

    _claims: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        for claim in cls._claims:
            claimants = [base for base in cls.__mro__ if claim in vars(base)]
            if any(getattr_static(cls, name) is not old for name, old in _methods(claimants[0])):
                setattr(cls, claim, vars(claimants[-1])[claim])

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(value, getattr(other, name)) for name, value in vars(self).items()
        )

    def __hash__(self) -> int:
        return hash(type(self))

    def _clean(self, name: str, check: Callable[..., object], **options: object) -> None:
        """Replace a setting by its validated form."""
        object.__setattr__(self, name, check(name, getattr(self, name), **options))


def _methods(cls: type) -> Iterator[tuple[str, object]]:
    """Those that a subclass inherits ready-made, with properties and without Python's own."""
    for name in dir(cls):
        member = getattr_static(cls, name)
        is_method = isroutine(member) or isinstance(member, property)
        if is_method and name[:2] != "__" and not getattr(member, "__isabstractmethod__", False):
            yield name, member
