"""Branch and bound, which decides an image for fixed networks whose activations are piecewise linear."""
