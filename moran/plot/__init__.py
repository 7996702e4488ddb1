"""Pictures of results. Each takes a result and an optional `ax`, and returns the axes.

They need matplotlib, which is imported only when one is drawn: `pip install "moran[plot]"`.
"""

from moran.plot.long_runs import eigenvalue, rate_function
from moran.plot.populations import ess, genealogy
from moran.plot.states import filtered, law

__all__ = ["eigenvalue", "ess", "filtered", "genealogy", "law", "rate_function"]
