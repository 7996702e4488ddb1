"""Write `coefficients.py`. Run this file as a script, with mpmath installed.

Each polynomial starts as a Chebyshev interpolant in 50 digits. Lawson's reweighted least squares
then levels its weighted error, which makes it minimax to within a few percent.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath as mp  # type: ignore
import numpy as np

Function = Callable[[Any], Any]
mp.mp.dps = 50


def minimax(
    function: Function, low: float, high: float, terms: int, weight: Function | None = None
) -> tuple[list[float], float]:
    """Coefficients, constant first, and the largest weighted error (by default, relative)."""
    start = mp.chebyfit(function, [low, high], terms)
    unit = np.cos(np.pi * (np.arange(200) + 0.5) / 200)
    points = [mp.mpf(low + (high - low) * (u + 1) / 2) for u in unit]
    values = [function(x) for x in points]
    weights = np.array([float(weight(x) if weight else 1 / v) for x, v in zip(points, values)])
    error = weights * [float(v - mp.polyval(start, x)) for x, v in zip(points, values)]
    basis = weights[:, None] * np.polynomial.chebyshev.chebvander(unit, terms - 1)
    emphasis = np.ones(unit.size)
    for _ in range(100):
        root = np.sqrt(emphasis / emphasis.sum())
        change = np.linalg.lstsq(root[:, None] * basis, root * error)[0]
        left = np.abs(error - basis @ change)
        emphasis = root**2 * left
    series = np.polynomial.Chebyshev(change, [low, high]).convert(kind=np.polynomial.Polynomial)
    return [float(a + b) for a, b in zip(start[::-1], series.coef)], left.max()


def in_square(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z))


def odd_tail(function: Function) -> Function:
    """P, where function(x) = x + x^3 P(x^2)."""
    return in_square(lambda x: (function(x) - x) / x**3)


def exp_tail(r: Any) -> Any:
    return mp.hyp1f1(1, 3, r) / 2


HALF_LOG_2, LOG_REACH, ROOT_2 = 0.34658, 0.029438, mp.sqrt(2)
same: Function = lambda x: x

# fmt: off
FITS: dict[str, tuple[Any, ...]] = {
    "EXP_SHORT": ("exp(r) = 1 + r P(r)", lambda r: mp.hyp1f1(1, 2, r),
        -HALF_LOG_2, HALF_LOG_2, 10, lambda r: r / mp.exp(r)),
    "EXP": ("exp(r) = 1 + r + r^2 P(r)", exp_tail, -HALF_LOG_2, HALF_LOG_2, 11, same),
    "LOG": ("2 atanh(s) = 2 s + s^3 P(s^2)", lambda z: 2 * odd_tail(mp.atanh)(z),
        0, LOG_REACH, 7, same),
    "RADIUS": ("-4 atanh(s) = s P(s^2)", in_square(lambda s: -4 * mp.atanh(s) / s),
        0, LOG_REACH, 6),
    "HALF_ANGLE_SIN": ("sqrt(2) sin(pi a / 2) = a P(a^2)",
        in_square(lambda a: ROOT_2 * mp.sinpi(a / 2) / a), 0, 0.25, 6, mp.sqrt),
    "HALF_ANGLE_COS": ("sqrt(2) cos(pi a / 2) = P(a^2)",
        in_square(lambda a: ROOT_2 * mp.cospi(a / 2)), 0, 0.25, 7),
}
# fmt: on


def main() -> None:
    lines = ['"""Minimax polynomials, constant term first. Written by `fit_coefficients.py`."""']
    lines += ["", "# fmt: off"]
    for name, (meaning, function, low, high, *rest) in FITS.items():
        values, error = minimax(function, low, high, *rest)
        lines += [f"# {meaning}, on [{low}, {high}]; weighted error {error:.1e}", f"{name} = ("]
        for k in range(0, len(values), 3):
            lines.append("    " + " ".join(f"{value!r}," for value in values[k : k + 3]))
        lines.append(")")
    Path(__file__).with_name("coefficients.py").write_text("\n".join([*lines, "# fmt: on", ""]))


if __name__ == "__main__":
    main()
