"""Time-stepping schemes, one to a file."""

from discretization.schemes.euler import EULER
from discretization.schemes.scheme import Scheme
from discretization.schemes.weak2 import WEAK2

SCHEMES = {scheme.name: scheme for scheme in (EULER, WEAK2)}


def scheme_named(name: str) -> Scheme:
    if not isinstance(name, str) or name not in SCHEMES:
        raise ValueError(f"scheme must be one of {list(SCHEMES)}, but is {name!r}")
    return SCHEMES[name]
