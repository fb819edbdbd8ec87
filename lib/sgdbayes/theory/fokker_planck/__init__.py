"""The density of a diffusion, on a grid."""
