"""The names of a state's components."""

from collections.abc import Sequence


def checked_names(names: Sequence[str] | None) -> tuple[str, ...] | None:
    if names is None:
        return None
    names = (names,) if isinstance(names, str) else tuple(names)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ValueError(f"names must be distinct strings, one for each component, but is {names}")
    return names
