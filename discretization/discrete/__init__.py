"""Discrete Feynman-Kac models (X_n, G_n), and the ways to get one.

model        `DiscreteModel`, from a user's functions
matrices     a finite model as checked arrays
finite       the `DiscreteModel` that runs from those
discretized  `discretize`: the `DiscreteModel` of a continuous model
carried      the same where a step's weight depends on its whole path
"""
