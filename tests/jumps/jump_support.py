import numpy as np

import moran

RATES = np.array([[-1, 1, 0], [0.5, -1.5, 1], [1, 2, -3]])
POTENTIAL = np.array([1, -0.5, 2])
FLIPS = np.array([[-1.0, 1], [2, -2]])
RUN = {"seed": 1, "threads": 1}


def weighted_chain():
    return moran.FeynmanKac(moran.FiniteChain(RATES, [1, 0, 0]), lambda x: POTENTIAL[x])


def assert_near(result, name, exact, *, sharper_than, bias=0.0):
    """Within four standard errors, which are themselves small enough to show a fault."""
    if "time" in result[name].dims:
        result = result.isel(time=-1)
    value, se = result[name].values, result[f"{name}_se"].values
    assert np.all(se < sharper_than), se
    assert np.all(np.abs(value - exact) <= 4 * se + bias + 1e-10), (value, se, exact)
