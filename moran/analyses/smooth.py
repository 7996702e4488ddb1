def smooth() -> None:
    raise NotImplementedError
