"""One driver per peer: `build(work, ys, n)` returns a function that filters and gives log Z.

All work in float64. They resample when the effective sample size halves (pypomp, which has no such
rule, when the weights spread twentyfold), and compute the filter mean where they can.
"""
