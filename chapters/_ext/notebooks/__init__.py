"""The chapters as notebooks.

scheduler.py finds the stale ones, executor.py runs them, and cache.py keeps their outputs.
download.py joins those outputs to the prose that markdown.py writes.
"""
