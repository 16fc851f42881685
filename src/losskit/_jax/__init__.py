"""The losses and activations for JAX's arrays. There is no public name here."""
