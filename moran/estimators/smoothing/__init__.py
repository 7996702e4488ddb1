"""The law of a path's past, given what came after it.

Every method gives the particles of an earlier time new weights, and `marginals` turns those into
estimates. `steps` says when to look at the population.

Along ancestral lines, a particle gets the weight of its descendants:
    lagged          at a lag that the user fixes
    adaptive        at the end, or at the `anchors`, between which `dependence` has died away

The backward model also shares that weight with particles that could have been their parents:
    backward        the pass back, through a `history`, with chances worked out `ahead`
    backward_step   the chances
    influence       its standard errors, from the `probes`
"""
