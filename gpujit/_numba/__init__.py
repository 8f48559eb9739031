"""These modules put the compiler into Numba's pipeline."""
