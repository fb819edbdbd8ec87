"""The vocabulary that steps are written in, and its meaning on arrays."""
