from typing import Any

from discretization.records import Dynamics


def with_reactions(dynamics: Dynamics, rates: Any, changes: Any) -> Dynamics:
    if rates is not None or changes is not None:
        raise NotImplementedError
    return dynamics


def with_tilt(dynamics: Dynamics, tilt: Any) -> Dynamics:
    if tilt is not None:
        raise NotImplementedError
    return dynamics
