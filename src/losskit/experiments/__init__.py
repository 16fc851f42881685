"""What the commands do with a table: split it, train on it, compare losses, and predict."""
