"""Sweeps: a grid of recipes by seeds, trained as ensembles on many cores."""
