"""Extra noise for SGD's gradient, and the covariances of a recording of it."""
