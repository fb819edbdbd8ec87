"""A sampler near the mode as a linear system, and that system's covariance."""
