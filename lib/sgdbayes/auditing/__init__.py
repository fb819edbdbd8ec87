"""Whether a run samples what its owner thinks.

`subject` and `reading` take the run in. `stationarity` and `spread` measure it. `findings` judges
it against the theory, and `advice` finds what to change. `report` and `figure` present the result,
and `audit` is the entry point.
"""
