"""The classes behind `losskit.sklearn`."""
