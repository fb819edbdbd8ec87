"""The reader of printed formulas, against the same formulas written in SymPy."""

import numpy as np
import pytest
import sympy as sp
from scipy.linalg import expm, solve_continuous_lyapunov

pytest.importorskip("matplotlib")

from sgdbayes.book import Printed, check_close, expect, explore
from sgdbayes.symbolic import SymmetricMatrix

d = sp.Symbol("d", integer=True, positive=True)
a, x, eta, S, w = sp.symbols("a x eta S w", positive=True)
A, Sigma, B = SymmetricMatrix("A", d), SymmetricMatrix("Sigma", d), sp.MatrixSymbol("B", d, d)
theta, f = sp.MatrixSymbol("theta", d, 1), sp.Function("f")
M = sp.ImmutableMatrix([[1, 2], [3, 4]])
NAMES = {
    "M": M,
    "v": M[:, 0],
    "f": f,
    "i": 2,
    "j": range(1, 3),
    r"\Gamma": {0: a, 1: x},
    r"\hat\theta'": 5,
    r"\Sigma_{\mathrm{post}}": 6,
    r"\frac{d\mu_t}{dt}": 8,
    r"\mathbb E": sp.Function("E"),
    r"\langle\rangle": sp.Function("mean"),
    r"\nabla": lambda value: sp.Matrix([value.diff(a), value.diff(x)]),
    r"\partial": lambda i: lambda value: value.diff([a, x][i - 1]),
}


def claim(*displays):
    return Printed([("my-result", "", latex) for latex in displays])["my-result"]


@pytest.mark.parametrize(
    ("latex", "expected"),
    [
        (r"A\Sigma + \Sigma A - \eta\,A\Sigma A", A * Sigma + Sigma * A - eta * A * Sigma * A),
        (r"\frac\eta S\,BB^\top", eta / S * B * B.T),
        (r"(AB)^\top A^{-1}", B.T * A * A.I),
        (r"\bigl[A, B\bigr]", A * B - B * A),
        (r"\tfrac12\,\theta^\top A\,\theta", sp.trace(theta.T * A * theta) / 2),
        (r"v\,(v^\top v - 1)", 9 * M[:, 0]),
        (r"\frac12 3 + 12 x^2 + 0.5", 2 + 12 * x**2),
        (r"-x^2 + a", a - x**2),
        (r"1 - \eta^2 a/4", 1 - eta**2 * a / 4),
        (r"e^{-1/(2x)}\sqrt{a}", sp.exp(-1 / (2 * x)) * sp.sqrt(a)),
        (r"\frac2\pi\arctan\frac ax + \sin 2x", 2 / sp.pi * sp.atan(a / x) + sp.sin(2 * x)),
        (r"\log\det(2M) + a\operatorname{tr}M", sp.log(-8) + 5 * a),
        (r"\left| a - x \right|^2 + \|v\|^2", (a - x) ** 2 + 10),
        (r"\min\left(1,\; a\right)", sp.Min(1, a)),
        (r"M_{i1} + v_i^2 + \Gamma_{i-1}\Gamma_0", 3 + 9 + x * a),
        (r"\hat{\theta}'^2 + \Sigma_{\mathrm{post}} + \frac{d\mu_t}{dt}", 39),
        (r"f(x)^2 a\,(1 + x)", f(x) ** 2 * a * (1 + x)),
        (r"\nabla f(x)^\top v", 3 * f(x).diff(x)),
        (r"\sum_j\partial_j(a^j x) + 1", x + a**2 + 1),
        (r"\Gamma_{v_1}", x),
        (r"\sum_{n=1}^3 n^2 + \sum_{j<i} 10j", 24),
        (r"\sum_{n \in j} f(n \mid a, x)", f(1, a, x) + f(2, a, x)),
        (r"\sum_{k\ge1} 2^{-k} + \int_0^a x\int_0^x y\,dy\,dx", 1 + a**4 / 8),
        (r"\mathbb E\,(a + x)^2 x", sp.Function("E")((a + x) ** 2 * x)),
        (r"\mathbb E[a]\,x\,\langle a\rangle", sp.Function("E")(a) * x * sp.Function("mean")(a)),
        (r"(1, -1)", sp.Matrix([[1, -1]])),
    ],
)
def test_reading(latex, expected):
    given = claim(f"0 = {latex}").where(A, B, Sigma, theta, a, x, eta, S, NAMES)
    ((_, found),) = given.sides()
    assert found.doit() == sp.sympify(expected).doit()


@pytest.mark.parametrize(
    ("latex", "cause"),
    [
        ("a = b", "no value is given for 'b'"),
        ("a = a_k", "no value is given for 'k'"),
        ("a = 2a/2a", "ambiguous"),
        ("A = 1 + A", "adds a scalar to a matrix"),
        ("A = a", "adds a scalar to a matrix"),
        (r"A = \frac{A^2}{A}", "divides by a matrix"),
        ("a = (a", "not closed"),
        ("a = a +", "missing"),
        (r"a = \log", "nothing to act on"),
        ("a", "no relation"),
        ("AB = BA", "False"),
        ("a < 2a", "inequality"),
    ],
)
def test_what_cannot_be_read_or_proved_names_its_result(latex, cause):
    with pytest.raises(AssertionError, match=f"my-result fails.*{cause}"):
        claim(latex).where(a, A, B).prove(wrong={"zero": 0}, scope="s")


@pytest.mark.parametrize("name", ["a + x", r"\frac{a}{x}", "a/x"])
def test_arithmetic_cannot_be_passed_off_as_a_name(name):
    with pytest.raises(ValueError, match="not a name"):
        claim("a = x").where({name: 1})


def test_the_displays_of_results_and_tags_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "$$\na = 1\n$$\n\n$$\nb = 2. \\tag{M1}\n$$\n\n:::{prf:lemma} Title\n:label: own\n\n$$\n"
        "\\begin{aligned}\nc &= 3 \\\\\n&\\quad + d \\le 5, \\\\[4pt]\n"
        "e &= 6 &&\\text{for large } e\n"
        "\\end{aligned}\n$$ (both)\n\n$$\nf = 7 \\qquad (t \\ge 0).\n$$\n:::\n"
    )
    printed = Printed.read(page)
    assert [display[:2] for display in printed.displays] == [
        ("", "M1"),
        ("own", "both"),
        ("own", ""),
    ]
    found = list(map(str, printed.relations("own")))
    assert found == ["c = 3 + d", r"3 + d \le 5", "e = 6", "f = 7"]
    with pytest.raises(KeyError, match="'other'"):
        printed["other"]


def test_a_definition_counts_as_read_only_if_the_claim_needs_it():
    both = claim(r"\Sigma_w = 2Y, \qquad Y = a^2, \qquad z = 3a").where(
        a, Sigma_w=2 * a**2, z=3 * a
    )
    proof = both[0].prove(wrong={"half": "Y"}, scope="s")
    assert (proof.label, len(proof.formulas)) == ("my-result", 2)
    assert both[2].prove(wrong={"square": "Y"}, scope="s").formulas == ("z = 3 a",)
    assert len(both.prove(wrong={"a whole relation": "z = a"}, scope="s").formulas) == 3
    with pytest.raises(AssertionError, match="'same' was not refuted"):
        both.prove(wrong={"same": "2a^2"}, scope="s")


def test_matrices_of_any_size_are_proved():
    square = claim(r"(A + B)^2 = A^2 + AB + BA + B^2, \qquad A - A^\top = 0").where(A, B)
    assert square.prove(wrong={"commuting": "A^2 + 2AB + B^2"}, scope="s").kind == "symbolic"


def test_a_remainder_has_its_order():
    def prove(latex):
        return claim(latex).where(x, w).prove(wrong={"zero": 0}, scope="s")

    assert prove("e^x = 1 + x + O(x^2)").rejected == ("zero",)
    assert prove(r"\frac1{1 + w} = \frac1w + O(w^{-2})").rejected == ("zero",)
    with pytest.raises(AssertionError, match="False"):
        prove("e^x = 1 + x + O(x^3)")


G, D = np.array([[1.0, 1], [0, 2]]), np.array([[2.0, 1], [1, 3]])
COV = solve_continuous_lyapunov(G, D)


def test_numbers():
    decay = claim(r"X = e^{-Gt}D^{-1}, \qquad q \propto \int_0^t e^{-x}\,dx").where(G=G, D=D)
    cases = [
        {"t": t, "X": expm(-G * t) @ np.linalg.inv(D), "q": 3 - 3 * np.exp(-t)} for t in (0.5, 2.0)
    ]
    decay = decay.where({r"\propto": 3}).each(cases)
    assert decay.check_close(tolerance=1e-9, wrong={"reversed": "D^{-1}e^{-Gt}"}).formulas
    with pytest.raises(AssertionError, match="too weak"):
        decay.check_close(tolerance=1e-9, wrong={"same": "X"})
    with pytest.raises(AssertionError, match=r"my-result fails: q.*left side is"):
        decay.where(q=1).check_close(tolerance=1e-9, wrong={"zero": 0})


def test_integrals_may_be_combined_once_they_are_defined():
    lyapunov = claim(r"GX + XG^\top = D, \qquad X = \int_0^\infty e^{-Gt} D e^{-G^\top t}\,dt")
    given = lyapunov.where(G=G.astype(int), D=D.astype(int))
    assert len(given.check_close(tolerance=1e-7, wrong={"half": "D/2"}).formulas) == 2


@pytest.mark.parametrize(
    ("true", "false"), [(r"1 + x \le e^x", r"1 + 2x \le e^x"), (r"D \succ 0", r"D \succ 2I")]
)
def test_inequalities(true, false):
    def check(latex, other):
        given = claim(latex).where(D=D, I=np.eye(2)).each(x=[-1.0, 0.0, 0.5])
        return given.check_close(tolerance=1e-12, wrong={"other": other})

    assert check(true, false).kind == "numerical"
    with pytest.raises(AssertionError, match="my-result fails"):
        check(false, true)


def test_a_tight_bound_cannot_be_loosened():
    def check(latex):
        given = claim(latex).each(x=[0.0, 0.5])
        return given.check_close(tolerance=1e-12, wrong={"one": 1}, tight=True)

    assert check(r"1 + x \le e^x").rejected == ("one",)
    with pytest.raises(AssertionError, match="no case attains"):
        check(r"1 + x \le 7e^x")


@pytest.mark.parametrize("scale", [1, 7])
def test_an_estimate_may_stand_on_both_sides_and_in_each_case(scale):
    draws = np.random.default_rng(0).multivariate_normal([0, 0], COV, (200, 2, 300))
    moments = draws.mT @ draws / 300 * np.reshape([1, 2], (2, 1, 1))
    lyapunov = claim(rf"G\Sigma = s D - {scale}\Sigma G^\top").where(G=G, D=D).each(s=[1, 2])
    options = {"estimates": {r"\Sigma": moments}, "wrong": {"no s": r"D - \Sigma G^\top"}}
    if scale == 1:
        assert "200 chains" in lyapunov.check_estimate(**options).summary
    else:
        with pytest.raises(AssertionError, match="my-result fails"):
            lyapunov.check_estimate(**options)


def test_an_estimate_that_is_constant_in_one_case_is_named_as_such():
    shares = np.column_stack([np.arange(40) % 2, np.ones(40)])
    with pytest.raises(AssertionError, match="constant or NaN"):
        claim("p = s").each(s=[0.5, 1]).check_estimate({"p": shares}, wrong={"zero": 0})


def test_a_reader_who_explores_is_told_in_words(capsys):
    explore()
    try:
        expect(True, "all is well")
        expect(False, "the cloud is round")
        notes = [
            check_close(1, 2, tolerance=0.1, wrong={"zero": 0}),
            claim("1 = 2").check_close(tolerance=0.1, wrong={"zero": 0}),
        ]
    finally:
        explore(False)
    assert capsys.readouterr().out.count("✗") == 1
    assert all(repr(note).startswith("✗ With these settings") for note in notes)
    with pytest.raises(AssertionError, match="the cloud is round"):
        expect(False, "the cloud is round")
