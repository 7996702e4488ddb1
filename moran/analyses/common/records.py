"""Independent records that share a model: data with a dimension named `record`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from moran.analyses.common.outcome import Task
from moran.analyses.common.settings import Settings
from moran.estimators.pooling import log_z_se, log_z_variance
from moran.io.series import split_records


@dataclass(frozen=True)
class Records:
    """A task for each record, which `execute` takes in place of one task."""

    labels: xr.DataArray
    tasks: Sequence[Task]


def split_data(data: Any) -> tuple[xr.DataArray | None, list[Any]]:
    """The records' labels, and the data of each; `(None, [data])` if there is just one.

    A list, as for several observations, needs the same records in each of its entries.
    """
    if not isinstance(data, list | tuple):
        return split_records(data) or (None, [data])
    splits = [split_records(entry) for entry in data]
    found = [split for split in splits if split]
    if not found:
        return None, [data]
    labels = found[0][0]
    for k, split in enumerate(splits):
        if not split or not split[0].equals(labels):
            raise ValueError(
                f"data[{k}] must have the same `record` dimension as the others, with the labels "
                f"{labels.values}; fill a record that it lacks with NaN"
            )
    return labels, [list(entries) for entries in zip(*(records for _, records in found))]


def by_record(data: Any, task_for: Callable[[Any], Task]) -> Task | Records:
    """The task for this data, or one for each of its records."""
    labels, records = split_data(data)
    if labels is None:
        return task_for(data)
    tasks = []
    for label, record in zip(labels.values, records):
        try:
            tasks.append(task_for(record))
        except Exception as error:
            error.add_note(f"This happened at record={label}.")
            raise
    return Records(labels, tasks)


def settings_for(settings: Settings, labels: xr.DataArray | None, k: int) -> Settings:
    """Those of the k-th record: `inputs` too may have a dimension `record`."""
    if labels is None or not (split := split_records(settings.inputs)):
        return settings
    if not split[0].equals(labels):
        raise ValueError(
            f"inputs has the records {split[0].values}, but data has {labels.values}; they must "
            "be the same, in the same order"
        )
    return replace(settings, inputs=split[1][k])


def with_total(records: xr.Dataset) -> xr.Dataset:
    """`log_likelihood` becomes that of all the records, and each one's gets a new name."""
    if "log_likelihood_se" not in records:
        return records
    each, se = records["log_likelihood"].variable, records["log_likelihood_se"].variable
    return records.assign(
        log_likelihood=np.sum(each.values),
        log_likelihood_se=log_z_se(np.sum(log_z_variance(se.values))),
        record_log_likelihood=each,
        record_log_likelihood_se=se,
    )
