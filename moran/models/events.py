class Events:
    def __init__(self) -> None:
        raise NotImplementedError
