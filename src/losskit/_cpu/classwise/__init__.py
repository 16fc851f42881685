"""Kernels for functions of a sample's classes.

A program (`cross_entropy.py`, `probabilities.py`, `softmax.py`, `census.py`) is written once, as
sweeps over the classes of a `Tile` of samples. The layout that `plan.py` picks for a shape decides
how those sweeps meet memory.
"""
