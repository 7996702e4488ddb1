"""Time zones on a Dataset that can still be written to netCDF.

xarray cannot write a coordinate whose values have a zone. So the values are the same instants in
UTC, the attribute `time_zone` names the zone, and the zone itself lives in the coordinate's index,
which is what `sel`, `indexes`, `to_pandas` and `to_dataframe` consult. `groupby`, `resample`
and `.dt` consult values, so a second coordinate holds what the clocks on the wall showed. Those
cannot be the values of `time` itself: they repeat an hour each autumn.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.indexes import PandasIndex

ZONE_ATTRIBUTE = "time_zone"
LOCAL_TIME = "local_time"


def zoned_stamps(coordinate: xr.DataArray | xr.Variable) -> pd.Index:
    """A coordinate's stamps, in the zone that its attribute names, if it names one."""
    stamps = coordinate.to_index()
    if ZONE_ATTRIBUTE in coordinate.attrs and isinstance(stamps, pd.DatetimeIndex):
        utc = stamps.tz_localize("UTC") if stamps.tz is None else stamps
        return utc.tz_convert(coordinate.attrs[ZONE_ATTRIBUTE])
    return stamps


class ZonedIndex(PandasIndex):
    """An index of zoned dates, whose coordinate holds plain UTC values."""

    __slots__ = ()

    @classmethod
    def from_variables(
        cls, variables: Mapping[Any, xr.Variable], *, options: Mapping[str, Any]
    ) -> "ZonedIndex":
        ((name, variable),) = variables.items()
        return cls(zoned_stamps(variable).rename(name), variable.dims[0])

    def create_variables(self, variables: Mapping[Any, xr.Variable] | None = None) -> Any:
        return self._in_utc().create_variables(variables)

    def sel(self, labels: dict[Any, Any], method: Any = None, tolerance: Any = None) -> Any:
        """Select by zoned stamps, local date strings, or the coordinate's own UTC values."""
        (label,) = labels.values()
        ends = (label.start, label.stop) if isinstance(label, slice) else (label,)
        if any(np.asarray(end).dtype.kind == "M" for end in ends):
            return self._in_utc().sel(labels, method, tolerance)
        return super().sel(labels, method, tolerance)

    def _in_utc(self) -> PandasIndex:
        return PandasIndex(self.index.tz_convert(None), self.dim)


def with_zone(result: xr.Dataset) -> xr.Dataset:
    """Index a result, fresh or loaded from a file, by the zoned stamps of its `time` coordinate.

    A result whose times have no zone is returned as it is.
    """
    if "time" not in result.xindexes or ZONE_ATTRIBUTE not in result.variables["time"].attrs:
        return result
    zoned = result.drop_indexes("time").set_xindex("time", ZonedIndex)
    return zoned.assign_coords({LOCAL_TIME: ("time", zoned.indexes["time"].tz_localize(None))})
