"""From the engine's raw sums to estimates with standard errors.

One population:
    standard_errors  means and masses with their variances, from the engine's reports
    widening         what those need near a surprising reading
    rare_events      and where a few lines go on gaining weight
    weights, spread  small operations on weights; quantiles and covariances
    recorders/       what `keep` and `quantiles` ask for, with the trees of ancestry/
    steering/        moves that aim at sharp readings
    smoothing/       the law at each time, given later data too
Several:
    pooling          independent populations as one
    fitting/         the peak of a noisy log-likelihood
Long runs:
    transients       how much of the start to discard
    slopes           the rates of log Z and of sums along paths
    time_average     stationary means
    extrapolation    to a time step of zero
    differences      derivatives from runs at shifted parameters
"""
