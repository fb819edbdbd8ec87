"""Find the settings that an adjusted sampler left out. `warmup.py` gives the plan."""
