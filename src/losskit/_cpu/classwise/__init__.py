"""Kernels for functions of a sample's classes.

`program.py` runs a row program as sweeps over the classes of a `Tile` of
samples. The layout that `plan.py` picks for a shape decides how those sweeps meet memory.
"""
