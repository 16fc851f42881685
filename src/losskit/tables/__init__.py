"""Read a table, tell what its columns are, and encode them as numbers."""
