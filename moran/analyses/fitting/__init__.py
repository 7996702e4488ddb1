"""What `fit` hands to the search in `estimators.fitting`.

unknowns    the parameters to fit, with their guesses and bounds
likelihood  the log-likelihood as a noisy function of them
"""
