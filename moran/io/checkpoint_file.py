"""A checkpoint on disk: packed bytes in a netCDF file that is replaced in one step.

It is classic netCDF, whose reader and writer are plain Python. So a damaged file or a full disk
gives an exception, where the HDF5 library may hang or crash.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from moran.io.packing import pack, unpack

FORMAT_VERSION = 1
PART = 1 << 30  # bytes; a classic variable holds under 2 GiB


def partial_path(path: Path) -> Path:
    """Where the next version is written. Its name is fixed, so that kills leave one at most."""
    return path.with_name(f"{path.name}.partial")


def write_checkpoint(path: Path, tree: Any, attributes: Mapping[str, str]) -> None:
    """Whenever this fails or is killed, `path` is whole: the old file or the new."""
    from scipy.io import netcdf_file

    packed, partial = pack(tree), partial_path(path)
    try:
        with netcdf_file(partial, "w", version=2) as file:
            file.format_version = np.int32(FORMAT_VERSION)
            for name, text in attributes.items():
                setattr(file, name, text)
            for k, first in enumerate(range(0, len(packed), PART)):
                part = packed[first : first + PART]
                file.createDimension(f"byte_{k}", len(part))
                file.createVariable(f"contents_{k}", "b", (f"byte_{k}",))[:] = part
        with open(partial, "r+b") as written:
            os.fsync(written.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def read_checkpoint(path: Path) -> Any:
    """The tree that was written.

    Raises:
        ValueError: With the reason, if this release cannot read it.
    """
    from scipy.io import netcdf_file

    with open(path, "rb") as stream:
        try:
            with np.errstate(all="raise"), netcdf_file(stream, mmap=False) as file:
                version = int(file.format_version)
                if version == FORMAT_VERSION:
                    parts = [file.variables[f"contents_{k}"] for k in range(len(file.variables))]
                    return unpack(np.concatenate([part.data for part in parts]))
        except Exception as error:  # the parser's error depends on where the damage lies
            raise ValueError("is damaged, or is no checkpoint") from error
    raise ValueError(f"has format version {version}, but this release reads {FORMAT_VERSION}")
