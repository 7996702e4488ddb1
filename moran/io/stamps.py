"""Time stamps as users have them, brought to one of three kinds of pandas index.

The kinds are numbers, dates (a period becomes its start) and durations. Text is let through
untouched, because only a timeline knows the zone in which to read it.
"""

import datetime
import decimal
import numbers
import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from discretization.checks import as_printed
from moran.io.precision import has_long_counts
from moran.io.zones import zoned_stamps

_CALENDAR_UNIT = re.compile(r"(B?M[SE]?|B?[QYA][SE]?(-\w+)?|(?i:y|yrs?|mo|(month|quarter|year)s?))")
_ELEMENT_KINDS = (
    (str, "text"),
    ((datetime.date, np.datetime64, pd.Period), "dates"),
    ((datetime.timedelta, np.timedelta64), "durations"),
    ((bool, np.bool_), "other"),
    ((numbers.Real, decimal.Decimal), "numbers"),
)


def kind_of(stamps: pd.Index) -> str:
    """Whether an index from `as_stamps` holds "numbers", "dates", "durations" or "text"."""
    return {"M": "dates", "m": "durations", "O": "text"}.get(stamps.dtype.kind, "numbers")


def as_stamps(times: Any, name: str) -> pd.Index:
    """One stamp or many as an index; a missing stamp becomes NaN, NA or NaT."""
    index = _as_index(times, name)
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return index
    if index.dtype.kind in "iuf":
        if isinstance(index.dtype, np.dtype):  # FITS and netCDF files may be big-endian
            return index if index.dtype.isnative else index.astype(index.dtype.newbyteorder("="))
        if index.hasnans and has_long_counts(index):
            return index  # they keep their digits until the missing ones are dropped
        return pd.Index(index.to_numpy())
    return _from_objects(index.to_numpy(object), name)


def _as_index(times: Any, name: str) -> pd.Index:
    if isinstance(times, pd.Index) and times.nlevels == 1:
        return times
    if isinstance(times, pd.MultiIndex):
        raise TypeError(
            f"{name} must be indexed by time alone, got the levels {list(times.names)}; "
            "unstack or drop the others"
        )
    if isinstance(times, pd.Series | pd.api.extensions.ExtensionArray):
        return pd.Index(times)
    if isinstance(times, xr.DataArray) and times.ndim <= 1:
        return zoned_stamps(times if times.ndim else times.variable.set_dims("time"))
    if isinstance(times, np.ma.MaskedArray):
        index, hidden = _as_index(times.data, name), np.ma.getmaskarray(times).ravel()
        if index.dtype.kind in "iu":
            return pd.Index(pd.arrays.IntegerArray(index.to_numpy(), hidden))
        return index.where(~hidden)
    listed = isinstance(times, list | tuple)
    array = np.atleast_1d(np.asarray(times, dtype=object if listed else None))
    if array.ndim != 1:
        raise ValueError(f"{name} must hold one time per row, got shape {array.shape}")
    return pd.Index(array, dtype=object if array.dtype.kind in "OU" else None)


def _from_objects(objects: np.ndarray, name: str) -> pd.Index:
    missing = pd.isna(objects)
    present = objects[~missing]
    kinds = {
        cls: next((kind for bases, kind in _ELEMENT_KINDS if issubclass(cls, bases)), "other")
        for cls in set(map(type, present))
    }
    found = set(kinds.values())
    if found <= {"numbers"}:
        return _from_numbers(np.where(missing, np.nan, objects), missing, set(kinds), name)
    if "text" in found:
        return pd.Index(objects, dtype=object)
    if found == {"durations"}:
        return pd.TimedeltaIndex(np.where(missing, pd.NaT, objects))
    if found == {"dates"}:
        return _from_dates(objects, missing, name)
    first = kinds[type(present[0])]
    odd = next(x for x in present if first == "other" or kinds[type(x)] != first)
    raise TypeError(f"the times of {name} must be all numbers, dates or durations, got {odd!r}")


def _from_numbers(objects: np.ndarray, missing: np.ndarray, types: set, name: str) -> pd.Index:
    if types == {np.float32}:
        return pd.Index(objects.astype(np.float32))
    whole = types and all(issubclass(cls, numbers.Integral) for cls in types)
    if whole and max(abs(int(x)) for x in objects[~missing]) < 2**63:
        return as_stamps(pd.array(objects, "Int64"), name)
    return pd.Index(
        np.array([as_printed(x) for x in objects] if np.float32 in types else objects, float)
    )


def _from_dates(objects: np.ndarray, missing: np.ndarray, name: str) -> pd.Index:
    dates = [x.start_time if isinstance(x, pd.Period) else x for x in objects]
    by_zone = {getattr(x, "tzinfo", None): x for x, gone in zip(dates, missing) if not gone}
    zone = next((tz for tz in by_zone if tz is not None), None)
    if zone is not None and None in by_zone:
        raise ValueError(
            f"{name} mixes stamps with a time zone ({by_zone[zone]}) and without "
            f"({by_zone[None]}); give every stamp a zone, or none"
        )
    index = pd.to_datetime(dates, utc=zone is not None)
    return index if zone is None else index.tz_convert(zone)


def parse_text(text: pd.Index, kind: str, zone: datetime.tzinfo | None, name: str) -> pd.Index:
    """Read the strings among some stamps as dates or durations; a date with no zone gets `zone`."""
    parsed = [_parse(x, kind, zone, name) if isinstance(x, str) else x for x in text.tolist()]
    return as_stamps(parsed, name)


def _parse(text: str, kind: str, zone: datetime.tzinfo | None, name: str) -> Any:
    text = str(text)
    if kind == "numbers":
        raise TypeError(f"{name} must be numbers, as the other times are, got the text {text!r}")
    # Day-first and month-first dates look alike, and pandas reads a bare number as nanoseconds.
    pattern, example = r"^\s*\d{4}", "a date with the year first, such as '2021-03-28 09:30'"
    if kind == "durations":
        pattern, example = r"[A-Za-z:]", "a duration with its unit, such as '90min'"
    try:
        if not re.search(pattern, text):
            raise ValueError("it is not written so")
        stamp = pd.Timedelta(text) if kind == "durations" else pd.Timestamp(text)
    except ValueError as error:
        raise ValueError(f"{name} must be {example}, got {text!r}") from error
    if zone is None or stamp.tz is not None:
        return stamp
    stamp = stamp.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    if stamp is pd.NaT:
        raise ValueError(
            f"{name} has {text!r}, which the clocks in {zone} skip or repeat; add its UTC offset"
        )
    return stamp


def as_unit(time_unit: Any) -> pd.Timedelta:
    """The fixed, positive duration that one unit of model time stands for."""
    rule = f"time_unit must be a positive duration such as '1D' or '1h', got {time_unit!r}"
    unit = time_unit.freqstr if isinstance(time_unit, pd.offsets.BaseOffset) else time_unit
    symbol = None
    if isinstance(unit, np.timedelta64):
        symbol = np.datetime_data(unit.dtype)[0]
    elif isinstance(unit, str):
        symbol = unit.strip().lstrip("0123456789. ")
        unit = f"1{symbol}" if unit.strip() == symbol and symbol.isalpha() else unit
    elif not isinstance(unit, datetime.timedelta):
        raise TypeError(rule)
    if symbol and _CALENDAR_UNIT.fullmatch(symbol):
        raise ValueError(
            f"time_unit must have a fixed length, and months and years vary; got {time_unit!r}. "
            "Use their mean length: '30.436875D' for a month, '365.2425D' for a year"
        )
    if symbol in ("", "generic"):
        raise ValueError(rule)
    try:
        duration = pd.Timedelta(unit)
    except ValueError as error:
        raise ValueError(rule) from error
    if not duration > pd.Timedelta(0):
        raise ValueError(rule)
    return duration
