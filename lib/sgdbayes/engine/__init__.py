"""Run a sampler: `sample.py` is the entry point, and `loop.py` drives either engine."""
