"""The NumPy front end: check, allocate, launch."""
