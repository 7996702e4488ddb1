"""Datasets side by side along new dimensions, even if some are missing or of other sizes."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr


def stack(datasets: Sequence[xr.Dataset | None], sizes: Mapping[Hashable, int]) -> xr.Dataset:
    """Gaps hold NaN, or -1 among integers. Coordinates that all share stay as they are.

    Args:
        datasets: In row-major order; at least one must be there.
        sizes: The new dimensions, which come first.
    """
    present = _aligned({k: dataset for k, dataset in enumerate(datasets) if dataset is not None})
    stacked, coords = {}, {name for dataset in present.values() for name in dataset.coords}
    every = {k: dataset.variables for k, dataset in present.items()}
    for name in dict.fromkeys(name for variables in every.values() for name in variables):
        parts = {k: variables[name] for k, variables in every.items() if name in variables}
        first = next(iter(parts.values()))
        if name in coords and all(first.equals(part) for part in parts.values()):
            stacked[name] = first
            continue
        shape = tuple(map(max, zip(*(part.shape for part in parts.values()))))
        dtype = np.result_type(*{part.dtype for part in parts.values()})
        values = np.full((len(datasets), *shape), _gap(dtype), dtype)
        for k, part in parts.items():
            values[k, *map(slice, part.shape)] = part.values
        values = values.reshape(*sizes.values(), *shape)
        stacked[name] = xr.Variable((*sizes, *first.dims), values, first.attrs)
    return xr.Dataset(
        {name: variable for name, variable in stacked.items() if name not in coords},
        {name: variable for name, variable in stacked.items() if name in coords},
    )


def differing_indexes(datasets: Sequence[xr.Dataset]) -> set[Hashable]:
    first = datasets[0].xindexes
    return {
        name
        for dataset in datasets[1:]
        for name, index in dataset.xindexes.items()
        if name in first and not index.equals(first[name])
    }


def _aligned(datasets: dict[int, xr.Dataset]) -> dict[int, xr.Dataset]:
    every = list(datasets.values())
    if not (differing := differing_indexes(every)):
        return datasets
    others = {dim for dataset in every for dim in dataset.dims} - differing
    gaps = {name: _gap(variable.dtype) for name, variable in every[0].variables.items()}
    return dict(zip(datasets, xr.align(*every, join="outer", exclude=others, fill_value=gaps)))


def _gap(dtype: np.dtype) -> Any:
    if dtype.kind in "mM":
        return np.array("NaT", dtype)[()]
    return {"f": np.nan, "i": -1, "U": "", "O": ""}.get(dtype.kind, 0)
