"""Cut a display into tokens, with its typography dropped, and then into relations."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, TypeAlias

Tokens: TypeAlias = tuple[str, ...]

TYPOGRAPHY = re.compile(
    r"\\(?:[bB]igg?[lr]?|left|right|displaystyle)(?![a-zA-Z])|\\(?:begin|end)\{(?:aligned|gathered)\}"
    r"|\\tag\{.*?\}|(?<!\\)\\[,;!: ]|&|\.(?!\d)|(?<=\\\\)\[[\d.]+(?:pt|e[mx])\]"
)
WORD = r"\\(?:operatorname|mathrm|text)\{[^{}]*\}"
TOKEN = re.compile(rf"{WORD}|\\[a-zA-Z]+|\\.|\S")
ACCENTS = {r"\bar", r"\hat", r"\tilde", r"\dot", r"\mathbb", r"\mathcal", r"\mathsf", r"\mathrm"}
SYNONYMS = {r"\tfrac": r"\frac", r"\dfrac": r"\frac", r"\Vert": r"\|", r"\leq": r"\le"}
SYNONYMS |= {r"\lvert": "|", r"\rvert": "|", r"\lVert": r"\|", r"\rVert": r"\|", r"\geq": r"\ge"}
BRACKETS = {"(": ")", "[": "]", "{": "}", r"\{": r"\}", r"\langle": r"\rangle"}
BRACKETS |= {r"\lfloor": r"\rfloor"}
EQUALITIES = ("=", r"\approx", r"\propto", r"\sim", r"\to")
RELATIONS = (*EQUALITIES, "<", r"\le", ">", r"\ge", r"\succ", r"\succeq")
CONTINUATIONS = (*RELATIONS, "+", "-", r"\cdot", r"\times")
BREAKS = (",", ";", r"\\", r"\quad", r"\qquad")


class Relation(NamedTuple):
    """Two neighbouring sides of a display. An expression that stands alone has only `right`."""

    left: Tokens
    sign: str
    right: Tokens

    def __str__(self) -> str:
        return " ".join([*self.left, self.sign, *self.right]).strip()


def tokenise(latex: str) -> Tokens:
    """An accent or a prime joins its letter, and braces around one token are dropped."""
    tokens: list[str] = []
    for token in TOKEN.findall(TYPOGRAPHY.sub(" ", latex)):
        token = SYNONYMS.get(token, token)
        if token == "}" and tokens[-2:-1] == ["{"]:
            token, _ = tokens.pop(), tokens.pop()
        while tokens and token != "{" and token not in ACCENTS and tokens[-1] in ACCENTS:
            token = f"{tokens.pop()}{{{token}}}"
        if token == "'" and tokens and tokens[-1] != ")":
            token = tokens.pop() + token
        tokens.append(token)
    return tuple(tokens)


def outermost(tokens: Tokens) -> Iterator[int]:
    """The places of the tokens that are in no bracket, and are no subscript or exponent."""
    depth = 0
    for place, token in enumerate(tokens):
        depth += token in BRACKETS
        if depth == 0 and tokens[place - 1 : place] not in (("_",), ("^",)):
            yield place
        depth -= token in BRACKETS.values()


def split(tokens: Tokens, marks: tuple[str, ...]) -> tuple[list[Tokens], list[str]]:
    """The pieces between the outermost marks, and those marks."""
    places = [place for place in outermost(tokens) if tokens[place] in marks]
    pieces = [tokens[start + 1 : end] for start, end in pairwise([-1, *places, len(tokens)])]
    return pieces, [tokens[place] for place in places]


def relations(latex: str) -> list[Relation]:
    """a = b ≤ c gives two. Words, conditions in brackets and "< ∞" state nothing to check."""
    clauses: list[Tokens] = []
    for piece in split(tokenise(latex), BREAKS)[0]:
        words = [place for place in outermost(piece) if piece[place].startswith(r"\text{")]
        if not (piece := piece[: min(words, default=None)]):
            continue
        if clauses and (piece[0] in CONTINUATIONS or clauses[-1][-1] in CONTINUATIONS):
            clauses[-1] += piece
        elif not clauses or any(outermost(piece)):
            clauses.append(piece)
    found = []
    for clause in clauses:
        sides, signs = split(clause, RELATIONS)
        found += list(map(Relation, sides, signs, sides[1:])) or [Relation((), "", clause)]
    return [relation for relation in found if relation[1:] != ("<", (r"\infty",))]
