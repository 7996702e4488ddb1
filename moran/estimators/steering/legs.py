"""The Gaussian filter, leg by leg: predict, judge the reading, look back if need be, and update.

A leg runs from one Gaussian reading to the next. Other observations and potentials are left out,
which only makes the filter vaguer than the particles.
"""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np

from moran.compiler import kernel, lanes
from moran.estimators.steering.factors import (
    Array,
    condition,
    copy,
    evidence,
    inner,
    is_finite,
    pull,
    push,
    surviving_share,
)
from moran.estimators.steering.linearise import linearise_readings, linearise_step

# Effective shares of the population. Steer if a reading would leave less than the first; and start
# at the last step whose look-ahead leaves more than the second.
SHARP, FLAT = 0.1, 0.9
WORTHWHILE = 1.5  # the least gain in that share for which a leg is steered
PASSES, SENSOR_PASSES = 3, 3  # of linearising about the law given the reading
# A surprise this much above its mean may be the fault of a non-linear model's Gaussian filter.
CREDIBLE_SURPRISE = 6.0


class Work(NamedTuple):
    """Some consecutive legs, whose steps are counted from the start of the first."""

    kernels: Array
    parameters: int  # an address, as are `noise`, `rows` and `reading_rows`
    noise: int
    n_normals: int
    affine: bool
    rows: int
    row_bytes: int
    zeroed: Array  # for each step, a bit for each component that is reset before it
    bounds: Array  # the steps at which the legs start, and the last one ends
    first_readings: Array  # likewise
    reading_kernels: Array
    reading_rows: int
    reading_bytes: int
    opens: bool  # whether the first leg starts the run
    # Results. `law` comes in as the law at the start.
    law: Array
    steered: Array  # for each step
    table: Array  # for each steered step, the look-ahead at its end, and the log of its scale
    scales: Array
    first: Array  # the look-ahead at the start of the run, or NaN if it is not worth drawing by
    # Working space; the first four have an entry for each step of a leg.
    laws: Array
    maps: Array
    noises: Array
    ahead: Array
    volumes: Array
    given: Array
    probed: Array
    lanes: Array
    log_weight: Array
    reach: Array
    pivots: Array
    spare: Array


@inner
def _predict(w: Any, first: int, length: int, again: bool) -> bool:
    """Fill `laws`. On going `again`, linearise about the law given the coming reading."""
    for n in range(length):
        copy(w.laws[n], w.given)
        if again:
            condition(w.given, w.ahead[n], w.spare)
        if not linearise_step(w, first + n, w.given, w.maps[n], w.noises[n]):
            return False
        push(w.laws[n], w.maps[n], w.noises[n], w.laws[n + 1], w.spare)
    return is_finite(w.laws[length])


@inner
def _refine_readings(w: Any, leg: int, length: int) -> bool:
    """Linearise the readings anew, about the law that their present factor gives."""
    copy(w.laws[length], w.given)
    condition(w.given, w.ahead[length], w.spare)
    return linearise_readings(w, leg, w.given, True, w.ahead[length])


@inner
def _look_back(w: Any, leg: int, length: int) -> bool:
    """Fill `ahead` and `volumes`, from the factor of the readings at the end."""
    for again in range(1 if w.affine else PASSES):
        if again and not _predict(w, w.bounds[leg], length, again > 0):
            return False
        for _ in range(0 if w.affine else SENSOR_PASSES):
            if not _refine_readings(w, leg, length):
                return False
        w.volumes[length] = 0.0
        for n in range(length - 1, -1, -1):
            volume = pull(w.ahead[n + 1], w.maps[n], w.noises[n], w.ahead[n], w.spare)
            w.volumes[n] = w.volumes[n + 1] + volume
    return is_finite(w.ahead[0]) and w.volumes[0] < np.inf


@inner
def _steer(w: Any, leg: int, length: int) -> None:
    """Enter a leg in the table, with its look-aheads scaled to have mean 1 under the prediction."""
    unsteered = share = surviving_share(w.ahead[length], w.laws[length], w.spare)
    start = length
    while start > 0 and share <= FLAT:
        start -= 1
        share = surviving_share(w.ahead[start], w.laws[start], w.spare)
    if w.opens and leg == 0 and share < 0.5:
        copy(w.ahead[0], w.first)
    if not share > WORTHWHILE * unsteered and not (leg == 0 and is_finite(w.first)):
        return
    volume, surprise = evidence(w.ahead[start], w.laws[start], 1.0, w.spare)
    if not w.affine:  # or the scale could be so large that no particle stays unsteered
        surprise = min(surprise, w.ahead.shape[1] + CREDIBLE_SURPRISE)
    for n in range(start, length):
        step = w.bounds[leg] + n
        w.steered[step] = True
        copy(w.ahead[n + 1], w.table[step])
        w.scales[step] = volume + surprise / 2 + w.volumes[start] - w.volumes[n + 1]


@inner
def _cross(w: Any, leg: int) -> None:
    """Where the model refuses the filter's states, the law stays as it was, and nobody is steered."""
    length = w.bounds[leg + 1] - w.bounds[leg]
    predicted, factor = w.laws[length], w.ahead[length]
    copy(w.law, w.laws[0])
    usable = _predict(w, w.bounds[leg], length, length < 0)
    if not usable:
        copy(w.law, predicted)
    copy(predicted, w.law)
    if not linearise_readings(w, leg, predicted, length < 0, factor):
        return
    sharp = usable and surviving_share(factor, predicted, w.spare) < SHARP
    if not w.affine:
        linearise_readings(w, leg, predicted, length >= 0, factor)
    if sharp and _look_back(w, leg, length):
        _steer(w, leg, length)
    condition(predicted, factor, w.spare)
    if is_finite(predicted):
        copy(predicted, w.law)


@cache
def crossing() -> Any:
    """The compiled function that takes a `Work` through all of its legs."""
    # Numba's cache watches one file, but also the closure of what it compiles.
    sources = [Path(__file__).with_name(f"{name}.py") for name in ("factors", "linearise")]
    sources += [Path(str(module.__file__)) for module in (kernel, lanes)]
    version = int(hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:15], 16)

    def cross_all(w: Work) -> int:
        for leg in range(len(w.bounds) - 1):
            _cross(w, leg)
        return version

    return numba.njit(cache=True, nogil=True, _nrt=False)(cross_all)
