"""Turns OpenMP's parallel regions into sequential code that can still fork. See docs/openmp.md."""
