"""Small operations on the weights of one population."""

import numpy as np


def normalised(log_weight: np.ndarray) -> np.ndarray:
    """Log-weights whose weights sum to one, along the last axis."""
    log_weight = log_weight - log_weight.max(axis=-1, keepdims=True)
    return log_weight - np.log(np.exp(log_weight).sum(axis=-1, keepdims=True))


def draw_slots(weight: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic draws in proportion to `weight`, in random order."""
    sums = np.cumsum(weight)
    points = (np.arange(count) + rng.random()) / max(count, 1) * sums[-1]
    return rng.permutation(np.searchsorted(sums[:-1], points, "right"))


def shares(log_weight: np.ndarray) -> np.ndarray:
    """The weights, scaled to sum to one."""
    weight = np.exp(log_weight - log_weight.max())
    return np.multiply(weight, 1 / weight.sum(), out=weight)
