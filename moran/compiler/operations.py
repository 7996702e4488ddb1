"""The operations that a graph may hold, each defined by the NumPy or SciPy function it matches.

The primitives map to machine instructions. `maths` expands every other one into primitives.
"""

from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np

_DEFINED_HERE: dict[str, Callable[..., Any]] = {
    "select": np.where,
    "fma": lambda a, b, c: a * b + c,
    "all_finite": lambda *reals: reduce(np.logical_and, map(np.isfinite, reals)),
    "mask_to_real": lambda mask: np.asarray(mask, np.float64),
    "real_bits": lambda real: np.asarray(real, np.float64).view(np.uint64),
    "bits_to_real": lambda word: np.asarray(word, np.uint64).view(np.float64),
    "word_add": np.add,
    "word_subtract": np.subtract,
    "word_multiply": np.multiply,
    "word_and": np.bitwise_and,
    "word_or": np.bitwise_or,
    "word_xor": np.bitwise_xor,
    "word_left": np.left_shift,
    "word_right": np.right_shift,
    "word_equal": np.equal,
}

# fmt: off
PRIMITIVES = frozenset({
    "add", "subtract", "multiply", "divide", "negative", "absolute", "sqrt", "copysign",
    "floor", "ceil", "trunc", "rint", "less", "less_equal", "equal", "not_equal",
    "logical_and", "logical_or", "logical_xor", "logical_not", *_DEFINED_HERE,
})
FROM_NUMPY = frozenset({
    "exp", "expm1", "log", "log1p", "power", "cbrt", "hypot", "fmod", "remainder", "floor_divide",
    "sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2",
    "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh",
})
FROM_SCIPY = frozenset({"gammaln", "digamma", "trigamma", "erf", "erfc", "log_ndtr", "ndtri"})
MASK_VALUED = frozenset({
    "less", "less_equal", "equal", "not_equal", "word_equal", "all_finite",
    "logical_and", "logical_or", "logical_xor", "logical_not",
})
# fmt: on
WORD_VALUED = {op for op in _DEFINED_HERE if op.startswith("word_")} - MASK_VALUED | {"real_bits"}


@cache
def implementation(op: str) -> Callable[..., Any]:
    """The function on arrays that `op` stands for."""
    if op in FROM_SCIPY:
        from scipy import special

        return (lambda x: special.polygamma(1, x)) if op == "trigamma" else getattr(special, op)
    return _DEFINED_HERE.get(op) or getattr(np, op)
