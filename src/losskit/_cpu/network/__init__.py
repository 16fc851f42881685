"""The compiled forward pass and training loop of a dense network."""
