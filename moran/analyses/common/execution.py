"""Run the task of a public call, stamp its result, and issue its warnings."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from moran.analyses.common.settings import Settings
from moran.io.zones import with_zone
from moran.version import __version__
from moran.warnings import warn_caller


@dataclass(frozen=True)
class Outcome:
    """What a task found. It issues no warning itself, so that it can run anywhere."""

    dataset: xr.Dataset
    parameters: Mapping[str, Any]
    warnings: Sequence[Warning] = ()
    chosen: Mapping[str, Any] = field(default_factory=dict)  # settings beside the shared ones


Task = Callable[[Settings, np.random.SeedSequence], Outcome]


def branch(seed: np.random.SeedSequence, *key: int) -> np.random.SeedSequence:
    """An independent seed. Unlike `spawn`, it does not depend on earlier calls."""
    return np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, *key))


@cache
def _versions() -> str:
    libraries = {name: version(name) for name in ("numpy", "scipy", "numba", "llvmlite", "xarray")}
    return json.dumps({"moran": __version__, **libraries})


def execute(call: str, task: Task, settings: Settings) -> xr.Dataset:
    # Made-up data must not share its randomness with a filter that is given the same seed.
    seed = np.random.SeedSequence(settings.seed, spawn_key=(int(call == "synthetic_data"),))
    outcome = task(settings, seed)
    result = outcome.dataset
    scalars = {name: v for name, v in outcome.parameters.items() if isinstance(v, Real)}
    result.coords.update({
        f"{name}_parameter" if name in result.variables or name in result.dims else name: value
        for name, value in scalars.items()
    })  # fmt: skip
    warnings = {str(warning): warning for warning in outcome.warnings}
    result.attrs.update(
        call=call,
        seed=str(settings.seed),
        settings=json.dumps(settings.described() | dict(outcome.chosen)),
        versions=_versions(),
        warnings=json.dumps(list(warnings)),
    )
    for warning in warnings.values():
        warn_caller(warning)
    return with_zone(result)
