class FiniteChain:
    def __init__(self) -> None:
        raise NotImplementedError
