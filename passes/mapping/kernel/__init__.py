"""These are the parts from which the shapes build their kernels."""
