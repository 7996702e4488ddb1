"""The law of a path's past, given what came after it.

Every method gives the particles of an earlier time new weights. `lagged` and `adaptive` give each
the weight of its descendants, and `backward` also shares that weight with particles that could have
been their parents. `marginals` turns the weights into estimates.
"""
