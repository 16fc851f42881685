"""Functions of a sample's classes, as graphs with reductions over the classes."""
