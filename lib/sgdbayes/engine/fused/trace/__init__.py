"""Record a sampler's step as a program for one chain."""
