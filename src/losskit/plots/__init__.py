"""Bokeh figures, and the offline pages that hold them. These need the `plot` extra."""
