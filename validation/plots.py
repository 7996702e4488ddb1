"""The report's figures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from validation.findings import STANDARD_ERRORS, Estimate, Order
from validation.runner import Verdict
from validation.tables import standardised_error

COLOURS = {True: "tab:blue", False: "tab:red"}
WIDEST = 2 * STANDARD_ERRORS  # errors beyond this are drawn at the edge
PANELS_ACROSS = 3


def plot_errors(verdicts: Sequence[Verdict], path: Path) -> None:
    """One row for each problem, with its estimates' errors in standard errors."""
    rows = {v.title: [f for f in v.findings if isinstance(f, Estimate)] for v in verdicts}
    rows = {title: estimates for title, estimates in rows.items() if estimates}
    figure = Figure((9, 1.2 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(-STANDARD_ERRORS, STANDARD_ERRORS, color="0.93")
    for row, estimates in enumerate(rows.values()):
        for estimate in estimates:
            without_se = 0 if estimate.passed else WIDEST
            error = np.nan_to_num(standardised_error(estimate), nan=without_se)
            error = np.clip(error, -WIDEST, WIDEST)
            colour = COLOURS[estimate.passed]
            face = "none" if estimate.bias else colour
            axes.plot(error, row, "o", markersize=4, color=colour, markerfacecolor=face)
    axes.set_yticks(range(len(rows)), list(rows), fontsize=8)
    axes.set_xlabel("error in standard errors (hollow: some bias is allowed too)")
    axes.set(xlim=(-WIDEST - 0.3, WIDEST + 0.3), ylim=(len(rows), -1))
    figure.savefig(path, dpi=110)


def plot_orders(orders: Sequence[Order], path: Path) -> None:
    """Each order's errors, beside a line of the expected slope."""
    across = min(len(orders), PANELS_ACROSS)
    down = -(-len(orders) // across)
    figure = Figure((3.4 * across, 2.7 * down), layout="constrained")
    for k, order in enumerate(orders):
        axes = figure.add_subplot(down, across, k + 1)
        sizes, errors = np.array(order.sizes, float), np.abs(np.array(order.errors, float))
        line = sizes**order.expected
        line *= np.exp(np.mean(np.log(errors / line)))
        axes.loglog(sizes, errors, "o", color=COLOURS[order.passed], label=f"{order.fitted:.2f}")
        axes.loglog(sizes, line, "--", color="0.5", label=f"slope {order.expected:g}")
        axes.set_xticks(sizes, [f"{size:.3g}" for size in sizes])
        axes.set_xticks([], minor=True)
        axes.set_title(order.name, fontsize=9, wrap=True)
        axes.legend(fontsize=8)
    figure.savefig(path, dpi=110)
