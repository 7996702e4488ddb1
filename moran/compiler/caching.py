"""Numba's cache, for functions that take code and constants from other files.

Numba watches only a function's own file, so after an edit or an upgrade it would go on loading code
with the old helpers built in. It names a cache after the function, so that name gets a digest of
every file of ours that the function's module imports, directly or not.
"""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import numba

ROOT = Path(__file__).parents[2]
# `ast` would take longer than all of `import moran`. A test holds this pattern to its answers.
_IMPORT = re.compile(r"\n *(?:from ([\w.]+) )?import (\([^)]*|.*)")
_NAME = re.compile(r"#.*|as \w+|([\w.]+)")


def cached(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, with a cache."""
    jit = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
    return lambda function: jit(_versioned(function))


def cached_callback(signature: str, function: Callable[..., Any]) -> Any:
    """`numba.cfunc`, with a cache."""
    return numba.cfunc(signature, cache=True)(_versioned(function))


def _versioned(function: Callable[..., Any]) -> Callable[..., Any]:
    function.__qualname__ += f"_{_digest(function.__module__)}"
    return function


@cache
def _digest(module: str) -> str:
    found: dict[str, str] = {}
    waiting = {module}
    while waiting:
        name = waiting.pop()
        found[name] = _source(name)
        waiting |= imported_by(name) - found.keys()
    return hashlib.sha256("".join(found[name] for name in sorted(found)).encode()).hexdigest()[:12]


@cache
def imported_by(module: str) -> frozenset[str]:
    """The modules of ours that this one takes names from."""
    package = ".".join(_files(module)[0].relative_to(ROOT).parts[:-1])
    found = set()
    for origin, names in _IMPORT.findall("\n" + _source(module)):
        origin = origin and resolve_name(origin, package)
        for name in filter(None, _NAME.findall(names)):
            whole = f"{origin}.{name}" if origin else name
            found.add(whole if _files(whole) else origin)
    return frozenset(filter(_files, found))


@cache
def _source(module: str) -> str:
    return _files(module)[0].read_text(encoding="utf-8")


@cache
def _files(module: str) -> list[Path]:
    """The module's file, if it is ours."""
    if module.partition(".")[0] not in ("moran", "discretization"):
        return []
    path = ROOT.joinpath(*module.split("."))
    return [file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()]
