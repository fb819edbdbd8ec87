"""The rate that gives a chosen covariance."""
