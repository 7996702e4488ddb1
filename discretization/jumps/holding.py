"""Between two jumps the state stands still, so only time can change a rate or a potential.

Where it does, integrals are adaptive: a panel is cut until the 4-point Lobatto rule and its 7-point
Kronrod extension agree to `TOLERANCE`. Both read the panel's ends, so they notice a step change.
"""

from collections.abc import Callable

import numpy as np

from discretization.formulas.context import Context, Value

TOLERANCE = 1e-9  # of one panel: relative, and in the hazard absolute
NEGLIGIBLE = 1e-12  # an error in an integral, however small the integral is
NARROWEST = 1e-14  # a panel, as a fraction of the step
MOST_PANELS = 5000  # between two jumps, within one step

_OFFSETS = np.array([1, np.sqrt(2 / 3), np.sqrt(1 / 5)])
_NODES = np.concatenate([1 - _OFFSETS, [1], 1 + _OFFSETS[::-1]]) / 2
_KRONROD = np.array([77, 432, 625, 672, 625, 432, 77]) / 2940
_LOBATTO = np.array([1, 0, 5, 0, 5, 0, 1]) / 12

OfTime = Callable[[Value], Value]  # a function of the time since the step began


def _panel(f: OfTime, start: Value, width: Value) -> tuple[Value, Value, Value]:
    """The integral, its error, and f at the end."""
    values = [f(start + width * node) for node in _NODES]
    integral = sum(weight * value for weight, value in zip(_KRONROD, values))
    error = sum(weight * value for weight, value in zip(_KRONROD - _LOBATTO, values))
    return integral * width, np.abs(error) * width, values[-1]


def _counted(panels: Value, x: Value, context: Context) -> Value:
    def complaint(where: str, _: np.ndarray) -> str:
        return (
            f"a rate, potential or integrand changes too fast with `t` {where}: {MOST_PANELS:,} "
            "panels did not integrate it over one interval. Report at more `times`, or pass what "
            "changes as `inputs`."
        )

    return context.require(panels + 1, panels < MOST_PANELS, complaint, x)


def integral(f: OfTime, start: Value, end: Value, x: Value, context: Context) -> Value:
    """The integral of f from `start` to `end`."""

    def extend(now: tuple, context: Context) -> tuple:
        reached, width, total, panels = now
        last = width >= end - reached
        width = np.minimum(width, end - reached)
        part, error, _ = _panel(f, reached, width)
        rough = np.any(error > TOLERANCE * np.abs(part) + NEGLIGIBLE)
        rough = rough & (width > NARROWEST * context.dt)
        return (
            np.where(rough, reached, np.where(last, end, reached + width)),
            width * np.where(rough, 0.4, 1.5),
            np.where(rough, total, total + part),
            _counted(panels, x, context),
        )

    state = (start, end - start, np.zeros(np.shape(f(start))), 0.0)
    return context.repeat(lambda now: now[0] < end, extend, state)[2]


def first_ring(rate: OfTime, start: Value, hazard: Value, x: Value, context: Context) -> Value:
    """When the integral of `rate` from `start` reaches `hazard`; at the latest, the step's end.

    Each panel's width is Newton's guess at what remains, so the search and the sum are one loop.
    """
    end, narrowest = context.dt, NARROWEST * context.dt

    def extend(now: tuple, context: Context) -> tuple:
        reached, width, left, panels = now
        last = width >= end - reached
        width = np.minimum(width, end - reached)
        part, error, slope = _panel(rate, reached, width)
        rough, beyond = error > TOLERANCE, part > left + TOLERANCE
        again = (rough | beyond) & (width > narrowest)
        newton = (left - part) / np.maximum(slope, 1e-300)
        shorter = np.where(rough | (newton < -0.9 * width), 0.4 * width, width + newton)
        onward = np.maximum(np.minimum(newton, 1.5 * width), narrowest)
        return (
            np.where(again, reached, np.where(last, end, reached + width)),
            np.where(again, shorter, onward),
            np.where(again, left, left - part),
            _counted(panels, x, context),
        )

    guess = np.maximum(hazard / np.maximum(rate(start), 1e-300), narrowest)
    going = lambda now: (now[0] < end) & (now[2] > TOLERANCE)
    return context.repeat(going, extend, (start, guess, hazard, 0.0))[0]
