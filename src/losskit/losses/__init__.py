"""The built-in losses, one to a file. `losskit` exports them, and every front end reads them."""
