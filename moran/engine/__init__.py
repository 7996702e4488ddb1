"""The population and the one grid loop that every analysis goes through.

program      a model's stages, traced and compiled, with the rows that each particle carries
population   the arrays of one run, and the record through which compiled code finds them
run          the outer loop, in Python and in short slices, so that Ctrl-C works
sharing      whether a slice is shared among threads
native/      the inner loop: mutation, tallies, clocks and selection
"""
