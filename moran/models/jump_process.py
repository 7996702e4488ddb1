class JumpProcess:
    def __init__(self) -> None:
        raise NotImplementedError
