"""A program for one chain: typed instructions in single assignment, and counted loops.

A value is a ``"real"`` in the run's precision, an unsigned 64-bit ``"int"`` that wraps round, or a
``"bool"``. It is *varying* if chains may disagree on it. A loop's count never is, so chains that
share a vector register never part ways.

==============================  ===================================================================
``add sub mul div``             on reals or ints; an int's ``div`` and ``mod`` round down
``and or xor``, ``shl shr``     on ints; the first three on bools too
``lt le gt ge eq ne``           false with a NaN, except ``ne``
``neg abs sqrt``, ``select``    ``select`` takes a condition and two values
``real``                        an int's value as a real
``bits``, ``from_bits``         a real's bit pattern as an int, and back
``uniform``                     a value that is known to be the same in every chain
``across``                      a sum over the lanes of a vector, when they all serve one chain
``call:name``                   a function of the C library
``load``, ``store``             consecutive entries of a `Region`
``row``, ``prefetch``           a matrix's row, by its number; a hint that it will be wanted
==============================  ===================================================================
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

Kind: TypeAlias = Literal["real", "int", "bool"]
Space: TypeAlias = Literal["shared", "chain", "scratch", "split"]


class Register(NamedTuple):
    name: str
    kind: Kind
    varying: bool


class Constant(NamedTuple):
    number: float
    kind: Kind
    varying: bool = False


Operand: TypeAlias = Register | Constant


@dataclass(frozen=True, eq=False)
class Region:
    """The memory of one array, in one of four spaces.

    ``"shared"`` is one array for all chains. ``"chain"`` is a copy for each, which lasts from one
    launch to the next. ``"scratch"`` is a small copy for each, which does not. ``"split"`` is data
    whose rows are split among the lanes that serve one chain.
    """

    name: str
    kind: Kind
    space: Space
    shape: tuple[int, ...]
    contents: Any = field(default=None, repr=False)  # None for what the kernel fills

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Instruction(NamedTuple):
    op: str
    results: tuple[Register, ...]
    operands: tuple[Operand, ...]
    memory: Region | None = None


class Loop(NamedTuple):
    """`carried` start as `initial`, become `final` after each pass, and outlive the loop."""

    counter: Register
    total: Operand
    carried: tuple[Register, ...]
    initial: tuple[Operand, ...]
    body: "Block"
    final: tuple[Operand, ...]


Block: TypeAlias = list[Instruction | Loop]

CHAIN = Register("chain", "int", varying=True)
CHAINS = Register("chains", "int", varying=False)


class TraceError(ValueError):
    """Something cannot be written as a fused kernel."""


@dataclass
class Work:
    """What one step does, which the time to run follows."""

    instructions: float = 0
    calls: float = 0  # of those, calls of the C library
    products: float = 0  # of those, the ones that the array engine leaves to BLAS
    comparisons: float = 0  # besides those, to keep the rows of a batch distinct
    repeats: float = 0  # passes through `xp.loop`
    rows: float = 0


class Program:
    """Instructions as they are recorded, with the memory and arguments that they use."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self.body: Block = []
        self.memories: dict[Region, None] = {}  # in order of first use
        self.arguments: list[Register] = [CHAINS]
        self.size = 0  # registers, which the time to compile follows
        self.work = Work()
        self.is_repeating = False  # whether a step is inside `xp.loop`
        self.passes = 1.0  # how often in a step the present instruction is carried out
        self._block = self.body

    @property
    def parameters(self) -> list[Region]:
        """The arrays that the kernel is given."""
        return [memory for memory in self.memories if memory.space != "scratch"]

    @property
    def splits_rows(self) -> bool:
        return any(memory.space == "split" for memory in self.memories)

    def register(self, kind: Kind, varying: bool) -> Register:
        self.size += 1
        return Register(f"v{self.size}", kind, varying)

    def argument(self, name: str) -> Register:
        """An int that is given at each launch."""
        self.arguments.append(Register(name, "int", varying=False))
        return self.arguments[-1]

    def memory(
        self, kind: Kind, space: Space, shape: tuple[int, ...], contents: Any = None
    ) -> Region:
        self.size += 1
        return Region(f"m{self.size}", kind, space, shape, contents)

    def emit(
        self,
        op: str,
        results: Sequence[Register],
        operands: Sequence[Operand],
        memory: Region | None = None,
    ) -> None:
        self._block.append(Instruction(op, tuple(results), tuple(operands), memory))
        if memory is not None:
            self.memories[memory] = None
        elif results[0].varying:
            self.work.instructions += self.passes
            self.work.calls += self.passes * op.startswith("call:")

    def loop(
        self,
        total: Operand,
        initial: Sequence[Operand],
        body: Callable[[Register, Sequence[Register]], Sequence[Operand]],
        passes: float,  # a typical `total`
    ) -> tuple[Register, ...]:
        """Record a loop. An int that starts uniform stays so; all else that is carried varies."""
        index = self.register("int", varying=False)
        carried = tuple(self.register(x.kind, x.varying or x.kind != "int") for x in initial)
        outer, inner = (self._block, self.passes), Block()
        self._block, self.passes = inner, self.passes * passes
        final = tuple(body(index, carried))
        self._block, self.passes = outer
        if total.varying or any(
            new.kind != old.kind or new.varying > old.varying
            for old, new in zip(carried, final, strict=True)
        ):
            raise TraceError("a loop's count differs between chains, or its state changes type")
        self._block.append(Loop(index, total, carried, tuple(initial), inner, final))
        return carried
