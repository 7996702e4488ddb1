"""How one call becomes many runs, which may last a night or spread over a cluster.

sweep       the points of parameters that are given as DataArrays
jobs        one job for each point, record and replicate
dispatch    runs the jobs: here, on threads or on an executor
monitor     follows one job from slice to slice, and replays it from a journal
progress    the progress bar
checkpoint  what is saved of a call, and whether a file belongs to it
identity    digests of models, data and programs
replicates  the outcomes of independent populations as one
stacking    datasets side by side, along new dimensions
"""
