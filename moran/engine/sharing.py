"""Whether to share a slice among threads. That changes no result, so the clock may decide."""

WORTH_THREADS = 200_000  # numbers updated in a slice
ALWAYS_GAINS = 8192  # particles
TRIAL = 500_000  # numbers updated in a slice that tries the slower way
SLICES_BETWEEN_TRIALS = 8


class Sharing:
    """Threads on a small population meet every few microseconds.

    That pays between processors that share a cache, and costs between others, so try both ways.
    """

    def __init__(self, n_particles: int, numbers: int, possible: bool) -> None:
        """`numbers` is how many one entry of the schedule updates."""
        self._numbers, self._possible = numbers, possible
        self._in_doubt = possible and n_particles < ALWAYS_GAINS
        self._pace = {True: 0.0, False: float("inf")}  # seconds an entry, threaded and not
        self._slices = 0

    def plan(self, entries: int) -> tuple[int, bool]:
        """The length of the next slice, at most `entries`, and whether it is threaded."""
        if not self._possible or entries * self._numbers < WORTH_THREADS:
            return entries, False
        self._slices += 1
        threaded = not self._in_doubt or self._pace[True] <= self._pace[False]
        if self._in_doubt and self._slices % SLICES_BETWEEN_TRIALS == 2:
            return min(entries, TRIAL // self._numbers + 1), not threaded
        return entries, threaded

    def note(self, entries: int, threaded: bool, pace: float) -> None:
        if entries * self._numbers >= WORTH_THREADS:
            self._pace[threaded] = pace
