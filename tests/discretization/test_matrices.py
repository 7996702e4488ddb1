from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from discretization.discrete.matrices import Matrices, matrices_of

START = [0.5, 0.5]
MOVE = [[0.9, 0.1], [0.4, 0.6]]


def test_a_homogeneous_model_answers_for_every_step():
    matrices = Matrices.checked(START, sparse.csr_array(MOVE), 2)
    assert (matrices.horizon, matrices.n_states) == (None, 2)
    np.testing.assert_allclose(matrices.transition_at(10**9), MOVE)
    np.testing.assert_array_equal(matrices.potential_at(7), [2, 2])


def test_a_time_dependent_model_ends_at_its_horizon():
    matrices = Matrices.checked(START, [MOVE, np.eye(2)], [[1, 2], [3, 4], [5, 6]])
    assert matrices.horizon == 2
    np.testing.assert_array_equal(matrices.transition_at(1), np.eye(2))
    np.testing.assert_array_equal(matrices.potential_at(2), [5, 6])
    assert Matrices.checked(START, MOVE, np.ones((5, 2))).horizon == 5
    for step in (-1, 2):
        with pytest.raises(ValueError, match="steps 0 to 1"):
            matrices.transition_at(step)
    with pytest.raises(ValueError, match="n_steps must be at most 2"):
        matrices_of(SimpleNamespace(matrices=matrices), 3)


def test_the_record_keeps_its_own_read_only_copies():
    potential = np.array([1.0, 2.0])
    matrices = Matrices.checked(START, MOVE, potential)
    potential[0] = 9
    assert matrices.potential[0] == 1
    assert not matrices.potential.flags.writeable


def test_single_precision_rows_are_rescaled():
    matrices = Matrices.checked(np.float32([0.1, 0.9]), np.float32(MOVE))
    np.testing.assert_allclose(matrices.transition.sum(axis=1), 1, rtol=1e-15)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((START, [[0.9, 0.1], [0.4, 0.5]], 1), r"transition\[1\] sums to 0.9; divide"),
        ((START, np.transpose(MOVE), 1), "transpose it"),
        ((START, [MOVE, [[1, 1], [0, 1]]], 1), r"transition\[1, 0\] sums to 2"),
        ((START, [[-1, 1], [1, -1]], 1), r"transition\[0, 0\] is -1.0; give probabilities"),
        ((START, np.eye(3), 1), r"shape \(2, 2\).*got shape \(3, 3\)"),
        ((START, [[1], [0, 1]], 1), "rectangular"),
        (([1, 1], MOVE, 1), "initial must sum to one"),
        ((0, MOVE, 1), r"np.eye\(S\)\[k\]"),
        ((START, MOVE, [0, -0.5]), r"potential\[1\] is -0.5; give G itself"),
        ((START, MOVE, -1), "potential is -1.0"),
        ((START, MOVE, [1, np.nan]), "potential must be finite"),
        ((START, MOVE, [1, 1j]), "real numbers"),
        ((START, MOVE, [1, 1, 1]), r"got shape \(3,\)"),
        ((START, [MOVE] * 3, np.ones((2, 2))), "give potential 3 rows"),
    ],
)
def test_bad_arrays_are_refused_with_the_remedy(arguments, message):
    with pytest.raises(ValueError, match=message):
        Matrices.checked(*arguments)


def test_a_model_without_matrices_is_refused():
    with pytest.raises(TypeError, match="from_matrices"):
        matrices_of(SimpleNamespace(matrices=None))
