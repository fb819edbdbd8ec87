"""Targets from SymPy. Only this part of the library proper loads it."""
