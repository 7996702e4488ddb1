"""From the engine's raw sums to estimates with standard errors."""
