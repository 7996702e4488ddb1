def lyapunov() -> None:
    raise NotImplementedError
