import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moran.compiler import graph, operations, tables
from moran.compiler.derivatives import (
    NotDifferentiable,
    forward,
    gradient,
    jacobian,
    jvp,
    value_and_gradient,
)
from moran.compiler.derivatives.rules import FLAT, PARTIALS, REFUSED
from moran.compiler.graph import ONE, ZERO, apply, in_order, input_node, select
from moran.compiler.interpreter import evaluate
from moran.compiler.tracing import unwrap, wrap

X, Y, Z = XYZ = [input_node("state", k) for k in range(3)]


def values(nodes, point):
    return np.array(evaluate(list(nodes), lambda _, k: np.float64(point[k]), np.ones(1, bool)))[
        :, 0
    ]


def by_forward(output, points):
    return [forward([output], {p: ONE if p is q else ZERO for p in points})[0] for q in points]


both_modes = pytest.mark.parametrize("mode", [by_forward, gradient])


def differences(output, point, h=1e-6):
    steps = h * np.eye(len(point))
    return [(values([output], point + s) - values([output], point - s))[0] / (2 * h) for s in steps]


def test_every_real_operation_is_accounted_for():
    every = operations.PRIMITIVES | operations.FROM_NUMPY | operations.FROM_SCIPY
    real = every - operations.MASK_VALUED - operations.WORD_VALUED
    assert real == {*PARTIALS, *FLAT, *REFUSED, "select"} - {"lookup", "loop", "call"}


@both_modes
@pytest.mark.parametrize("op", sorted(PARTIALS))
def test_each_rule_and_its_derivative_match_differences(op, mode):
    points = [[1.7, 0, 0]] if op == "arccosh" else [[0.73, 0.31, 2.0]]
    if op not in ("arccosh", "sqrt", "log", "power", "ndtri"):
        points += [[-0.73, 0.31, 2.0], [0.73, -0.31, 2.0]]
    output = apply(op, *XYZ[: len(PARTIALS[op])])
    for node in [output] if op == "digamma" else [output, *mode(output, XYZ)]:
        for point in points:
            expected = pytest.approx(differences(node, point), rel=1e-6, abs=1e-8)
            assert values(mode(node, XYZ), point) == expected


STEPS = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: apply("sin", a * b),
    lambda a, b: a / (2 + b * b),
    lambda a, b: graph.fma(apply("tanh", a), b, a),
    lambda a, b: select(X > 0, a, b),
    lambda a, b: select(Y > 0, a, 0.5),
    lambda a, b: select(Z > 0, apply("sqrt", Z) * a, b * apply("log", -Z)),
]
step = st.tuples(st.sampled_from(STEPS), st.integers(1, 4), st.integers(1, 4))
away_from_zero = st.floats(0.2, 1.5) | st.floats(-1.5, -0.2)


@given(st.lists(step, min_size=1, max_size=8), st.tuples(*[away_from_zero] * 3))
def test_both_modes_match_differences_on_random_graphs(steps, point):
    nodes = [X * Y, X, Y, Z]
    for build, i, j in steps:
        nodes.append(build(nodes[-i], nodes[-j]))
    first = by_forward(nodes[-1], XYZ), gradient(nodes[-1], XYZ)
    for output in nodes[-1], first[0][2], first[1][2]:
        expected = pytest.approx(differences(output, np.array(point)), rel=1e-5, abs=1e-6)
        assert values(by_forward(output, XYZ), point) == expected
        assert values(gradient(output, XYZ), point) == expected


@both_modes
@pytest.mark.parametrize(
    "output",
    [
        select(X > 0, apply("sqrt", X), 0.0),
        apply("sqrt", select(X > 0, X, 0.0)),
        select(X > 0, X * apply("log", X), Y),
    ],
)
def test_an_unused_branch_leaks_nothing(output, mode):
    [first] = mode(output, [X])
    for x in -1.0, 0.0:
        assert list(values([first, *mode(first, [X])], [x, 1.0])) == [0, 0]


@both_modes
def test_flat_operations_give_a_structural_zero(mode):
    table = tables.lookup(tables.Table([1.0, 5.0]), X)
    flat = apply("floor", X) + table + apply("mask_to_real", X > 0) + apply("sqrt", Y)
    assert mode(flat * Z, [X])[0] is ZERO


@both_modes
@pytest.mark.parametrize("power", [graph.constant(3.0), Y])
def test_powers_are_right_at_zero_to_every_order(power, mode):
    nodes = [apply("power", X, power)]
    for _ in range(5):
        nodes += mode(nodes[-1], [X])
    assert list(values(nodes, [0.0, 3.0])) == [0, 0, 0, 6, 0, 0]


@both_modes
def test_a_check_stays_on_the_derivative(mode):
    check = graph.Check(lambda details: ValueError(f"bad {details[0]}"))
    slope = mode(apply("log", graph.checked(X, X > 0, check, [X])), [X])
    assert values(slope, [4.0]) == 0.25
    with pytest.raises(ValueError, match="bad -4"):
        values(mode(3 * graph.checked(X, X > 0, check, [X]), [X]), [-4.0])


@both_modes
def test_a_dense_product_is_linear(mode):
    rng = np.random.default_rng(0)
    matrix, point = rng.normal(size=(18, 20)), rng.normal(size=20)
    xs = [input_node("state", k) for k in range(20)]
    rows = tables.matrix_product(matrix, xs)
    assert rows[0].op == "item"
    output = sum((row * row for row in rows[1:]), ZERO)
    assert values(mode(output, xs), point) == pytest.approx(2 * matrix[1:].T @ matrix[1:] @ point)


@both_modes
def test_variables_are_independent_whatever_they_are_made_of(mode):
    square = X * X
    assert list(values(mode(square * X, [square, X]), [3.0])) == [3, 9]


@both_modes
def test_refusals_concern_only_what_the_derivative_passes_through(mode):
    [count] = graph.loop(lambda v: v[0] < X, lambda v: [v[0] + 1], [ZERO])
    [called] = graph.items_of(graph.make("call", (Y > 0, X), (np.sin, 1), "real"), ["real"])
    for node, words in (count, "loop"), (called, "Python"), (apply("trigamma", X), "trigamma"):
        with pytest.raises(NotDifferentiable, match=words):
            mode(node * Y, [X])
        assert mode(node * Y, [Y])[0] is node
        assert mode(apply("floor", node), [X])[0] is ZERO


def test_gradients_and_laplacians_stay_small():
    xs = [input_node("state", k) for k in range(18)]
    energy = ZERO
    for i in range(0, 18, 3):
        for j in range(0, i, 3):
            gaps = [xs[i + k] - xs[j + k] for k in range(3)]
            r = apply("sqrt", sum((gap * gap for gap in gaps), ZERO))
            energy = energy + r / (1 + r)
    slopes = gradient(energy, xs)
    laplacian = [forward([slope], {x: ONE})[0] for slope, x in zip(slopes, xs)]
    size = len(in_order([energy]))
    assert len(in_order(slopes)) < 4 * size
    assert len(in_order(laplacian)) < 18 * size


def traced_values(value, point):
    nodes = unwrap(value)
    return values(nodes.flat, point).reshape(nodes.shape)


STATE = wrap(np.array(XYZ, dtype=object))


@given(st.tuples(*[away_from_zero] * 3))
def test_functions_of_traced_values_nest(point):
    a, b, c = point
    f = lambda x: x[0] ** 2 * x[1] + np.sin(x[2])
    slope = [2 * a * b, a * a, np.cos(c)]
    hessian = np.array([[2 * b, 2 * a, 0], [2 * a, 0, 0], [0, 0, -np.sin(c)]])
    grad = lambda x: value_and_gradient(f, x)[1]
    for traced, expected in [
        (value_and_gradient(f, STATE)[0], f(point)),
        (grad(STATE), slope),
        (jacobian(f, STATE), slope),
        (jacobian(grad, STATE), hessian),
        (jacobian(lambda x: grad(x)[:2], STATE), hessian[:2]),
        (jvp(grad, STATE, STATE)[0], slope),
        (jvp(grad, STATE, STATE)[1], hessian @ point),
        (jvp(grad, STATE, [1, 0, 2])[1], hessian @ [1, 0, 2]),
    ]:
        assert traced_values(traced, point) == pytest.approx(np.array(expected))


def test_only_the_argument_varies():
    x = STATE[0]
    assert traced_values(jvp(lambda y: x * y, x, 1.0)[1], [3.0]) == 3
    outer = lambda y: y * jvp(lambda z: y + z, y, 1.0)[1]
    assert traced_values(jacobian(outer, x), [3.0]) == 1
    assert traced_values(jacobian(lambda y: y**3, 2.0), []) == 12


def test_a_gradient_needs_a_scalar():
    with pytest.raises(ValueError, match=r"scalar value, not shape \(3,\)"):
        value_and_gradient(lambda x: x, STATE)
