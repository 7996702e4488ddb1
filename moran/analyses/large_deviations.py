def large_deviations() -> None:
    raise NotImplementedError
