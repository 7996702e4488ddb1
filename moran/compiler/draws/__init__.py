"""Random draws as pure functions of a graph's random inputs.

`streams` supplies words, normals and loops; `continuous`, `counts` and `vectors` turn those into
single draws; `generator` puts NumPy's interface on top, with the parameter rules of `refusals`.
"""

from moran.compiler.draws.generator import TracedGenerator

__all__ = ["TracedGenerator"]
