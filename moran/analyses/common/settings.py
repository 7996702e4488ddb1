"""The keywords that every call takes, declared and checked once."""

import difflib
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, TypedDict

import numpy as np
import psutil

from discretization.grid import checked_step
from discretization.schemes import scheme_named
from moran.selection import Rule, WeightedMoran, rule_from

MOST_PARTICLES = 2_000_000_000  # they are numbered in 32 bits


class Options(TypedDict, total=False):
    """The keywords that every call takes.

    Attributes:
        n_particles: The size of the population; 10,000 by default.
        dt: The longest time step. No step crosses a time of the data or of the output.
        scheme: The time-stepping scheme; "euler" by default.
        selection: The name of a selection rule, or a record from `moran.selection`.
        seed: A whole number, or the string that an earlier result recorded. By default, fresh.
        params: Values of parameters by name, in place of their defaults.
        inputs: Covariates: a DataFrame indexed by time. Each value holds until the next row.
        threads: The most threads to use; by default, one for each processor. It changes no result.
        compile: True makes a function that cannot be compiled an error; False compiles nothing.
    """

    n_particles: int
    dt: float | None
    scheme: str
    selection: str | Rule
    seed: int | str | None
    params: Mapping[str, Any] | None
    inputs: Any
    threads: int | None
    compile: bool | None


def whole_number(name: str, value: Any, least: int, most: float = np.inf) -> int:
    """`value` as an int; 1e4 will do."""
    number: Any = value
    if isinstance(value, bool) or not isinstance(value, Real) or number % 1 != 0 or number < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, but is {value!r}")
    if number > most:
        raise ValueError(f"{name} must be at most {most:,}, but is {value!r}")
    return int(number)


def _processors() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()


@dataclass(frozen=True)
class Settings:
    """`Options`, checked and with their defaults."""

    n_particles: int = 10_000
    dt: float | None = None
    scheme: str = "euler"
    selection: Rule = field(default_factory=WeightedMoran)
    seed: int = field(default_factory=lambda: secrets.randbits(128))
    params: Mapping[str, Any] = field(default_factory=dict)
    inputs: Any = None
    threads: int = field(default_factory=_processors)
    compile: bool | None = None
    given: frozenset[str] = frozenset()  # the keywords that the user passed, other than as None

    @classmethod
    def of(cls, call: str, options: Mapping[str, Any]) -> "Settings":
        for name in options.keys() - _CHECKS.keys():
            close = difflib.get_close_matches(name, list(_CHECKS), 1)
            hint = f"Did you mean `{close[0]}`?" if close else "Pass parameters in params={...}."
            raise TypeError(f"{call}() takes no keyword `{name}`. {hint}")
        given = {k: v for k, v in options.items() if v is not None or k == "n_particles"}
        checked = {name: _CHECKS[name](value) for name, value in given.items()}
        return cls(**checked, given=frozenset(given))

    def described(self) -> dict[str, Any]:
        """What determines a result, beside the seed and parameters, in types that JSON has."""
        return {
            "n_particles": self.n_particles,
            "dt": self.dt,
            "scheme": self.scheme,
            "selection": repr(self.selection),
            "compile": self.compile,
        }


def _seed(seed: Any) -> int:
    return whole_number(
        "seed", int(seed) if isinstance(seed, str) and seed.isdecimal() else seed, 0
    )


def _params(params: Any) -> dict[str, Any]:
    if not hasattr(params, "keys") or not all(isinstance(name, str) for name in params.keys()):  # noqa: SIM118
        raise TypeError(f"params must be a dict of values by name, but is {params!r}")
    return dict(params)


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True, False or None, but is {value!r}")
    return bool(value)


_CHECKS: dict[str, Any] = {
    "n_particles": lambda n: whole_number("n_particles", n, 1, MOST_PARTICLES),
    "dt": checked_step,
    "scheme": lambda name: scheme_named(name).name,
    "selection": rule_from,
    "seed": _seed,
    "params": _params,
    "inputs": lambda inputs: inputs,
    "threads": lambda n: whole_number("threads", n, 1),
    "compile": lambda value: _flag("compile", value),
}
