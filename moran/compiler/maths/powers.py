"""Powers and roots.

x^y = exp(y log(x)) multiplies the error of the logarithm by up to 745, so the logarithm is carried
as a sum of two numbers. Constant exponents that are small integers or halves take shortcuts.
"""

from moran.compiler.graph import FALSE, ONE, Node, fma, loop, select
from moran.compiler.maths import coefficients
from moran.compiler.maths.exponential import LOG_2_HEAD, LOG_2_TAIL, decompose, exp
from moran.compiler.maths.floats import (
    INF,
    NAN,
    copysign,
    equal,
    floor,
    is_whole,
    ordered_sum,
    polynomial,
    power_of_two,
    rint,
    split,
    sqrt,
)

TWO_THIRDS_HEAD, TWO_THIRDS_TAIL = 10922 / 2**14, 2 / 3 / 2**14


def power(x: Node, y: Node) -> Node:
    # Each product adds a rounding error, so long chains of them are left to the general method.
    if y.op == "constant" and -6 <= y.value <= 12 and (2 * y.value).is_integer():
        return _small_power(x, y.value)
    a = abs(x)
    size = _power_of_size(a, y)
    size = select(equal(y, 0.0) | equal(x, 1.0) | (equal(a, 1.0) & equal(abs(y), INF)), 1.0, size)
    whole = is_whole(y)
    countable = whole & (y > 0.0) & (y <= 64.0)
    if whole is not FALSE and is_whole(a) is not FALSE:
        size = _exact_where(countable & is_whole(a) & (size < 2.0**54), size, a, y)
    signed = size if whole is FALSE else select(whole & ~is_whole(0.5 * y), copysign(size, x), size)
    return select(~whole & (x < 0.0) & (x > -INF), NAN, signed)


def _small_power(x: Node, y: float) -> Node:
    if y == 0.5:
        return sqrt(x)  # as NumPy does for this constant, even at -0 and -inf
    count = int(abs(y))
    if y.is_integer():
        return repeated_product(x if y >= 0 else 1.0 / x, count)
    root = select(equal(x, -INF), INF, abs(sqrt(x)))
    if y > 0:
        return repeated_product(abs(x), count) * root
    return repeated_product(1.0 / abs(x), count) / root


def repeated_product(x: Node, count: int) -> Node:
    if count == 0:
        return ONE
    half = repeated_product(x, count // 2)
    return half * half * x if count % 2 else half * half


def _power_of_size(a: Node, y: Node) -> Node:
    log_head, log_tail = _precise_log(a)
    y_head, y_tail = split(y)
    product = select((a > 0.0) & (a < INF), y_head * log_head, y * select(equal(a, 0.0), -INF, a))
    return exp(product, fma(y, log_tail, y_tail * log_head))


def _precise_log(x: Node) -> tuple[Node, Node]:
    """log(x) to about 64 bits, as a 26-bit head and a tail."""
    k, m = decompose(x)
    f = m - 1.0
    quotient = f / (m + 1.0)
    s, _ = split(quotient)
    f_head, f_tail = split(f)
    residual = fma(-s, f_tail, fma(-s, f_head, fma(s, -2.0, f)))
    beyond_s = residual / fma(-s, f, m + 1.0)  # log(m) = 2 atanh(s) + 2 atanh(beyond_s)
    z = s * s
    z_head, z_tail = split(z, 13)
    higher = fma(z, polynomial(z, coefficients.LOG_PRECISE), TWO_THIRDS_TAIL)
    small = fma(s, fma(z, higher, z_tail * TWO_THIRDS_HEAD), fma(k, LOG_2_TAIL, 2.0 * beyond_s))
    total, first_error = ordered_sum(k * LOG_2_HEAD, 2.0 * s)
    total, second_error = ordered_sum(total, z_head * s * TWO_THIRDS_HEAD)
    small = small + (first_error + second_error)
    head, _ = split(total + small)
    return head, (total - head) + small


def _exact_where(wanted: Node, estimate: Node, base: Node, count: Node) -> Node:
    """Repeated squaring, which is exact while integers stay below 2^53."""

    def square(values: list[Node]) -> list[Node]:
        result, factor, left = values
        half = 0.5 * left
        return [select(is_whole(half), result, result * factor), factor * factor, floor(half)]

    start = [select(wanted, 1.0, estimate), base, select(wanted, count, 0.0)]
    return loop(lambda values: values[2] > 0.0, square, start)[0]


def cbrt(x: Node) -> Node:
    a = abs(x)
    k, m = decompose(a)
    third = rint(k * (1 / 3))
    left = fma(third, -3.0, k)
    factor = select(left < 0.0, 2 ** (-1 / 3), select(left > 0.0, 2 ** (1 / 3), 1.0))
    guess, _ = split(factor * polynomial(m, coefficients.CBRT), 17)  # so that its cube is exact
    cube = guess * guess * guess
    excess = fma(m, power_of_two(left), -cube) / cube
    root = fma(guess * excess, polynomial(excess, (1 / 3, -1 / 9, 5 / 81)), guess)
    return select((a > 0.0) & (a < INF), copysign(root * power_of_two(third), x), x)


def hypot(x: Node, y: Node) -> Node:
    size = abs(x) + abs(y)
    large, small = size > 2.0**500, size < 2.0**-450
    scale = select(large, 2.0**-600, select(small, 2.0**600, 1.0))
    undo = select(large, 2.0**600, select(small, 2.0**-600, 1.0))
    u, v = x * scale, y * scale
    return select(equal(abs(x), INF) | equal(abs(y), INF), INF, sqrt(fma(u, u, v * v)) * undo)
