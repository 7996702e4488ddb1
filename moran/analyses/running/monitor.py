"""Follows one job from slice to slice, and replays it from a journal.

A task is deterministic, but its place in its own Python code cannot be saved. So it is run again
from the top, and the journal has an entry for each time that it advanced a flow: the state in which
that left the flow. Such a leg is then restored in place of being run, and the last one goes on.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

Journal = Sequence[Mapping[str, Any]]


class Stopped(BaseException):
    """Ends a job between two slices. No task can mistake it for an error and carry on."""


class ForeignJournalError(ValueError):
    """The journal was written by another model."""


class Restorable(Protocol):
    @property
    def fingerprint(self) -> str: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: Mapping[str, Any]) -> None: ...


class Monitor:
    """What a flow tells of its progress.

    Args:
        watch: Called after each slice, when the state is whole. It may raise `Stopped`.
        journal: To replay and then extend; None to keep none.
    """

    def __init__(
        self, watch: Callable[["Monitor"], None] | None = None, journal: Journal | None = None
    ) -> None:
        self.n_flows, self.fraction = 0, 0.0  # the fraction is of the latest flow
        self.slowness: Sequence[Warning] = ()  # why the latest flow is slow, if it is
        self._watch, self._keeps_journal = watch, journal is not None
        self._legs = list(journal or ())
        self._n_done = 0
        self._flow: Restorable | None = None
        self._started = time.monotonic()

    def elapsed(self) -> float:
        """The seconds that the job has run. A restored leg counts as long as it first took."""
        return time.monotonic() - self._started

    def begin_leg(self, flow: Restorable) -> None:
        if not self._keeps_journal:
            return
        self._flow = flow
        if self._n_done < len(self._legs):
            leg = self._legs[self._n_done]
            if leg["fingerprint"] == flow.fingerprint:
                flow.restore(leg["state"])
                self._started = time.monotonic() - leg["seconds"]
            elif self._n_done:  # the task took another turn, as it may near a time limit
                del self._legs[self._n_done :]
            else:
                raise ForeignJournalError("was written for a model that computes something else")

    def after_slice(self, fraction: float) -> None:
        self.fraction = fraction
        if self._watch:
            self._watch(self)

    def end_leg(self) -> None:
        if self._keeps_journal:
            if self._n_done >= len(self._legs) - 1:
                self._legs[self._n_done :] = [self._leg()]
            self._n_done, self._flow = self._n_done + 1, None

    def journal(self) -> Journal:
        """Up to the slice just run."""
        return [*self._legs[: self._n_done], self._leg()]

    def _leg(self) -> dict[str, Any]:
        assert self._flow
        return {
            "fingerprint": self._flow.fingerprint,
            "state": self._flow.state(),
            "seconds": self.elapsed(),
        }
