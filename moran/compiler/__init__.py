"""From plain NumPy functions to vectorised machine code: trace, differentiate, emit."""
