"""Estimates as the variables of a Dataset."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from discretization.stages import Staging

if TYPE_CHECKING:
    from moran.engine.program import Program
    from moran.estimators.standard_errors import Estimates

FORMAT_VERSION = 1  # of a result's variables and attributes, and of the `state` that it may keep


def state_dimensions(staging: Staging) -> tuple[str, ...]:
    return ("component",) if staging.space.shape else ()


def component_coordinates(staging: Staging) -> dict[str, Any]:
    if staging.space.shape:
        return {"component": list(staging.names or range(staging.space.size))}
    return {"component": staging.names[0]} if staging.names else {}


def channel_variables(program: Program, estimates: Estimates, suffix: str = "") -> dict[str, Any]:
    """Over `time`: the state's moments, each output's mean, and the population's health."""
    variables: dict[str, Any] = {}
    for channel in program.channels:
        like_state = channel.shape == program.staging.space.shape
        shape = (
            (channel.rows.stop - channel.first,) if like_state and channel.shape else channel.shape
        )
        own = tuple(f"{channel.name}_axis{k}" for k in range(len(shape)))
        dims = ("time", *(state_dimensions(program.staging) if like_state else own))
        name = f"x_mean{suffix}" if channel.name == "x" else f"{channel.name}{suffix}"
        columns = {name: estimates.mean, f"{name}_se": estimates.mean_variance}
        if channel.name == "x":
            columns[f"x_variance{suffix}"] = estimates.variance
        for key, values in columns.items():
            values = values[:, channel.rows].reshape(-1, *shape)
            variables[key] = dims, np.sqrt(values) if key == f"{name}_se" else values.copy()
    if not suffix:
        health = {"ess": estimates.ess, "families": estimates.families, "jumps": estimates.jumps}
        variables |= {name: ("time", values.copy()) for name, values in health.items()}
    return variables
