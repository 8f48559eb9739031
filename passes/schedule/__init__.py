"""Dependences, and the order in which kernels run the statements."""
