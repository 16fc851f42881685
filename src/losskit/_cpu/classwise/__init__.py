"""Kernels for functions of a sample's classes.

A program, such as `cross_entropy.py`, is written once, as sweeps over the classes of a `Tile` of
samples. The layout that `plan.py` picks for a shape decides how those sweeps meet memory.
"""
