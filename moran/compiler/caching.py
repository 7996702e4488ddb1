"""Numba's cache, for functions that take code and constants from other files.

Numba watches only a function's own file, so after an edit or an upgrade it would go on loading code
with the old helpers built in. It names a cache after the function, so a digest goes into that name.
"""

import hashlib
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numba

ROOT = Path(__file__).parents[2]
BUILT_IN = (
    "discretization/formulas/path_sums.py",
    "moran/compiler/caching.py",
    "moran/compiler/kernel.py",
    "moran/compiler/lanes.py",
    "moran/engine/native/families.py",
    "moran/engine/native/layout.py",
    "moran/estimators/ancestry/lineage.py",
    "moran/estimators/smoothing/marginals.py",
)


def version_of(sources: Iterable[Path]) -> int:
    """A number that changes with these files. Numba's cache also watches a function's closure."""
    return int(hashlib.sha256(b"".join(map(Path.read_bytes, sorted(sources)))).hexdigest()[:15], 16)


@cache
def _digest() -> str:
    return f"{version_of(ROOT / name for name in BUILT_IN):015x}"


def cached(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` with a cache, for a function that uses only its own file and `BUILT_IN`."""

    def decorate(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{_digest()[:12]}"
        return numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)

    return decorate
