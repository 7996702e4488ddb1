"""Independent tasks, shared between the caller's thread and helpers."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Result = TypeVar("Result")


def side_by_side(
    tasks: Iterable[Callable[[], Result]], threads: int, abandon: Callable[[], None] = lambda: None
) -> Iterator[Result]:
    """Their results, in order. At most `threads` tasks are begun beyond the one being read.

    After an error or Ctrl-C, `abandon` is called to cut short the tasks that are running.
    """
    if threads == 1:
        yield from (task() for task in tasks)
        return
    tasks, pool = iter(tasks), ThreadPoolExecutor(threads - 1)
    begun: deque[tuple[Callable[[], Result], Future[Result]]] = deque()
    try:
        while True:
            begun += [(task, pool.submit(task)) for task in islice(tasks, threads + 1 - len(begun))]
            if not begun:
                return
            for k in reversed(range(len(begun))):  # rather than wait, take one that nobody has
                if not begun[0][1].done() and begun[k][1].cancel():
                    begun[k] = (task := begun[k][0]), Future()
                    begun[k][1].set_result(task())
                    break
            yield begun.popleft()[1].result()
    except BaseException:
        abandon()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
