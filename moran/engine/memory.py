"""Refuse what cannot fit in memory before any of it is touched."""

import psutil

NEGLIGIBLE = 1 << 26


def require_memory(size: float, what: str, remedy: str) -> None:
    if size > NEGLIGIBLE and size > (available := psutil.virtual_memory().available):
        raise MemoryError(
            f"{what} needs {size / 2**30:,.1f} GiB of memory, but {available / 2**30:,.1f} GiB is "
            f"available. {remedy}"
        )
