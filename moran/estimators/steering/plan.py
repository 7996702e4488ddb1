"""Take the Gaussian filter through a record, a batch of legs at a time, and gather its advice."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from discretization.context import Context
from discretization.schedule import Schedule
from discretization.stages import Staging
from moran.compiler.kernel import LANES
from moran.estimators.steering.legs import Work, crossing
from moran.estimators.steering.probes import Probes
from moran.estimators.steering.records import MEDIAN_WORD
from moran.models.readings import GaussianRecord

BATCH = 1 << 20  # numbers in the laws of one batch of steps; a longer leg is steered near its end


class Plan(NamedTuple):
    steps: np.ndarray  # those that are steered
    ahead: np.ndarray  # for each, the factor at its end, flattened, and the log of its scale
    first: np.ndarray | None  # the factor by which to draw the first state
    law: np.ndarray  # at the end of the grid


def plan(
    staging: Staging, records: Sequence[GaussianRecord], probes: Probes, law: np.ndarray
) -> Plan:
    grid, size = staging.grid, staging.space.size
    schedule = Schedule(grid, list(staging.held.values()), ())
    steps, kernels, data = _merged(staging, records)
    resets = _resets(staging)
    longest = BATCH // (size + 3) ** 2
    parameters = np.array(list(probes.tracer.parameters.values()), float)
    noise = _noise(probes, size)
    space = _working_space(records, probes, size, min(longest, grid.n_steps), noise.shape[1])
    law, done, first = np.array(law, float, order="C"), 0, None
    found_steps, found_rows = [], []
    for bounds in _batches(np.append(np.unique(steps), grid.n_steps), longest):
        start, count = bounds[0], bounds[-1] - bounds[0]
        rows = schedule.shared_rows(np.arange(start, start + count + 1))
        ends = np.searchsorted(steps, bounds[1:], "right")
        own = slice(done, ends[-1])
        reading_rows = np.column_stack([rows[steps[own] - start], data[own]])
        work = Work(
            **space,
            parameters=parameters.ctypes.data,
            noise=noise.ctypes.data,
            rows=rows.ctypes.data,
            row_bytes=8 * rows.shape[1],
            zeroed=_zeroed(resets, start, count),
            bounds=bounds - start,
            first_readings=np.append(0, ends - done),
            reading_kernels=kernels[own],
            reading_rows=reading_rows.ctypes.data,
            reading_bytes=8 * reading_rows.shape[1],
            opens=not found_steps,
            law=law,
            steered=np.zeros(count, bool),
            first=np.full(space["table"].shape[1:], np.nan),
        )
        crossing()(work)
        chosen, done = np.flatnonzero(work.steered), ends[-1]
        table = work.table[chosen].reshape(len(chosen), work.first.size)
        found_steps.append(start + chosen)
        found_rows.append(np.column_stack([table, work.scales[chosen]]))
        first = work.first if np.isfinite(work.first).all() else first
    return Plan(np.concatenate(found_steps), np.concatenate(found_rows), first, law)


def _batches(ends: np.ndarray, longest: int) -> Iterator[np.ndarray]:
    """The bounds of consecutive legs, of at most `longest` steps together."""
    at, done = 0, 0
    while done < len(ends):
        last = int(np.searchsorted(ends, at + longest, "right"))
        own = ends[done:last] if last > done else [min(at + longest, ends[done] - longest)]
        yield np.append(at, own)
        at, done = own[-1], last


def _merged(
    staging: Staging, records: Sequence[GaussianRecord]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All readings that are not wholly missing, in order: their steps, kernels and data."""
    data = np.zeros((sum(len(r.data) for r in records), max(r.data.shape[1] for r in records)))
    kernels = np.repeat(np.arange(1, len(records) + 1), [len(r.data) for r in records])
    for k, record in enumerate(records, 1):
        data[kernels == k, : record.data.shape[1]] = record.data
    steps = staging.grid.steps_at(np.concatenate([record.times for record in records]))
    seen = np.flatnonzero(np.concatenate([~np.isnan(r.data).all(axis=1) for r in records]))
    order = seen[np.argsort(steps[seen], kind="stable")]
    return steps[order], kernels[order], data[order]


def _resets(staging: Staging) -> list[tuple[np.ndarray, int]]:
    """The steps of each reset, with a bit for each component that it zeroes."""
    ones, context = np.ones(staging.space.size), Context(staging.space)
    return [
        (visits.steps, int((1 << np.flatnonzero(visits.stage.apply(ones, context)[0] == 0)).sum()))
        for visits in staging.after_readings
    ]


def _zeroed(resets: Sequence[tuple[np.ndarray, int]], start: int, count: int) -> np.ndarray:
    zeroed = np.zeros(count, np.int64)
    for steps, bits in resets:
        zeroed[steps[slice(*np.searchsorted(steps, [start, start + count]))] - start] |= bits
    return zeroed


def _noise(probes: Probes, size: int) -> np.ndarray:
    """The draws for each lane, as `linearise` expects them."""
    normals = probes.noise.normal
    noise = np.zeros((sum(probes.noise), -(-(2 * (size + normals) + 1) // LANES) * LANES))
    noise[normals:].view(np.uint64)[:] = MEDIAN_WORD
    for k in range(normals):
        noise[k, 2 * (size + k) + 1 : 2 * (size + k) + 3] = 1, -1
    return noise


def _working_space(
    records: Sequence[GaussianRecord], probes: Probes, size: int, steps: int, lanes: int
) -> dict[str, Any]:
    """The fields of a `Work` that all batches share."""
    outputs = [size, *(record.data.shape[1] for record in records)]
    kernels = zip([probes.move, *probes.residuals], outputs)
    law, factor = (size, size + 1), (min(size, sum(outputs[1:])), size + 1)
    shapes = {
        **dict.fromkeys(("laws", "maps", "noises"), (steps + 1, *law)),
        **dict.fromkeys(("ahead", "table"), (steps + 1, *factor)),
        **dict.fromkeys(("volumes", "scales"), (steps + 1,)),
        **dict.fromkeys(("given", "probed"), law),
        "lanes": (size + max(outputs[1:]), lanes),
        "log_weight": (lanes,),
        "reach": (size,),
        "spare": (3, *law),
    }
    return {
        **{name: np.zeros(shape) for name, shape in shapes.items()},
        "pivots": np.zeros(size, np.int64),
        "kernels": np.array([(k.address, k.tables.ctypes.data, n) for k, n in kernels], np.int64),
        "n_normals": probes.noise.normal,
        "affine": probes.affine,
    }
