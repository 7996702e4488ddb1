"""Digests that tell whether a checkpoint belongs to a call. They are the same in every process.

`digest` goes by values: a function counts by its code, defaults, closure and the globals that it
names, and not by its place in a file. `program_digest` goes by what was traced, and so also notices
what a function took from elsewhere, such as a file.
"""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from moran.compiler.graph import in_order
from moran.compiler.tables import Table
from moran.engine.program import Program

_OWN = ("moran", "discretization")
_STATEFUL = (np.random.RandomState, np.random.Generator)  # frozen SciPy laws hold the global one


def digest(value: Any) -> str:
    return _Digester().of(value).hex()


def program_digest(program: Program) -> str:
    order = in_order([root for op in program.operations for root in op.update.roots])
    place = {node: k for k, node in enumerate(order)}
    values = [n.value for n in order if n.op in ("constant", "input") or isinstance(n.value, Table)]
    code = repr([(node.op, *(place[arg] for arg in node.args)) for node in order])
    return digest([code, values, program.parameters])


class _Digester:
    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, bytes]] = {}  # holding each value keeps its id its own

    def of(self, value: Any) -> bytes:
        if id(value) not in self._known:
            self._known[id(value)] = value, b"itself"
            result = hashlib.sha256(type(value).__name__.encode())
            if value is None or isinstance(value, bool | int | float | complex | str | bytes):
                result.update(repr(value).encode())
            elif isinstance(value, np.ndarray | np.generic) and value.dtype != object:
                result.update(repr((value.dtype.str, value.shape)).encode() + value.tobytes())
            elif isinstance(value, set | frozenset):
                result.update(b"".join(sorted(map(self.of, value))))
            else:
                result.update(b"".join(map(self.of, _parts(value))))
            self._known[id(value)] = value, result.digest()
        return self._known[id(value)][1]


def _parts(value: Any) -> Any:
    match value:
        case list() | tuple():
            return value
        case np.ndarray():
            return value.shape, value.tolist()
        case xr.Dataset():
            return value.variables.items()
        case xr.DataArray():
            return value.name, value.variable, value.coords.variables
        case xr.Variable():
            return value.dims, value.values, value.attrs
        case pd.DataFrame():
            return value.items()
        case pd.Series():
            return value.name, value.index, value.to_numpy()
        case pd.DatetimeIndex():
            return str(value.dtype), value.asi8
        case pd.Index():
            return str(value.dtype), value.to_numpy()
        case Mapping():
            return value.items()
        case ModuleType():
            return [value.__name__]
        case CodeType():
            return value.co_code, value.co_consts, value.co_names, value.co_varnames
        case FunctionType():
            return _function_parts(value)
        case type():
            own = [base for base in value.__mro__ if not _is_installed(base.__module__)]
            return value.__qualname__, [_class_parts(base) for base in own]
        case property():
            return [value.fget]
    return _object_parts(value)


def _is_installed(module: str | None) -> bool:
    """Whether it is a library's, whose globals are not the user's to change."""
    package = (module or "").partition(".")[0]
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    if package == "__main__":
        return False
    return package in _OWN or package in sys.stdlib_module_names or "-packages" in path


def _class_parts(cls: type) -> dict[str, Any]:
    kept = lambda name: name == "__call__" or not name.startswith(("__", "_abc_"))
    return {name: value for name, value in vars(cls).items() if kept(name)}


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _function_parts(function: FunctionType) -> list[Any]:
    cells = []
    for cell in function.__closure__ or ():
        try:
            cells.append(cell.cell_contents)
        except ValueError:  # a name that is not bound yet
            continue
    parts = [function.__code__, function.__defaults__, function.__kwdefaults__, cells]
    if not _is_installed(function.__module__):
        names, spaces = list(_names(function.__code__)), [function.__globals__]
        for space in spaces:
            parts.append(named := [space[name] for name in names if name in space])
            for module in (*named, *cells):
                mine = isinstance(module, ModuleType) and not _is_installed(module.__name__)
                if mine and not any(vars(module) is other for other in spaces):
                    spaces.append(vars(module))
    return parts


def _object_parts(value: Any) -> list[Any]:
    """What pickle would save of it, less what was cached."""
    if isinstance(value, _STATEFUL):
        return []
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    try:
        reduced = value.__reduce_ex__(4)
    except TypeError:  # such as a lock or an open file
        return []
    if isinstance(reduced, str):
        return [reduced]
    rebuild, arguments, state, items, entries = [*reduced, None, None, None][:5]
    if isinstance(state, dict):
        cached = lambda name: isinstance(getattr(type(value), str(name), None), cached_property)
        state = {name: part for name, part in state.items() if not cached(name)}
    return [getattr(rebuild, "__name__", ""), arguments, state, [*(items or ()), *(entries or ())]]
