"""The derivative of log Z as a sum along paths: Fisher's identity.

A parameter has a score if the weight of a path is smooth in it and the possible paths stay the
same. That rules out the noise, the walls, and the place of a step or a kink in the potential.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from discretization import DiscreteModel
from discretization.context import Context, Value
from discretization.path_sums import Term
from discretization.records import Trial
from discretization.stages import Staging
from moran.analyses.common.long_run import Question
from moran.compiler.derivatives import jvp
from moran.compiler.staging.context import real_nodes
from moran.compiler.staging.derived import sketch
from moran.models.smoothness import has_kinks, moving

WEIGHING_ROLES = frozenset({"potential", "log_potential", "initial"})  # the start leaves no slope


def score_name(parameter: str) -> str:
    return f"score/{parameter}"


def with_scores(question: Question, staging: Staging, names: Sequence[str]) -> Question:
    """Also ask for the slope of the score, for each of these parameters that has one."""
    if any(function.takes("law") for function in staging.functions):
        return question
    model, step = question.model, staging.step
    sums, integrate = dict(question.sums), dict(question.integrate)
    for name in names:
        takers = [f for f in staging.functions if f.takes(name) and f not in question.functions]
        roles = {function.role for function in takers} - WEIGHING_ROLES
        if not roles and isinstance(model, DiscreteModel):
            if (weight := model.log_weight) and _is_smooth(weight, name, staging):
                sums[score_name(name)] = _in_parameter(weight, name)
        elif not roles and step and (potential := step.dynamics.potential):
            if _is_smooth(lambda x, _, context, f=potential: f(x, context), name, staging):  # type: ignore[misc]
                minus = lambda x, context, f=potential: -f(x, context)
                integrate[score_name(name)] = _in_parameter(minus, name)
        elif roles == {"drift"} and _has_plain_density(staging):
            if _is_smooth(staging.log_density, name, staging):
                sums[score_name(name)] = _in_parameter(staging.log_density, name)
    return replace(question, sums=sums, integrate=integrate)


def _has_plain_density(staging: Staging) -> bool:
    step = staging.step
    return step is not None and not step.dynamics.log_guide and not staging.why_no_density()


def _in_parameter(formula: Callable[..., Value], name: str) -> Callable[..., Value]:
    """The derivative of a formula of some states and a context, with the states held still."""

    def derivative(*arguments: Any) -> Value:
        *states, context = arguments
        at = lambda value: formula(*states, context.but(values={**context.values, name: value}))
        return jvp(at, context.values[name], 1.0)[1]

    return derivative


def _is_smooth(term: Term, name: str, staging: Staging) -> bool:
    x, context = sketch(Trial(Context(staging.space, staging.parameters), staging.initial))
    with np.errstate(all="ignore"):
        nodes = moving(real_nodes(term(x, x, context)), context.values[name])
    return not has_kinks(nodes) and all(node.kind == "real" for node in nodes)
