"""Spell LLVM's types, constants and calls, for scalars and for vectors of lanes."""

from collections.abc import Iterable, Sequence

import numpy as np

from sgdbayes.engine.fused.trace.ir import Kind, Operand, Program, Register


class Text:
    """The lines of a function, as they are written."""

    def __init__(self, program: Program, lanes: int) -> None:
        self.program, self.lanes = program, lanes
        self.bits = 8 * program.dtype.itemsize
        self.names = {"real": "double" if self.bits == 64 else "float", "int": "i64", "bool": "i1"}
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}

    def emit(self, text: str, name: str | None = None) -> str:
        name = f"%{name or f't{len(self.lines)}'}"
        self.lines.append(f"{name} = {text}")
        return name

    def type(self, kind: Kind, varying: bool) -> str:
        return self.vector(self.names[kind], varying)

    def vector(self, element: str, varying: bool = True) -> str:
        return f"<{self.lanes} x {element}>" if varying else element

    def value(self, operand: Operand, varying: bool) -> str:
        """An operand, spread over the lanes if it is wanted varying and is not."""
        spread = varying and not operand.varying
        if isinstance(operand, Register):
            return self.splat(f"%{operand.name}", operand.kind) if spread else f"%{operand.name}"
        if operand.kind == "real":  # LLVM spells a float as the double of the same value
            text = f"0x{np.float64(self.program.dtype.type(operand.number)).view(np.uint64):016X}"
        else:
            text = str(int(operand.number))
        return f"splat ({self.names[operand.kind]} {text})" if spread else text

    def typed(self, operand: Operand, varying: bool) -> str:
        return f"{self.type(operand.kind, varying)} {self.value(operand, varying)}"

    def splat(self, scalar: str, kind: Kind) -> str:
        vector = self.type(kind, True)
        first = self.emit(f"insertelement {vector} poison, {self.names[kind]} {scalar}, i32 0")
        return self.emit(
            f"shufflevector {vector} {first}, {vector} poison, {self.vector('i32')} zeroinitializer"
        )

    def unpack(self, operand: Operand) -> list[str]:
        vector = self.typed(operand, True)
        return [self.emit(f"extractelement {vector}, i32 {lane}") for lane in range(self.lanes)]

    def call(self, result: str, function: str, arguments: Sequence[tuple[str, str]]) -> str:
        types = ", ".join(kind for kind, _ in arguments)
        self.declarations[f"declare {result} @{function}({types})"] = None
        return f"call {result} @{function}({', '.join(map(' '.join, arguments))})"

    def pack(self, kind: Kind, entries: Sequence[str]) -> str:
        packed, vector = "poison", self.type(kind, True)
        for lane, entry in enumerate(entries):
            text = f"insertelement {vector} {packed}, {self.names[kind]} {entry}, i32 {lane}"
            packed = self.emit(text)
        return f"bitcast {vector} {packed} to {vector}"


def listed(element: str, numbers: Iterable[int]) -> str:
    return f"<{', '.join(f'{element} {number}' for number in numbers)}>"
